import type * as Duration from "effect/Duration";
import * as Effect from "effect/Effect";
import * as Stream from "effect/Stream";
import { Board } from "../../services/Board.ts";
import type { LiveRun } from "../domain/Run.ts";

/**
 * Emits once at the start, then after each change of a run that passes `filter`, at most once every `interval`.
 * The last change is never dropped, and no timer runs while nothing changes. Consumers read the current state.
 */
export const watchBoard = (options: {
  readonly interval: Duration.Input;
  readonly filter?: (run: LiveRun) => boolean;
}): Stream.Stream<void, never, Board> =>
  Board.use((board) => board.subscribe).pipe(
    Effect.map((changes) =>
      Stream.fromQueue(changes).pipe(
        Stream.filter(options.filter ?? (() => true)),
        Stream.map((): void => undefined),
        Stream.prepend([undefined]),
      ),
    ),
    Stream.unwrap,
    Stream.buffer({ capacity: 1, strategy: "sliding" }),
    Stream.throttle({ cost: () => 1, units: 1, duration: options.interval, strategy: "shape" }),
  );

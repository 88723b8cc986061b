// Stores the usage and activity of running turns, which other processes read and which then survive a crash.
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Queue from "effect/Queue";
import { Board } from "../../services/Board.ts";
import { RunStore } from "../../services/RunStore.ts";

/** A record is written at most once in this interval, so a shorter turn causes no additional write. */
const WRITE_INTERVAL_MS = 500;

const make = Effect.gen(function* () {
  const board = yield* Board;
  const store = yield* RunStore;
  const changes = yield* board.subscribe;

  const writeChangedRuns = Effect.gen(function* () {
    const firstChange = yield* Queue.take(changes);
    yield* Effect.sleep(WRITE_INTERVAL_MS);
    const changedRuns = [firstChange, ...(yield* Queue.clear(changes))];
    for (const subagentId of new Set(changedRuns.map((run) => run.subagentId))) {
      yield* store.saveProgress(() => board.get(subagentId));
    }
  });
  // The readers use the system time, whatever clock this program was given.
  yield* writeChangedRuns.pipe(
    Effect.forever,
    Effect.provideService(Clock.Clock, Clock.Clock.defaultValue()),
    Effect.forkScoped,
  );
});

export const layer: Layer.Layer<never, never, Board | RunStore> = Layer.effectDiscard(make);

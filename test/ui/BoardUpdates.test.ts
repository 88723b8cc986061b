import { expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as Queue from "effect/Queue";
import * as Stream from "effect/Stream";
import { Board } from "../../services/Board.ts";
import type { LiveRun } from "../../src/domain/Run.ts";
import { watchBoard } from "../../src/pi/BoardUpdates.ts";
import { advanceClock } from "../support/app.ts";

it.effect("throttles a burst, emits after its last change, and ignores filtered runs", () =>
  Effect.gen(function* () {
    const changes = yield* Queue.unbounded<LiveRun>();
    const board = Board.of({
      subscribe: Effect.succeed(changes),
      get: () => undefined,
      all: () => [],
      remove: () => Effect.void,
    });
    let changeCount = 0;
    const publishChange = (subagentId: string) =>
      Effect.suspend(() => (changeCount++, Queue.offer(changes, { subagentId } as LiveRun)));
    /** The value of `changeCount` at each emission. */
    const emissions: Array<number> = [];
    yield* watchBoard({ interval: "100 millis", filter: (run) => run.subagentId === "watched" }).pipe(
      Stream.runForEach(() => Effect.sync(() => emissions.push(changeCount))),
      Effect.provideService(Board, board),
      Effect.forkScoped,
    );
    yield* advanceClock("1 second");
    expect(emissions).toEqual([0]);

    for (let index = 0; index < 50; index++) yield* Effect.andThen(publishChange("watched"), advanceClock(10));
    yield* advanceClock("1 second");
    const emissionCount = emissions.length;
    expect(emissionCount).toBeLessThanOrEqual(8);
    expect(emissions.at(-1)).toBe(50);

    yield* publishChange("other");
    yield* advanceClock("1 minute");
    expect(emissions).toHaveLength(emissionCount);
  }),
);

import * as Effect from "effect/Effect";
import * as Stream from "effect/Stream";
import { Board } from "../../../services/Board.ts";
import type { Run } from "../../domain/Run.ts";
import { computeTaskTime, type Span, type TaskTime } from "../../shared/Activity.ts";

/** Records the span of every turn. The returned function summarizes one task, and discards the spans that have ended. */
export const makeTaskTimer = Effect.gen(function* () {
  const board = yield* Board;
  const spans = new Map<string, Span>();
  const recordSpan = ({ subagentId, turn, startedAt, endedAt }: Run): void => {
    if (startedAt !== undefined) spans.set(`${subagentId} ${turn}`, { startedAt, endedAt });
  };

  yield* Stream.fromQueue(yield* board.subscribe).pipe(
    Stream.runForEach((run) => Effect.sync(() => recordSpan(run))),
    Effect.forkScoped,
  );

  return (startedAt: number, endedAt: number): TaskTime => {
    // The latest changes may still be in the subscription's queue.
    for (const run of board.all()) recordSpan(run);
    const taskTime = computeTaskTime(startedAt, endedAt, spans.values());
    for (const [key, span] of spans) if (span.endedAt !== undefined) spans.delete(key);
    return taskTime;
  };
});

// Runs one tool call: streams its job's progress to Pi, and handles the call's abort signal.
import * as Data from "effect/Data";
import * as Effect from "effect/Effect";
import * as Stream from "effect/Stream";
import { CancelSource } from "../../services/CancelSource.ts";
import { JobObserver } from "../../services/JobObserver.ts";
import type { Job } from "../../services/Subagents.ts";
import type { ToolName } from "../shared/ToolNames.ts";
import { watchBoard } from "./BoardUpdates.ts";
import { ForegroundCalls } from "./ForegroundCalls.ts";
import { TOOL_HANDLERS, type ToolJob, type ToolResult } from "./ToolHandlers.ts";

const PROGRESS_INTERVAL = "200 millis";

export interface ToolCall {
  readonly toolName: ToolName;
  readonly params: unknown;
  readonly signal: AbortSignal | undefined;
  readonly onUpdate: ((partialResult: ToolResult) => void) | undefined;
}

class ToolCallAborted extends Data.TaggedError("ToolCallAborted")<{ readonly toolName: ToolName }> {
  override get message(): string {
    return this.toolName === "subagent_wait"
      ? "The wait was cancelled; the subagents keep running."
      : "The call was cancelled.";
  }
}

const awaitAbort = (signal: AbortSignal | undefined): Effect.Effect<void> =>
  Effect.callback((resume, interruptSignal) => {
    if (signal?.aborted) resume(Effect.void);
    else signal?.addEventListener("abort", () => resume(Effect.void), { signal: interruptSignal });
  });

const cancelJob = (job: Job<unknown>): Effect.Effect<void> => Effect.provideService(job.cancel, CancelSource, "escape");

/** An abort cancels the job, which still has a result. A move to the background ends only the wait. */
const awaitJob = Effect.fnUntraced(function* (job: ToolJob, { signal, onUpdate }: ToolCall) {
  const foregroundCalls = yield* ForegroundCalls;
  const subagentIds = new Set(job.subagentIds);
  yield* Effect.forkScoped(Effect.andThen(awaitAbort(signal), cancelJob(job)));
  yield* watchBoard({ interval: PROGRESS_INTERVAL, filter: (run) => subagentIds.has(run.subagentId) }).pipe(
    Stream.runForEach(() => Effect.map(job.progress, (partialResult) => onUpdate?.(partialResult))),
    Effect.forkScoped,
  );
  const result = yield* Effect.raceFirst(job.result, Effect.as(foregroundCalls.awaitMove(job.subagentIds), undefined));
  return result ?? (yield* Effect.andThen(job.moveToBackground, job.movedResult));
}, Effect.scoped);

/** Until the handler has returned a job, an abort interrupts it, and ends any job that it was starting. */
export const executeTool = Effect.fnUntraced(function* (call: ToolCall) {
  const { toolName, params, signal } = call;
  const aborted = new ToolCallAborted({ toolName });
  if (signal?.aborted) return yield* aborted;
  const startedJobs: Array<Job<unknown>> = [];
  const response = yield* Effect.raceFirst(
    TOOL_HANDLERS[toolName](params as Record<string, unknown>), // Pi validated it against an object schema
    Effect.andThen(awaitAbort(signal), Effect.fail(aborted)),
  ).pipe(
    Effect.provideService(JobObserver, (job) => void startedJobs.push(job)),
    Effect.tapErrorTag("ToolCallAborted", () =>
      Effect.forEach(startedJobs, (job) => Effect.andThen(cancelJob(job), job.result)),
    ),
  );
  return "content" in response ? response : yield* awaitJob(response, call);
});

// One batch: a fiber that waits for its members, and the job that observes it.
import * as Clock from "effect/Clock";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Option from "effect/Option";
import * as Ref from "effect/Ref";
import type * as Scope from "effect/Scope";
import { CancelSource } from "../../services/CancelSource.ts";
import type { Job } from "../../services/Subagents.ts";
import { type Batch, summarizeBatch, type Task } from "../../src/domain/Batch.ts";
import type { BatchRecord } from "../../src/domain/BatchRecord.ts";
import type { Canceller } from "../../src/domain/Run.ts";
import type { TurnJob } from "../subagents/SubagentHandle.ts";

export type BatchJob = Omit<Job<Batch>, "moveToBackground">;

/** The jobs of the members that have started, in the order of the members. */
export type StartedJobs = Ref.Ref<ReadonlyArray<TurnJob>>;

export interface BatchOptions extends Pick<BatchRecord, "batchId" | "mode" | "startedAt" | "tasks"> {
  readonly initialJobs: ReadonlyArray<TurnJob>;
  /** Starts the other members, and appends their jobs. Cancelling the batch interrupts it. */
  readonly startRemaining?: ((startedJobs: StartedJobs) => Effect.Effect<void>) | undefined;
  /** Runs once every member has settled. */
  readonly finalize: (batch: Batch) => Effect.Effect<Batch>;
}

/** Holds no plan, because a job outlives its batch and would retain every prompt. */
interface BatchState {
  readonly header: Pick<Batch, "batchId" | "mode" | "startedAt">;
  readonly tasks: ReadonlyArray<Pick<Task, "id" | "kind">>;
  readonly startedJobs: StartedJobs;
  readonly cancellation: Deferred.Deferred<Canceller>;
  readonly outcome: Deferred.Deferred<Batch>;
}

const readTasks = Effect.fnUntraced(function* ({ tasks, startedJobs }: BatchState, field: "progress" | "result") {
  const results = yield* Effect.forEach(yield* Ref.get(startedJobs), (job) => job[field]);
  return tasks.map((task, index) => ({ ...task, result: results[index] }));
});

const makeBatchJob = (state: BatchState, subagentIds: ReadonlyArray<string>): BatchJob => {
  const readProgress = Effect.map(readTasks(state, "progress"), (tasks) => summarizeBatch(state.header, tasks, false));
  return {
    id: state.header.batchId,
    subagentIds,
    result: Deferred.await(state.outcome),
    progress: Effect.flatMap(
      Deferred.poll(state.outcome),
      Option.getOrElse(() => readProgress),
    ),
    cancel: Effect.asVoid(CancelSource.use((cancelledBy) => Deferred.succeed(state.cancellation, cancelledBy))),
  };
};

const runBatch = Effect.fnUntraced(function* (state: BatchState, { startRemaining, finalize }: BatchOptions) {
  const awaitMembers = Effect.andThen(startRemaining?.(state.startedJobs) ?? Effect.void, readTasks(state, "result"));
  const cancelledBy = yield* Effect.raceFirst(Deferred.await(state.cancellation), Effect.as(awaitMembers, undefined));
  const wasCancelled = cancelledBy !== undefined;
  if (wasCancelled) {
    // Last member first, so that no queued member starts when the one before it ends.
    for (const job of (yield* Ref.get(state.startedJobs)).toReversed()) {
      yield* Effect.provideService(job.cancel, CancelSource, cancelledBy);
    }
  }
  const tasks = yield* readTasks(state, "result");
  const batch = summarizeBatch({ ...state.header, endedAt: yield* Clock.currentTimeMillis }, tasks, wasCancelled);
  return yield* finalize(batch);
});

/** Forks the batch's fiber in `scope`. */
export const forkBatch = Effect.fnUntraced(function* (options: BatchOptions, scope: Scope.Scope) {
  const { batchId, mode, startedAt, tasks, initialJobs } = options;
  const state: BatchState = {
    header: { batchId, mode, startedAt },
    tasks: tasks.map(({ id, kind }) => ({ id, kind })),
    startedJobs: yield* Ref.make(initialJobs),
    cancellation: yield* Deferred.make<Canceller>(),
    outcome: yield* Deferred.make<Batch>(),
  };
  yield* Effect.forkIn(Deferred.into(runBatch(state, options), state.outcome), scope, { startImmediately: true });
  return makeBatchJob(
    state,
    tasks.map(({ subagentId }) => subagentId),
  );
});

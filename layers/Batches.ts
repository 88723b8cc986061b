import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import * as Layer from "effect/Layer";
import type * as Scope from "effect/Scope";
import { Batches, type ClaimedBatchOptions } from "../services/Batches.ts";
import { BatchStore } from "../services/BatchStore.ts";
import { Notifications } from "../services/Notifications.ts";
import { ParentSession } from "../services/ParentSession.ts";
import { RunStore } from "../services/RunStore.ts";
import { RuntimePaths } from "../services/RuntimePaths.ts";
import { SpawnPlanner } from "../services/SpawnPlanner.ts";
import { type Job, Subagents } from "../services/Subagents.ts";
import * as Batch from "../src/domain/Batch.ts";
import type { TaskDefinition } from "../src/domain/BatchRecord.ts";
import { type CallError, Refused } from "../src/domain/Errors.ts";
import { formatAnswerCall } from "../src/domain/format/Continuation.ts";
import type { RunResult } from "../src/domain/Run.ts";
import type { SpawnRequest } from "../src/domain/SpawnRequest.ts";
import type { ClaimedTask } from "../src/domain/tools/ToolSchemas.ts";
import { hasEndedNormally, isSettled } from "../src/shared/Status.ts";
import { type BatchMember, makeBatchLauncher } from "./batches/BatchLauncher.ts";
import { formatTaskName, resolveTaskClaim } from "./batches/TaskClaims.ts";
import { resolveTaskKind, toTaskRequest } from "./batches/TaskRequests.ts";
import { Continuations } from "./subagents/Continuations.ts";

const make = Effect.gen(function* () {
  const batchStore = yield* BatchStore;
  const continuations = yield* Continuations;
  const fileSystem = yield* FileSystem;
  const notifications = yield* Notifications;
  const parentSession = yield* ParentSession;
  const planner = yield* SpawnPlanner;
  const store = yield* RunStore;
  const subagents = yield* Subagents;
  const { cwd } = yield* RuntimePaths;
  const { launchBatch, findRunningBatch } = yield* makeBatchLauncher;

  /** With `previousRun`, a reusable subagent continues. */
  const planMember = (
    mode: Batch.Batch["mode"],
    task: TaskDefinition,
    previousRun?: RunResult,
  ): Effect.Effect<BatchMember & { readonly _tag: "Planned" }, CallError> => {
    const planning = previousRun?.reusable
      ? continuations.planContinuation(previousRun)
      : planner.planSpawn({ ...task.request, managed: true });
    const memberName = { batch: formatTaskName(task), parallel: `task ${task.id}`, chain: `step ${task.id}` }[mode];
    return Effect.mapBoth(planning, {
      onSuccess: (plan) => ({ ...task, _tag: "Planned" as const, plan }),
      onFailure: (error) =>
        error._tag === "WorkerFailed"
          ? error
          : new Refused({ problem: `In ${memberName}: ${error.message}`, fix: "Nothing was started." }),
    });
  };

  const launchNumbered = Effect.fnUntraced(function* (
    mode: "parallel" | "chain",
    requests: ReadonlyArray<SpawnRequest>,
    concurrency: number,
  ) {
    const members = yield* Effect.forEach(requests, (request, index) =>
      Effect.map(planMember(mode, { id: String(index + 1), kind: "", request }), (member) => ({
        ...member,
        kind: member.plan.profile.role.name,
      })),
    );
    return yield* launchBatch({ batchId: yield* store.newId, mode, concurrency, members });
  });

  const planClaimedMember = Effect.fnUntraced(function* (
    task: ClaimedTask,
    batchId: string,
    model: string | undefined,
  ) {
    const request = toTaskRequest(task, { cwd, model });
    const member = yield* planMember("batch", { id: task.id, kind: "", request });
    const kind = yield* Effect.fromResult(resolveTaskKind(task, member.plan.profile));
    const claim = yield* Effect.provideService(
      resolveTaskClaim({ ...task, kind }, { batchId, cwd }),
      FileSystem,
      fileSystem,
    );
    return { ...member, kind, claim };
  });

  const claimed = Effect.fn("Batches.claimed")(function* (
    tasks: ReadonlyArray<ClaimedTask>,
    { concurrency = Batch.DEFAULT_CONCURRENCY, model, background }: ClaimedBatchOptions,
  ) {
    yield* Effect.fromResult(Batch.checkTasks(tasks, concurrency));
    const batchId = yield* store.newId;
    const members = yield* Effect.forEach(tasks, (task) => planClaimedMember(task, batchId, model));
    return yield* launchBatch({ batchId, mode: "batch", concurrency, members, background });
  });

  const parallel = Effect.fn("Batches.parallel")(function* (requests: ReadonlyArray<SpawnRequest>) {
    yield* Effect.fromResult(Batch.checkCount("task", requests.length, Batch.MAX_TASKS));
    return yield* launchNumbered("parallel", requests, Batch.PARALLEL_AT_ONCE);
  });

  const chain = Effect.fn("Batches.chain")(function* (requests: ReadonlyArray<SpawnRequest>) {
    yield* Effect.fromResult(Batch.checkSteps(requests));
    yield* Effect.fromResult(Batch.checkCount("step", requests.length, Batch.MAX_STEPS));
    return yield* launchNumbered("chain", requests, 1);
  });

  const readOwnRecord = (batchId: string): ReturnType<typeof batchStore.readRecord> =>
    Effect.filterOrFail(
      batchStore.readRecord(batchId),
      parentSession.ownsRun,
      () =>
        new Refused({ problem: `Batch ${batchId} belongs to another conversation.`, fix: "Reopen that conversation." }),
    );

  const find = Effect.fnUntraced(function* (batchId: string): Effect.fn.Return<Job<Batch.Batch>, CallError> {
    const runningJob = findRunningBatch(batchId);
    if (runningJob) return runningJob;
    const record = yield* readOwnRecord(batchId);
    const batch = batchStore.loadBatch(record);
    const subagentIds = record.tasks.map(({ subagentId }) => subagentId);
    return {
      id: batchId,
      subagentIds,
      progress: batch,
      result: batch,
      cancel: Effect.void,
      moveToBackground: Effect.void,
    };
  });

  const retry = Effect.fn("Batches.retry")(function* (batchId: string) {
    yield* continuations.acquireLock(batchId);
    const previous = yield* readOwnRecord(batchId);
    for (const { subagentId } of previous.tasks) yield* continuations.acquireLock(subagentId);
    const batch = yield* batchStore.loadBatch(previous);
    if (findRunningBatch(batchId) || !isSettled(batch)) {
      return yield* new Refused({ problem: `Batch ${batchId} is still running.`, fix: "Retry it when it has ended." });
    }
    if (batch.status === "completed") {
      return yield* new Refused({
        problem: `Every task of batch ${batchId} has completed.`,
        fix: 'Read the reports with the action "collect".',
      });
    }
    const askingRun = batch.tasks.find(({ status }) => status === "needs_input")?.result;
    if (askingRun && batch.status === "needs_input") {
      return yield* new Refused({
        problem: `Subagent ${askingRun.subagentId} of batch ${batchId} needs input.`,
        fix: `Answer it first: ${formatAnswerCall(askingRun)}`,
      });
    }
    const members = yield* Effect.forEach(previous.tasks, (task, index): Effect.Effect<BatchMember, CallError> => {
      const result = batch.tasks[index]?.result;
      return result && hasEndedNormally(result)
        ? Effect.succeed({ ...task, _tag: "Completed", result })
        : planMember(previous.mode, task, result);
    });
    const job = yield* launchBatch({ ...previous, members, previous });
    yield* notifications.withdrawNotice(batchId);
    return job;
  }, Effect.scoped);

  /** Marks the task's result as read, and updates its `reusable`. */
  const collectTask = (task: Batch.Task): Effect.Effect<Batch.Task> => {
    const { result } = task;
    if (result === undefined) return Effect.succeed(task);
    return Effect.match(subagents.output(result.subagentId), {
      onFailure: () => task,
      onSuccess: ({ reusable }) => ({ ...task, result: { ...result, reusable, unread: false } }),
    });
  };

  const collect = Effect.fn("Batches.collect")(function* (batchId: string) {
    const job = yield* find(batchId);
    const batch = yield* job.progress;
    if (!isSettled(batch)) return batch;
    yield* notifications.withdrawNotice(batchId);
    return { ...batch, tasks: yield* Effect.forEach(batch.tasks, collectTask) };
  });

  return Batches.of({ claimed, parallel, chain, find, retry, collect });
});

export const layer: Layer.Layer<Batches, never, Exclude<Effect.Services<typeof make>, Scope.Scope>> = Layer.effect(
  Batches,
  make,
);

// Starts the planned members of a batch, a parallel run or a chain, and stores it at its start and at its end.
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import * as Latch from "effect/Latch";
import * as Ref from "effect/Ref";
import * as Scope from "effect/Scope";
import * as Semaphore from "effect/Semaphore";
import { BatchStore } from "../../services/BatchStore.ts";
import { JobObserver } from "../../services/JobObserver.ts";
import { Notifications } from "../../services/Notifications.ts";
import { PathClaims } from "../../services/PathClaims.ts";
import { RuntimePaths } from "../../services/RuntimePaths.ts";
import type { SpawnPlan } from "../../services/SpawnPlanner.ts";
import type { Job } from "../../services/Subagents.ts";
import { type Batch, substitutePrevious } from "../../src/domain/Batch.ts";
import type { BatchRecord, TaskDefinition } from "../../src/domain/BatchRecord.ts";
import { toBatchNotice } from "../../src/domain/Notice.ts";
import { inheritWorktree, type RunResult, toRunRecord } from "../../src/domain/Run.ts";
import { formatAnswer } from "../../src/domain/format/Answer.ts";
import type { TurnJob } from "../subagents/SubagentHandle.ts";
import { SubagentRegistry } from "../subagents/SubagentRegistry.ts";
import { type BatchJob, forkBatch, type StartedJobs } from "./BatchRunner.ts";
import { separateUnclaimedChanges } from "./TaskClaims.ts";

/** A retry keeps the result of each task that has completed, or that waits for an answer. */
export type BatchMember = TaskDefinition &
  ({ readonly _tag: "Planned"; readonly plan: SpawnPlan } | { readonly _tag: "Completed"; readonly result: RunResult });

export interface LaunchOptions extends Pick<BatchRecord, "batchId" | "mode" | "concurrency"> {
  readonly members: ReadonlyArray<BatchMember>;
  readonly background?: boolean | undefined;
  /** The record of the attempt that is retried. */
  readonly previous?: BatchRecord | undefined;
}

const getSubagentId = (member: BatchMember): string =>
  member._tag === "Planned" ? member.plan.subagentId : member.result.subagentId;

const makeCompletedJob = (result: RunResult): TurnJob => ({
  id: result.subagentId,
  subagentIds: [result.subagentId],
  turnNumber: result.turn,
  progress: Effect.succeed(result),
  result: Effect.succeed(result),
  cancel: Effect.void,
});

const makeRecord = (
  { batchId, mode, concurrency, members, previous }: LaunchOptions,
  startedAt: number,
): BatchRecord => ({
  batchId,
  mode,
  concurrency,
  startedAt,
  sessionId: previous?.sessionId ?? members.find((member) => member._tag === "Planned")?.plan.sessionId,
  tasks: members.map((member) => ({
    id: member.id,
    kind: member.kind,
    request: member.request,
    claim: member.claim,
    subagentId: getSubagentId(member),
    result: member._tag === "Completed" ? toRunRecord(member.result) : undefined,
  })),
});

const addOutcome = (record: BatchRecord, { status, tasks, unclaimedChanges }: Batch): BatchRecord => ({
  ...record,
  outcome: { status, unclaimedChanges },
  tasks: record.tasks.map((task, index) => {
    const result = tasks[index]?.result;
    return { ...task, result: result && toRunRecord(result) };
  }),
});

export const makeBatchLauncher = Effect.gen(function* () {
  const batchStore = yield* BatchStore;
  const notifications = yield* Notifications;
  const pathClaims = yield* PathClaims;
  const registry = yield* SubagentRegistry;
  const { cwd } = yield* RuntimePaths;
  const layerScope = yield* Effect.scope;
  const runningBatches = new Map<string, Job<Batch>>();

  const startTasks = Effect.fnUntraced(function* (options: LaunchOptions, batchEnded: Latch.Latch) {
    const { batchId, members, background } = options;
    const concurrencyLimit = yield* Semaphore.make(options.concurrency);
    const requests = members
      .filter((member) => member._tag === "Planned")
      .map(({ plan, claim }) => {
        const claimFields = claim && { heldClaim: { claim, scope: Scope.makeUnsafe() }, batchEnded };
        return { plan, background, membership: { batchId, concurrencyLimit, ...claimFields } };
      });
    yield* registry.admitPlans(requests.map(({ plan }) => plan));
    yield* pathClaims.acquireClaims(
      requests.flatMap(({ membership: { heldClaim } }) => (heldClaim ? [[heldClaim.claim, heldClaim.scope]] : [])),
    );
    const startedJobs = yield* registry.startSubagents(requests);
    return members.flatMap((member) =>
      member._tag === "Completed"
        ? makeCompletedJob(member.result)
        : startedJobs.filter(({ id }) => id === member.plan.subagentId),
    );
  });

  const runSteps = Effect.fnUntraced(function* (
    { batchId, members }: LaunchOptions,
    startedJobs: StartedJobs,
    movedToBackground: Latch.Latch,
  ) {
    let previous: RunResult | undefined;
    const startStep = (member: BatchMember): Effect.Effect<TurnJob> => {
      if (member._tag === "Completed") return Effect.succeed(makeCompletedJob(member.result));
      const { plan } = member;
      // The stored request of a continued step already has the previous report.
      const prompt = plan.continuation
        ? plan.request.prompt
        : substitutePrevious(plan.request.prompt, previous ? formatAnswer(previous) : "");
      // The steps of a chain with `isolation` share one worktree, so that each sees the work before it.
      const workspace =
        member.request.worktree && previous?.worktree && !plan.continuation
          ? { worktree: inheritWorktree(previous.subagentId, previous.worktree), cwd: previous.cwd }
          : {};
      return registry.startSubagent({
        plan: { ...plan, ...workspace, request: { ...plan.request, prompt } },
        background: movedToBackground.isOpen(),
        membership: { batchId },
      });
    };
    for (const member of members) {
      const job = yield* startStep(member).pipe(
        Effect.tap((started) => Ref.update(startedJobs, (jobs) => [...jobs, started])),
        Effect.uninterruptible,
      );
      const result = yield* job.result;
      if (result.status !== "completed") return;
      previous = result;
    }
  });

  const addMoveToBackground = (job: BatchJob, movedToBackground: Latch.Latch): Job<Batch> => ({
    ...job,
    moveToBackground: Effect.gen(function* () {
      yield* movedToBackground.open;
      for (const { result } of (yield* job.progress).tasks) {
        if (result) yield* registry.markUnread(result.subagentId, result.turn);
      }
      yield* notifications.expectNotice(job.id, Effect.map(job.result, toBatchNotice));
    }),
  });

  const launchBatch = Effect.fnUntraced(function* (options: LaunchOptions) {
    const { batchId, mode, members, previous } = options;
    const record = makeRecord(options, yield* Clock.currentTimeMillis);
    const batchEnded = yield* Latch.make();
    const movedToBackground = yield* Latch.make();

    const finalize = Effect.fnUntraced(function* (endedBatch: Batch) {
      yield* batchEnded.open;
      const claims = [...members.flatMap(({ claim }) => claim ?? []), ...(yield* pathClaims.listClaims)];
      const separated = mode === "batch" ? separateUnclaimedChanges(endedBatch, claims, cwd) : endedBatch;
      const unclaimedPaths = new Set([...(previous?.outcome?.unclaimedChanges ?? []), ...separated.unclaimedChanges]);
      const batch = { ...separated, unclaimedChanges: [...unclaimedPaths].toSorted() };
      yield* batchStore.saveRecord(addOutcome(record, batch));
      runningBatches.delete(batchId);
      return batch;
    });

    if (mode === "chain") {
      const nextStep = members.find((member) => member._tag === "Planned");
      yield* registry.admitPlans(nextStep ? [nextStep.plan] : []);
    }
    const initialJobs = mode === "chain" ? [] : yield* startTasks(options, batchEnded);
    yield* batchStore.saveRecord(record);
    const startRemaining =
      mode === "chain" ? (jobs: StartedJobs) => runSteps(options, jobs, movedToBackground) : undefined;
    const job = addMoveToBackground(
      yield* forkBatch({ ...record, initialJobs, startRemaining, finalize }, layerScope),
      movedToBackground,
    );
    runningBatches.set(batchId, job);
    (yield* JobObserver)(job);
    if (options.background) yield* job.moveToBackground;
    return job;
  }, Effect.uninterruptible);

  return { launchBatch, findRunningBatch: (batchId: string) => runningBatches.get(batchId) };
});

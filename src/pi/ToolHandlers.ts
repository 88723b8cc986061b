// The tools, as thin adapters over the services.
import type { AgentToolResult } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import { Batches } from "../../services/Batches.ts";
import { Changes } from "../../services/Changes.ts";
import { RunLookup } from "../../services/RunLookup.ts";
import { type Job, Subagents } from "../../services/Subagents.ts";
import { WorktreeWork } from "../../services/WorktreeWork.ts";
import type { Batch } from "../domain/Batch.ts";
import { type CallError, Refused } from "../domain/Errors.ts";
import { formatLimitedDiff, formatRestoreResult } from "../domain/format/Changes.ts";
import * as Format from "../domain/format/Result.ts";
import { formatRunList, selectListedRuns } from "../domain/format/RunList.ts";
import { type Run, type RunResult, toRunRecord } from "../domain/Run.ts";
import type { SpawnRequest } from "../domain/SpawnRequest.ts";
import { toStepRequest } from "../domain/tools/StepRequest.ts";
import * as ToolSchemas from "../domain/tools/ToolSchemas.ts";
import { formatDiscardResult } from "../domain/worktrees/DiscardResult.ts";
import { hasEndedNormally, isSettled } from "../shared/Status.ts";
import type { ToolName } from "../shared/ToolNames.ts";
import { type ChangeServices, discardWorktree, restoreChanges } from "./ChangeActions.ts";

export type ToolResult = AgentToolResult<unknown>;

export interface ToolJob extends Job<ToolResult> {
  /** The call's result after the user has moved the job to the background. */
  readonly movedResult: Effect.Effect<ToolResult>;
}

/** Returns the result, or a job if the call waits for subagents in the foreground. */
type ToolHandler = (
  params: Readonly<Record<string, unknown>>,
) => Effect.Effect<ToolResult | ToolJob, CallError, Batches | ChangeServices | Subagents>;

const makeResult = (text: string, details: object, { isError = false } = {}): ToolResult => ({
  content: [{ type: "text", text }],
  details,
  structuredContent: details as ToolResult["structuredContent"], // results are plain JSON
  isError,
});

const makeStatusResult = (summary: string, run: Run): ToolResult =>
  makeResult(`${summary}\n${Format.formatStatus(run)}`, { ...toRunRecord(run), report: "" });

const toToolJob = <A extends RunResult | Batch>(
  job: Job<A>,
  formatProgress: (state: A) => string,
  formatResult: (state: A) => string,
): ToolJob => ({
  ...job,
  movedResult: Effect.map(job.progress, (state) => makeResult(Format.formatMoved(state), state)),
  progress: Effect.map(job.progress, (details) => ({
    content: [{ type: "text", text: formatProgress(details) }],
    details,
  })),
  result: Effect.map(job.result, (state) =>
    makeResult(formatResult(state), state, { isError: !hasEndedNormally(state) }),
  ),
});

const fromTurnJob = (job: Job<RunResult>): ToolJob => toToolJob(job, Format.formatResult, Format.formatResult);

const fromBatchJob = (job: Job<Batch>): ToolJob => toToolJob(job, Format.formatBatchStatus, Format.formatBatch);

const makeStartedResult = (job: Job<RunResult>): Effect.Effect<ToolResult> =>
  Effect.map(job.progress, (queuedRun) => makeResult(Format.formatStarted(queuedRun), queuedRun));

const spawnSubagent = Effect.fnUntraced(function* (
  request: SpawnRequest,
  { background }: { background?: boolean | "byRole" } = {},
) {
  const job = yield* Subagents.use((subagents) => subagents.spawn(request, background));
  return job.isBackground ? yield* makeStartedResult(job) : fromTurnJob(job);
});

const toWorktreeFields = (isolation: ToolSchemas.Isolation = "none"): Pick<SpawnRequest, "worktree" | "dirty"> => ({
  worktree: isolation !== "none",
  dirty: isolation === "worktree-dirty",
});

export const toSpawnRequest = ({ isolation, ...call }: ToolSchemas.Spawn): SpawnRequest => ({
  ...call,
  ...toWorktreeFields(isolation),
});

const handleSubagent: ToolHandler = Effect.fnUntraced(function* (params) {
  const batches = yield* Batches;
  const call = yield* Effect.fromResult(ToolSchemas.decodeMergedCall(ToolSchemas.MergedSubagent, params, []));
  const { agent, task, tasks, chain } = call;
  const defaults = {
    cwd: call.cwd,
    model: call.model,
    thinking: call.thinkingOverride,
    ...toWorktreeFields(call.isolation),
  };
  const toRequest = (step: typeof ToolSchemas.Step.Type): SpawnRequest => toStepRequest(step, defaults);
  const fix = "Give exactly one of: agent with task; tasks; chain.";
  const modeCount = [agent ?? task, tasks, chain].filter((mode) => mode !== undefined).length;
  if (modeCount > 1) return yield* new Refused({ problem: "The call uses more than one mode.", fix });
  if (modeCount === 0) return yield* new Refused({ problem: "The field agent, tasks or chain is missing.", fix });
  if (tasks) return fromBatchJob(yield* batches.parallel(tasks.map(toRequest)));
  if (chain) return fromBatchJob(yield* batches.chain(chain.map(toRequest)));
  if (agent !== undefined && task !== undefined) return yield* spawnSubagent(toRequest({ agent, task }));
  return yield* new Refused({ problem: `The field ${agent === undefined ? "agent" : "task"} is missing.`, fix });
});

const handleMultiTask: ToolHandler = Effect.fnUntraced(function* (params) {
  const batches = yield* Batches;
  const call = yield* Effect.fromResult(ToolSchemas.decodeCall(ToolSchemas.MultiTask, params));
  const { action, tasks = [], batchId } = call;
  const options = { concurrency: call.maxConcurrency, model: call.model };
  if (action === "run") return fromBatchJob(yield* batches.claimed(tasks, options));
  if (action === "start") {
    const job = yield* batches.claimed(tasks, { ...options, background: true });
    const batch = yield* job.progress;
    return makeResult(`${Format.IN_BACKGROUND}\n\n${Format.formatBatchStatus(batch)}`, batch);
  }
  if (batchId === undefined) {
    return yield* new Refused({
      problem: `The action "${action}" needs a batchId.`,
      fix: 'Use the one that "start" returned.',
    });
  }
  if (action === "retry") return fromBatchJob(yield* batches.retry(batchId));
  if (action === "collect") {
    const batch = yield* batches.collect(batchId);
    const text = isSettled(batch) ? Format.formatBatch(batch) : Format.formatBatchStatus(batch);
    return makeResult(text, batch, { isError: batch.status === "failed" });
  }
  const job = yield* batches.find(batchId);
  const batch = yield* action === "cancel" ? Effect.andThen(job.cancel, job.result) : job.progress;
  if (action === "cancel" && !isSettled(batch)) {
    return yield* new Refused({
      problem: `Batch ${batchId} is running in another process, or one of its tasks has a follow-up.`,
      fix: "Cancel its running tasks with subagent_cancel.",
    });
  }
  return makeResult(Format.formatBatchStatus(batch), batch);
});

const handleWait: ToolHandler = Effect.fnUntraced(function* (params) {
  const subagents = yield* Subagents;
  const call = yield* Effect.fromResult(ToolSchemas.decodeCall(ToolSchemas.Wait, params));
  const { subagentIds, mode = "wait_all" } = call;
  if (subagentIds.length === 0 || subagentIds.length > ToolSchemas.MAX_WAIT_IDS) {
    return yield* new Refused({
      problem: `subagentIds has ${subagentIds.length} ids.`,
      fix: `Give 1 to ${ToolSchemas.MAX_WAIT_IDS}.`,
    });
  }
  const timeoutMs = Math.max(0, Math.min(call.timeoutMs ?? ToolSchemas.DEFAULT_WAIT_MS, ToolSchemas.MAX_WAIT_MS));
  const runs = yield* subagents.wait([...new Set(subagentIds)], mode, timeoutMs);
  const timedOut = !(mode === "wait_all" ? runs.every(isSettled) : runs.some(isSettled));
  const summary = timedOut ? "The wait timed out; the subagents keep running." : "Read a report with subagent_output.";
  const details: ToolSchemas.WaitResult = { runs, timedOut };
  return makeResult([summary, ...runs.map(Format.formatStatus)].join("\n\n"), details);
});

const handleChanges: ToolHandler = Effect.fnUntraced(function* (params) {
  const batches = yield* Batches;
  const changes = yield* Changes;
  const runLookup = yield* RunLookup;
  const {
    subagentId: id,
    action,
    paths,
  } = yield* Effect.fromResult(ToolSchemas.decodeCall(ToolSchemas.ChangesCall, params));
  // Both lookups refuse an id of another conversation.
  yield* Effect.catch(runLookup.findConversationRun(id), (error) => Effect.mapError(batches.find(id), () => error));
  if (action === "diff") {
    // Pi stores `details` in the session, and copies them for every later request.
    const diff = yield* changes.getDiff({ id, paths, maxPatchBytes: Format.MAX_RESULT_SIZE.bytes });
    return makeResult(formatLimitedDiff(diff), diff);
  }
  if (action === "discard") {
    const discarded = yield* discardWorktree({ id, paths });
    return makeResult(formatDiscardResult(discarded), discarded);
  }
  const result = yield* restoreChanges(action, { id, paths });
  return makeResult(formatRestoreResult(result), result, { isError: result.conflicts.length > 0 });
});

export const TOOL_HANDLERS: Readonly<Record<ToolName, ToolHandler>> = {
  subagent: handleSubagent,
  multi_task: handleMultiTask,
  subagent_wait: handleWait,
  subagent_changes: handleChanges,

  spawn_subagent: Effect.fnUntraced(function* (params) {
    const call = yield* Effect.fromResult(ToolSchemas.decodeCall(ToolSchemas.Spawn, params));
    return yield* spawnSubagent(toSpawnRequest(call), { background: call.background ?? "byRole" });
  }),

  repo_search: Effect.fnUntraced(function* (params) {
    const { task } = yield* Effect.fromResult(ToolSchemas.decodeCall(ToolSchemas.RepoSearch, params));
    return yield* spawnSubagent({ prompt: task, purpose: { _tag: "Search" } });
  }),

  research: Effect.fnUntraced(function* (params) {
    const call = yield* Effect.fromResult(ToolSchemas.decodeMergedCall(ToolSchemas.MergedResearch, params, ["task"]));
    const purpose = { _tag: "Research", findingsPath: call.findingsPath, capMs: call.maxWallClockMs } as const;
    return yield* spawnSubagent({ prompt: call.task, cwd: call.cwd, model: call.model, purpose }, { background: true });
  }),

  subagent_followup: Effect.fnUntraced(function* (params) {
    const subagents = yield* Subagents;
    const call = yield* Effect.fromResult(ToolSchemas.decodeCall(ToolSchemas.FollowUp, params));
    const { subagentId, task, steer, background } = call;
    if (steer) return makeStatusResult("The message is in the running turn.", yield* subagents.steer(subagentId, task));
    const job = yield* subagents.followUp(subagentId, task, { background });
    return background ? yield* makeStartedResult(job) : fromTurnJob(job);
  }),

  subagent_output: Effect.fnUntraced(function* (params) {
    const subagents = yield* Subagents;
    const { subagentId } = yield* Effect.fromResult(ToolSchemas.decodeCall(ToolSchemas.Output, params, []));
    if (subagentId === undefined) {
      const runs = yield* RunLookup.use(({ listConversationRuns }) => listConversationRuns);
      const listedRuns = selectListedRuns(runs).map((run) => ({ ...toRunRecord(run), toolCalls: [] }));
      return makeResult(formatRunList(runs), { runs: listedRuns });
    }
    const result = yield* Effect.flatMap(subagents.output(subagentId), (yield* WorktreeWork).refreshRun);
    return makeResult(Format.formatResult(result), result, { isError: result.status === "failed" });
  }),

  subagent_cancel: Effect.fnUntraced(function* (params) {
    const subagents = yield* Subagents;
    const { subagentId } = yield* Effect.fromResult(ToolSchemas.decodeCall(ToolSchemas.ById, params));
    const run = yield* subagents.terminate(subagentId);
    return makeStatusResult("It has ended; subagent_output gives what it wrote.", run);
  }),
};

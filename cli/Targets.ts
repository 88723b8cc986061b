// Reads the subagent or batch that an `ID` argument names.
import * as Effect from "effect/Effect";
import { BatchStore } from "../services/BatchStore.ts";
import { RunStore } from "../services/RunStore.ts";
import { WorktreeWork } from "../services/WorktreeWork.ts";
import type { Batch } from "../src/domain/Batch.ts";
import type { Target } from "../src/domain/ControlProtocol.ts";
import { type BadFile, Refused } from "../src/domain/Errors.ts";
import { resolveIdPrefix } from "../src/domain/IdPrefix.ts";
import type { RunResult } from "../src/domain/Run.ts";
import { CHILD_MARK } from "../src/shared/WorkerLaunch.ts";
import { formatStatusLine, styleStatus } from "./RunFormat.ts";

/** Otherwise a read-only subagent with a shell could instruct one that writes. */
export const refuseControlFromSubagent: Effect.Effect<void, Refused> = Effect.suspend(() =>
  process.env[CHILD_MARK] === "1"
    ? Effect.fail(
        new Refused({
          problem: "A subagent cannot cancel or steer a subagent.",
          fix: "Say in your report what should be stopped or changed.",
        }),
      )
    : Effect.void,
);

export const resolveTarget = Effect.fnUntraced(function* (
  input: string,
): Effect.fn.Return<Target, Refused, BatchStore | RunStore> {
  const subagentIds = yield* (yield* RunStore).ids;
  const batchIds = yield* (yield* BatchStore).listIds;
  const id = yield* Effect.fromResult(resolveIdPrefix(input, [...subagentIds, ...batchIds]));
  return { kind: batchIds.includes(id) ? "batch" : "subagent", id };
});

/** The stored run with its report, and the present state of its worktree. */
export const readRunResult = Effect.fnUntraced(function* (
  subagentId: string,
): Effect.fn.Return<RunResult, BadFile | Refused, RunStore | WorktreeWork> {
  const store = yield* RunStore;
  const worktreeWork = yield* WorktreeWork;
  const run = yield* worktreeWork.refreshRun(yield* store.read(subagentId));
  return { ...run, report: yield* store.report(run) };
});

/** The stored batch, with the present state of its worktrees. */
export const readBatch = Effect.fnUntraced(function* (
  batchId: string,
): Effect.fn.Return<Batch, BadFile | Refused, BatchStore | WorktreeWork> {
  const batchStore = yield* BatchStore;
  const worktreeWork = yield* WorktreeWork;
  const batch = yield* batchStore.loadBatch(yield* batchStore.readRecord(batchId));
  const results = yield* worktreeWork.refreshRuns(batch.tasks.flatMap(({ result }) => result ?? []));
  return { ...batch, tasks: batch.tasks.map((task) => (task.result ? { ...task, result: results.shift() } : task)) };
});

export const readTarget = ({
  kind,
  id,
}: Target): Effect.Effect<Batch | RunResult, BadFile | Refused, BatchStore | RunStore | WorktreeWork> =>
  kind === "batch" ? readBatch(id) : readRunResult(id);

/** One line for a subagent, and for a batch one more for each task that has started. */
export const formatTargetStatus = (result: Batch | RunResult, now: number): string => {
  if (!("tasks" in result)) return formatStatusLine(result, now, process.stdout);
  const taskLines = result.tasks.flatMap((task) => (task.result ? `  ${formatTargetStatus(task.result, now)}` : []));
  return [`${result.batchId} ${result.mode} ${styleStatus(result.status)}`, ...taskLines].join("\n");
};

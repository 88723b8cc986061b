// How background turns ended, for the cards of the calls that started them. A tool result never changes, so each end is
// a session entry of its own. The start-up entry imports this file, so it must not import Effect.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Batch, Task } from "../../domain/Batch.ts";
import type { Run, RunResult } from "../../domain/Run.ts";
import { findIncompleteStatus, isSettled } from "../../shared/Status.ts";
import { installWorktreeStates } from "./WorktreeStates.ts";

const FINAL_STATE_TYPE = "subagent-final-state";

const FINAL_STATE_KEYS = [
  "subagentId",
  "turn",
  "batchId",
  "status",
  "model",
  "startedAt",
  "endedAt",
  "usage",
  "error",
  "question",
  "limit",
  "worktree",
] as const;

type FinalState = Pick<Run, (typeof FINAL_STATE_KEYS)[number]>;

export interface FinalStates {
  readonly recordFinalState: (run: Run) => void;
  readonly recordWorktreeState: (run: Run) => void;
  /** Returns `result` with its final state. Until there is one, the next change calls `invalidate`. */
  readonly resolveRun: (result: RunResult, invalidate: () => void) => RunResult;
  readonly resolveBatch: (batch: Batch, invalidate: () => void) => Batch;
}

const applyToRun = (result: RunResult, states: ReadonlyArray<FinalState>): RunResult => ({
  ...result,
  ...states.find(({ subagentId, turn }) => subagentId === result.subagentId && turn === result.turn),
});

const applyToBatch = (batch: Batch, allStates: ReadonlyArray<FinalState>): Batch => {
  if (isSettled(batch)) return batch;
  // A retry has the same batchId.
  const states = allStates.filter(({ endedAt = 0 }) => endedAt >= batch.startedAt);
  // The steps of a chain that had not started end in order.
  const laterSteps = states.filter(
    (state) => !batch.tasks.some(({ result }) => result?.subagentId === state.subagentId),
  );
  const hasStopped = states.some(({ status }) => status !== "completed");
  const tasks = batch.tasks.map((task): Task => {
    const result = task.result && applyToRun(task.result, states);
    return { ...task, result, status: (result ?? laterSteps.shift())?.status ?? (hasStopped ? "skipped" : "queued") };
  });
  const statuses = new Set(tasks.map(({ status }) => status));
  if (statuses.has("queued") || statuses.has("running")) return batch;
  const usages = tasks.flatMap(({ result }) => result?.usage ?? []);
  const sumUsage = (key: keyof Run["usage"]): number => usages.reduce((sum, usage) => sum + usage[key], 0);
  return {
    ...batch,
    tasks,
    status: findIncompleteStatus([...statuses]) ?? "completed",
    endedAt: Math.max(batch.startedAt, ...states.map(({ endedAt = 0 }) => endedAt)),
    usage: {
      input: sumUsage("input"),
      output: sumUsage("output"),
      cacheRead: sumUsage("cacheRead"),
      cacheWrite: sumUsage("cacheWrite"),
      cost: sumUsage("cost"),
    },
  };
};

export const installFinalStates = (pi: ExtensionAPI): FinalStates => {
  const worktreeStates = installWorktreeStates(pi);
  /** Both maps are by `subagentId`, and by `batchId`. */
  const statesById = new Map<string, Array<FinalState>>();
  const listenersById = new Map<string, Set<() => void>>();

  const addState = (state: FinalState): void => {
    for (const id of [state.subagentId, state.batchId].filter((id) => id !== undefined)) {
      statesById.getOrInsert(id, []).push(state);
      const listeners = listenersById.get(id) ?? [];
      listenersById.delete(id);
      for (const invalidate of listeners) invalidate();
    }
  };

  const resolveState = <A extends Batch | RunResult>(id: string, state: A, invalidate: () => void): A => {
    if (!isSettled(state)) listenersById.getOrInsert(id, new Set()).add(invalidate);
    return state;
  };

  pi.on("session_start", (_, ctx) => {
    if (ctx.mode !== "tui") return;
    for (const entry of ctx.sessionManager.getEntries()) {
      // `recordFinalState` wrote it.
      if (entry.type === "custom" && entry.customType === FINAL_STATE_TYPE) addState(entry.data as FinalState);
    }
  });

  return {
    recordFinalState: (run) => {
      // `Object.fromEntries` loses the key types.
      const state = Object.fromEntries(FINAL_STATE_KEYS.map((key) => [key, run[key]])) as FinalState;
      addState(state);
      pi.appendEntry(FINAL_STATE_TYPE, state);
    },
    recordWorktreeState: worktreeStates.recordState,
    resolveRun: (result, invalidate) => {
      const finalResult = applyToRun(result, statesById.get(result.subagentId) ?? []);
      return worktreeStates.resolveState(resolveState(result.subagentId, finalResult, invalidate), invalidate);
    },
    resolveBatch: (batch, invalidate) => {
      const finalBatch = applyToBatch(batch, statesById.get(batch.batchId) ?? []);
      const tasks = finalBatch.tasks.map((task) => ({
        ...task,
        result: task.result && worktreeStates.resolveState(task.result, invalidate),
      }));
      return resolveState(batch.batchId, { ...finalBatch, tasks }, invalidate);
    },
  };
};

// The latest known state of each subagent's worktree, for its cards. Each change is a session entry of its own.
// The start-up entry imports this file, so it must not import Effect.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Run, RunResult, Worktree } from "../../domain/Run.ts";

const ENTRY_TYPE = "subagent-worktree-state";

interface StateEntry {
  readonly subagentId: string;
  readonly turn: number;
  readonly state: Worktree["state"];
}

export interface WorktreeStates {
  readonly recordState: (run: Run) => void;
  /** Returns `result` with the latest state. Each later change calls `invalidate`. */
  readonly resolveState: (result: RunResult, invalidate: () => void) => RunResult;
}

export const installWorktreeStates = (pi: ExtensionAPI): WorktreeStates => {
  const entriesById = new Map<string, StateEntry>();
  const listenersById = new Map<string, Set<() => void>>();

  /** A state from before the run's turn is outdated by that turn's work. */
  const getState = ({ subagentId, turn, worktree }: Run): Worktree["state"] => {
    const entry = entriesById.get(subagentId);
    return entry !== undefined && entry.turn >= turn ? entry.state : worktree?.state;
  };

  pi.on("session_start", (_, ctx) => {
    if (ctx.mode !== "tui") return;
    for (const entry of ctx.sessionManager.getEntries()) {
      if (entry.type !== "custom" || entry.customType !== ENTRY_TYPE) continue;
      const stateEntry = entry.data as StateEntry; // `recordState` wrote it
      entriesById.set(stateEntry.subagentId, stateEntry);
    }
  });

  return {
    recordState: ({ subagentId, turn, worktree }) => {
      const listeners = listenersById.get(subagentId);
      const state = worktree?.state;
      const previous = entriesById.get(subagentId);
      const isKnown =
        previous === undefined ? state === "notApplied" : previous.state === state && previous.turn === turn;
      // Without a listener, no card shows the subagent.
      if (listeners === undefined || state === undefined || isKnown) return;
      entriesById.set(subagentId, { subagentId, turn, state });
      pi.appendEntry(ENTRY_TYPE, { subagentId, turn, state });
      listenersById.set(subagentId, new Set());
      for (const invalidate of listeners) invalidate();
    },
    resolveState: (result, invalidate) => {
      if (result.worktree?.changed !== true) return result;
      listenersById.getOrInsert(result.subagentId, new Set()).add(invalidate);
      return { ...result, worktree: { ...result.worktree, state: getState(result) } };
    },
  };
};

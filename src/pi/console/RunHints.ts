import type { LiveRun } from "../../domain/Run.ts";
import { isBusy } from "../../shared/Activity.ts";
import type { KeyHint } from "./Controls.ts";

type HintedRun = Pick<LiveRun, "status" | "turn" | "queuedTurns" | "reusable" | "inMemory"> & {
  readonly receipt?: Record<"changed" | "unattributed", ReadonlyArray<unknown>> | undefined;
  readonly worktree?: object | undefined;
};

/** The hints of the keys that can act on `run`. The other keys still work, and answer with the reason. */
export const listRunHints = (run: HintedRun | undefined): ReadonlyArray<KeyHint> => {
  if (run === undefined) return [];
  const isActive = isBusy(run);
  const isReachable = isActive || run.reusable;
  const hasWorktree = run.worktree !== undefined;
  // `receipt` covers only the latest turn.
  const mayHaveChanges =
    hasWorktree || run.turn > 1 || Boolean(run.receipt?.changed.length) || Boolean(run.receipt?.unattributed.length);
  const candidates: ReadonlyArray<readonly [isShown: boolean, hint: KeyHint]> = [
    [isReachable, ["S", isActive ? "steer" : "follow up"]],
    [isActive, ["C", "cancel"]],
    [isReachable, ["X", "terminate"]],
    [isActive, ["B", "background"]],
    [isActive || mayHaveChanges, ["V", "diff"]],
    [!isActive && mayHaveChanges, ["U", "undo"]],
    [!isActive && mayHaveChanges, ["A", "apply"]],
    [!isActive && hasWorktree, ["W", "discard worktree"]],
  ];
  return candidates.filter(([isShown]) => isShown).map(([, hint]) => hint);
};

import * as Effect from "effect/Effect";
import type { Run } from "../../src/domain/Run.ts";
import { truncateLine } from "../../src/shared/Text.ts";
import { findCurrentBranch } from "../worktrees/WorktreePlanning.ts";

/** Says so if the checkout has left the branch that a worktree of `runs` started from. */
export const listBranchNotes = Effect.fnUntraced(function* (runs: ReadonlyArray<Run>) {
  const notes = new Set<string>();
  for (const { worktree } of runs) {
    if (worktree?.sourceBranch === undefined) continue;
    const { repo, sourceBranch } = worktree;
    const branch = yield* Effect.orElseSucceed(findCurrentBranch(repo), () => sourceBranch);
    if (branch === sourceBranch) continue;
    const current = branch === undefined ? "a detached HEAD" : `the branch ${truncateLine(branch, 200)}`;
    notes.add(
      `The worktree started from the branch ${truncateLine(sourceBranch, 200)}, but the checkout is on ${current}.`,
    );
  }
  return [...notes];
});

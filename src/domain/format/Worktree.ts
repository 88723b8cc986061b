// The state of a worktree's work and the next step, for results, cards, the console and `ming show`.
// The start-up entry imports this file, so it must not import Effect.
import type { Run, Worktree } from "../Run.ts";
import { quoteShellWord, quoteWindowsPath } from "../../shared/ShellQuoting.ts";
import { isSettled } from "../../shared/Status.ts";
import { formatList, truncateLine } from "../../shared/Text.ts";

type WorktreeState = NonNullable<Worktree["state"]>;

/** How the reader applies, undoes or discards the work of `subagentId`. */
export type FormatAction = (action: "apply" | "undo" | "discard", subagentId: string) => string;

export const formatToolAction: FormatAction = (action, subagentId) =>
  `subagent_changes ${JSON.stringify({ subagentId, action })}`;
export const formatShellAction: FormatAction = (action, subagentId) => `ming ${action} ${subagentId}`;
export const formatConsoleAction: FormatAction = (action, subagentId) => `/subagents ${action} ${subagentId}`;

const STATE_LABELS: Readonly<Record<WorktreeState, string>> = {
  notApplied: "not applied",
  applied: "applied",
  merged: "merged",
  discarded: "discarded",
};

export const getWorktreeState = ({ state = "notApplied" }: Worktree): WorktreeState => state;

/** Undefined while the run is working, and if it has no worktree with work. */
export const formatWorktreeLabel = (run: Run): string | undefined =>
  run.worktree?.changed === true && isSettled(run)
    ? `worktree ${STATE_LABELS[getWorktreeState(run.worktree)]}`
    : undefined;

const formatNextStep = (subagentId: string, worktree: Worktree, formatAction: FormatAction): string => {
  const [apply, undo, discard] = (["apply", "undo", "discard"] as const).map((action) =>
    formatAction(action, subagentId),
  );
  switch (getWorktreeState(worktree)) {
    case "notApplied":
      return `Next: ${apply} brings the work into the checkout; ${discard} removes the worktree.`;
    case "applied":
      return `Next: commit it in the checkout; ${undo} takes it out again.`;
    case "merged":
      return worktree.offBranchPaths
        ? `Next: ${apply} brings what is not on the branch.`
        : "Next: nothing. The worktree is removed automatically.";
    case "discarded":
      return `Next: nothing. Until the run is pruned, ${apply} still brings the saved changes.`;
  }
};

/** The worktree, its state and the next step. Empty if it has no work. */
export const formatWorktreeState = ({ subagentId, worktree }: Run, formatAction: FormatAction): Array<string> =>
  worktree?.changed === true
    ? [
        `Worktree: ${worktree.path} (branch ${worktree.branch})`,
        `State: ${STATE_LABELS[getWorktreeState(worktree)]}`,
        formatNextStep(subagentId, worktree, formatAction),
      ]
    : [];

export const formatWorktreeWarnings = (worktree: Worktree): Array<string> => {
  const { leftBehind, commitError, offBranchPaths } = worktree;
  const state = getWorktreeState(worktree);
  const isPending = state === "notApplied" || state === "merged";
  return [
    ...(leftBehind ? ["The checkout's uncommitted work is not in the worktree."] : []),
    ...(commitError !== undefined && isPending
      ? [`The work could not be committed, so the branch lacks it: ${truncateLine(commitError, 500)}`]
      : []),
    ...(offBranchPaths && isPending ? [`Not on the branch: ${formatList(offBranchPaths, 20)}`] : []),
  ];
};

/** The merge is left out where it would fail, or overwrite an ignored file. */
export const formatGitCommands = (worktree: Worktree, platform: NodeJS.Platform = process.platform): Array<string> => {
  const quotePath = platform === "win32" ? quoteWindowsPath : quoteShellWord;
  const { repo, path, branch, base, dirty, ignoredPaths } = worktree;
  const git = `git -C ${quotePath(repo)}`;
  const formatMerge = (): string => {
    if (dirty) return "Do not merge the branch: it also holds the checkout's uncommitted work.";
    return ignoredPaths
      ? `Do not merge the branch: that could overwrite the checkout's ignored ${formatList(ignoredPaths, 5)}.`
      : `Integrate with: ${git} merge --no-overwrite-ignore ${branch}`;
  };
  return [
    `Review with: ${git} diff ${dirty ? `${base.slice(0, 12)}..` : "HEAD..."}${branch}`,
    formatMerge(),
    // PowerShell 5.1 has no `&&`.
    `Discard with: ${git} worktree remove --force ${quotePath(path)}${platform === "win32" ? "\nand then: " : " && "}${git} branch -D ${branch}`,
  ];
};

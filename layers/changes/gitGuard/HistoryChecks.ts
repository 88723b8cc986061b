// Protects the commits, the refs and the unfinished operations of other authors.
import { join } from "node:path";
import * as Effect from "effect/Effect";
import type { HistoryRisk } from "../../../src/domain/git/GitHistoryRisk.ts";
import type { Word } from "../../../src/domain/git/GitInvocation.ts";
import { getGitDirectory } from "../../../src/platform/GitRepository.ts";
import { statPath } from "../../../src/shared/Paths.ts";
import {
  type GuardContext,
  isDuringOwnCommand,
  type LocatedInvocation,
  makeRefusal,
  QUERY_OPTIONS,
} from "./GuardContext.ts";

/** Files in the Git directory that are written once, when an operation starts. */
const OPERATION_FILES = new Map([
  ["rebase-merge/orig-head", "rebase"],
  ["rebase-apply/last", "rebase or `git am`"],
  ["sequencer/head", "cherry-pick or revert"],
  ["MERGE_HEAD", "merge"],
  ["CHERRY_PICK_HEAD", "cherry-pick"],
  ["REVERT_HEAD", "revert"],
]);

export const REPORT_ADVICE = "If the task needs it, say so in your report.";

export const checkOperation = Effect.fnUntraced(function* (context: GuardContext, target: LocatedInvocation) {
  for (const [file, operation] of OPERATION_FILES) {
    const stats = statPath(join(getGitDirectory(target.root), file));
    if (stats === undefined || isDuringOwnCommand(context, stats.mtimeMs)) continue;
    const fix = "Leave it in progress. You may edit files; say in your report what is left to do.";
    return yield* makeRefusal(target, `continue or end a ${operation} that someone else started`, fix);
  }
});

const listCommits = Effect.fnUntraced(function* ({ git }: GuardContext, root: string, tip: string, base: Word) {
  const args = ["rev-list", tip, "--not", ...(base === undefined ? [] : ["--end-of-options", base]), "--"];
  return (yield* git.runCommand(root, args, QUERY_OPTIONS)).split("\n").filter(Boolean);
});

/** A change of another repository names commits that this one lacks, and so adds none. */
const findOwnCommits = Effect.fnUntraced(function* (context: GuardContext, root: string) {
  const commits = yield* Effect.forEach(yield* context.listRefChanges, ({ oldCommit, newCommit }) =>
    oldCommit === undefined || newCommit === undefined
      ? Effect.succeed([])
      : Effect.orElseSucceed(listCommits(context, root, newCommit, oldCommit), () => []),
  );
  return new Set(commits.flat());
});

/** Returns whether `base` names a commit. If it does not, the command moves no branch. */
export const checkRewrite = Effect.fnUntraced(function* (context: GuardContext, target: LocatedInvocation, base: Word) {
  const fix = `Add a new commit instead. ${REPORT_ADVICE}`;
  if (base === undefined)
    return yield* makeRefusal(target, "rewrite commits that cannot be determined from its arguments", fix);
  const commits = yield* Effect.catchIf(
    listCommits(context, target.root, "HEAD", base),
    ({ exitCode }) => exitCode === 128,
    () => Effect.undefined,
  );
  if (commits === undefined) return false;
  const ownCommits = commits.length === 0 ? new Set() : yield* findOwnCommits(context, target.root);
  const foreignCommit = commits.find((commit) => !ownCommits.has(commit));
  if (foreignCommit === undefined) return true;
  const consequence = `take the commit ${foreignCommit.slice(0, 12)}, which is not known to be yours, off the branch`;
  return yield* makeRefusal(target, consequence, fix);
});

export const getCurrentBranch = Effect.fnUntraced(function* ({ git }: GuardContext, root: string) {
  return (yield* git.runCommand(root, ["branch", "--show-current"], QUERY_OPTIONS)).trim();
});

/** A branch is the writer's if it is that of its worktree, or if the writer created it and made its last move. */
export const checkRef = Effect.fnUntraced(function* (
  context: GuardContext,
  target: LocatedInvocation,
  { ref, isRemote }: Extract<HistoryRisk, { _tag: "Ref" }>,
) {
  const fix = `Leave it as it is. ${REPORT_ADVICE}`;
  if (ref === undefined || ref.includes("*"))
    return yield* makeRefusal(target, "delete or overwrite refs that cannot be determined from its arguments", fix);
  if (ref.startsWith("refs/remotes/")) return;
  const name = ref === "HEAD" ? yield* getCurrentBranch(context, target.root) : ref.replace(/^refs\/heads\//, "");
  // The work of a worktree is collected on its branch, so only the remote's copy may be replaced.
  if (isRemote && name === context.writer.worktree?.branch) return;
  const commit = yield* context.git.resolveCommit(target.root, /@\{|^refs\/heads\/-$/.test(ref) ? "HEAD" : ref);
  if (commit === undefined && !isRemote) return;
  const changes = (yield* context.listRefChanges).filter((change) => change.ref === name);
  const isCreator = changes.some(({ oldCommit }) => oldCommit === undefined);
  if (!isRemote && isCreator && changes.at(-1)?.newCommit === commit) return;
  const location = isRemote ? " in the remote" : "";
  return yield* makeRefusal(
    target,
    `delete or overwrite ${name || ref}${location}, which is not known to be yours`,
    fix,
  );
});

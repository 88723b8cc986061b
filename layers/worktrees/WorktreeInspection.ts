// Decides whether removing a worktree would lose anything. It changes nothing.
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import * as Data from "effect/Data";
import * as Effect from "effect/Effect";
import type { Worktree } from "../../src/domain/Run.ts";
import { isCheckoutRoot } from "../../src/platform/GitRepository.ts";
import { lstatPath } from "../../src/shared/Paths.ts";
import { truncateLine } from "../../src/shared/Text.ts";
import { isInCheckout } from "./ContentProof.ts";
import { getBranchRef, type GitEffect, runGit } from "./GitCommands.ts";
import type { Branches, Survey } from "./Survey.ts";
import { listWorkFiles, type NestedRepository, type WorkFile } from "./WorkFiles.ts";
import { findRegistration, hasGitFile } from "./WorktreeDirectory.ts";
import { makeFileClassifier } from "./WorktreeFiles.ts";
import { type Manifest, WorktreeStore } from "./WorktreeStore.ts";

/** `reason` completes the sentence "Its worktree PATH ...". */
export class WorktreeKept extends Data.TaggedError("WorktreeKept")<{ readonly reason: string }> {}

export const keepForWork = (work: string): WorktreeKept =>
  new WorktreeKept({ reason: `has work that is not merged or applied: ${truncateLine(work, 200)}` });

/** The newest commit that `revisions` reach and no branch of the user's does. */
export const findUnmergedCommit = (
  { repo, base }: Worktree,
  { userCommits }: Branches,
  revisions: ReadonlyArray<string>,
): GitEffect<string> => {
  const input = [...revisions, ...[base, ...userCommits].map((commit) => `^${commit}`), ""].join("\n");
  return runGit(repo, ["rev-list", "--max-count=1", "--ignore-missing", "--stdin"], { input });
};

/** Each commit that a detached `HEAD` was moved away from. Only the worktree's reflog references those. */
const listAbandonedCommits = (path: string): GitEffect<Array<string>> =>
  Effect.map(
    runGit(path, ["log", "--walk-reflogs", "--no-show-signature", "--format=%gs", "HEAD", "--"]),
    (reflog) => reflog.match(/(?<=^checkout: moving from )[0-9a-f]{40,}/gm) ?? [],
  );

/** Fails unless each commit of a submodule or nested repository is on a remote, or on a ref of the checkout's. */
const checkNestedCommits = Effect.fnUntraced(function* (worktree: Worktree, { path, startCommit }: NestedRepository) {
  const knownRevisions = ["--remotes", ...(startCommit === undefined ? [] : [startCommit])];
  const listArgs = ["rev-list", "--topo-order", "--exclude=refs/tags/*", "--all", "--not", ...knownRevisions, "--"];
  const commits = yield* runGit(join(worktree.path, path), listArgs);
  if (commits === "") return;
  const counterpart = join(worktree.repo, path);
  const findArgs = ["rev-list", "--max-count=1", "--stdin", "--not", "--branches", "--remotes"];
  const isKept =
    isCheckoutRoot(counterpart) &&
    (yield* Effect.orElseSucceed(runGit(counterpart, findArgs, { input: `${commits}\n` }), () => commits)) === "";
  if (!isKept) return yield* keepForWork(`commits in the repository ${path}`);
});

/** Fails if a commit that the worktree's branch lacks exists only in the worktree. */
export const checkOtherCommits = Effect.fnUntraced(function* (
  worktree: Worktree,
  branches: Branches,
  repositories: ReadonlyArray<NestedRepository>,
) {
  const { path, base } = worktree;
  const tip = branches.byRef.get(getBranchRef(worktree))?.commit;
  const commits = [yield* runGit(path, ["rev-parse", "HEAD"]), ...(yield* listAbandonedCommits(path))];
  const otherCommits = commits.filter((commit) => commit !== tip);
  if (otherCommits.length > 0) {
    const commit = yield* findUnmergedCommit(worktree, branches, [...otherCommits, `^${tip ?? base}`]);
    if (commit !== "") return yield* keepForWork(`commit ${commit}`);
  }
  for (const repository of repositories) yield* checkNestedCommits(worktree, repository);
});

/** Fails if the user has locked the worktree, or checked out its branch elsewhere. */
export const checkNotCheckedOut = Effect.fnUntraced(function* (worktree: Worktree, branches: Branches) {
  const checkoutPath = branches.byRef.get(getBranchRef(worktree))?.checkoutPath;
  if (checkoutPath && resolve(checkoutPath) !== worktree.path) {
    return yield* new WorktreeKept({ reason: `has its branch checked out in ${checkoutPath}` });
  }
  const registration = yield* findRegistration(worktree);
  if (registration !== undefined && existsSync(join(registration, "locked"))) {
    return yield* new WorktreeKept({ reason: 'is locked by "git worktree lock"' });
  }
});

/** Fails if a subagent or any other process is using the worktree. */
export const checkUnused = Effect.fnUntraced(function* (worktree: Worktree, survey: Survey) {
  const store = yield* WorktreeStore;
  const [owner] = [
    ...(yield* store.listLeaseOwners(worktree, "turn")),
    ...(yield* store.listLeaseOwners(worktree, "session")),
  ];
  const pid = owner?.pid ?? (yield* survey.findProcess(worktree.path));
  if (pid !== undefined) return yield* new WorktreeKept({ reason: `is in use by process ${pid}` });
});

/**
 * Fails unless every commit of the worktree is on a branch of the user's or applied, and every other file of its work is
 * in the checkout. Returns the files of its work that a new worktree at the same commit would lack.
 */
export const proveWorkIsSaved = Effect.fnUntraced(function* (
  worktree: Worktree,
  manifest: Manifest,
  branches: Branches,
) {
  const store = yield* WorktreeStore;
  const { repo, path, base } = worktree;
  const tip = branches.byRef.get(getBranchRef(worktree))?.commit;
  const isLinked = hasGitFile(worktree) && existsSync(repo);
  if (!isLinked && existsSync(path)) return yield* new WorktreeKept({ reason: "is no longer a Git worktree" });
  const isUnmerged = tip !== undefined && tip !== base && (yield* findUnmergedCommit(worktree, branches, [tip])) !== "";
  const branchWork = keepForWork(`the branch ${worktree.branch}`);
  if (!isLinked) return isUnmerged ? yield* branchWork : [];

  const head = yield* runGit(path, ["rev-parse", "HEAD"]);
  if (isUnmerged && head !== tip) return yield* branchWork;
  // The files of a checkout that is detached at such a commit do not last either.
  if (isUnmerged && (yield* findUnmergedCommit(worktree, branches, ["HEAD"])) !== "") return yield* branchWork;

  const files = makeFileClassifier(worktree, manifest);
  const { files: changedFiles, repositories } = yield* listWorkFiles(worktree, files, isUnmerged ? base : head);
  yield* checkOtherCommits(worktree, branches, repositories);
  // Commits that change no file cannot have been applied.
  if (isUnmerged && changedFiles.length === 0) return yield* branchWork;
  const writtenPaths = (yield* store.listWrittenPaths(worktree)).filter(files.isInCopyOrCache);
  const existingPaths = writtenPaths.filter((writtenPath) => lstatPath(join(path, writtenPath)));
  const workFiles = [...changedFiles, ...existingPaths.map((writtenPath): WorkFile => ({ path: writtenPath }))];
  for (const file of workFiles) if (!(yield* isInCheckout(worktree, file))) return yield* keepForWork(file.path);
  return workFiles.filter(({ isCommitted }) => !isCommitted).map((file) => file.path);
});

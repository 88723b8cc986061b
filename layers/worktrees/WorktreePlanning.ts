// Chooses a worktree's directory, branch and first commit. It creates no file and no ref.
import { join, resolve } from "node:path";
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import type { PlatformError } from "effect/PlatformError";
import { Git } from "../../services/Git.ts";
import type { WorktreeRequest } from "../../services/Worktrees.ts";
import { joinNullSeparated } from "../../src/domain/changes/FileName.ts";
import { Refused } from "../../src/domain/Errors.ts";
import type { GitFailed } from "../../src/domain/git/GitFailed.ts";
import type { Worktree } from "../../src/domain/Run.ts";
import { getGitDirectory, isCheckoutRoot } from "../../src/platform/GitRepository.ts";
import { resolveRealPath, statPath } from "../../src/shared/Paths.ts";
import { getFullStatus, getNoHookArgs, GITLINK_MODE, runGit, stageAllFiles } from "./GitCommands.ts";

export const NO_WORKTREE_ALTERNATIVE = "or start the subagent without a worktree.";

/** Fixed, so that a snapshot needs no configured identity. */
const SNAPSHOT_IDENTITY = {
  GIT_AUTHOR_NAME: "ming",
  GIT_AUTHOR_EMAIL: "ming@localhost",
  GIT_COMMITTER_NAME: "ming",
  GIT_COMMITTER_EMAIL: "ming@localhost",
};

/**
 * Returns a commit of the checkout as it is, which no ref names; its `HEAD` if it is clean. Submodules and nested
 * repositories are included through snapshots of their own. The checkout's index is not changed.
 */
export const snapshotCheckout = Effect.fnUntraced(function* (
  root: string,
): Effect.fn.Return<string | undefined, GitFailed | PlatformError, Git | FileSystem.FileSystem> {
  const fs = yield* FileSystem.FileSystem;
  const { headCommit, entries } = yield* getFullStatus(root);
  const changedPaths = entries.filter(({ _tag }) => _tag !== "Ignored").map(({ path }) => path.replace(/\/$/, ""));
  if (changedPaths.length === 0) return headCommit;

  const repositoryPaths = changedPaths.filter((path) => isCheckoutRoot(join(root, path)));
  const gitlinks = yield* Effect.forEach(repositoryPaths, (path) =>
    Effect.map(snapshotCheckout(join(root, path)), (commit) => (commit ? [`${GITLINK_MODE} ${commit}\t${path}`] : [])),
  );
  return yield* Effect.scoped(
    Effect.gen(function* () {
      const indexFile = join(getGitDirectory(root), "index");
      const env = { ...SNAPSHOT_IDENTITY, GIT_INDEX_FILE: join(yield* fs.makeTempDirectoryScoped(), "index") };
      const indexTime = statPath(indexFile)?.mtime;
      if (indexTime !== undefined) {
        yield* fs.copyFile(indexFile, env.GIT_INDEX_FILE);
        // Git compares the content of each file that is as new as the index.
        yield* fs.utimes(env.GIT_INDEX_FILE, indexTime, indexTime);
      }
      yield* stageAllFiles(root, { excludedPaths: repositoryPaths, env });
      const input = joinNullSeparated(gitlinks.flat());
      if (input) yield* runGit(root, [...getNoHookArgs(root), "update-index", "-z", "--index-info"], { env, input });
      const tree = yield* runGit(root, ["write-tree"], { env });
      const parentArgs = headCommit === undefined ? [] : ["-p", headCommit];
      const commitArgs = ["commit-tree", "--no-gpg-sign", "-m", "Uncommitted work in the checkout", ...parentArgs];
      return yield* runGit(root, [...commitArgs, tree], { env });
    }),
  );
});

/** Undefined for a detached `HEAD`. */
export const findCurrentBranch = (cwd: string): Effect.Effect<string | undefined, GitFailed, Git> =>
  Effect.map(runGit(cwd, ["branch", "--show-current"]), (branch) => branch || undefined);

const toPlanningRefusal = (cwd: string, { problem }: GitFailed): Refused =>
  /spawn .*git(\.exe)? ENOENT/.test(problem)
    ? new Refused({
        problem: "A worktree needs Git, which is not on PATH.",
        fix: `Install it, ${NO_WORKTREE_ALTERNATIVE}`,
      })
    : new Refused({
        problem: `A worktree needs a Git repository, and cwd ${cwd} is not in a usable one (${problem}).`,
        fix: `Run "git init" and commit, ${NO_WORKTREE_ALTERNATIVE}`,
      });

export const planWorktree = Effect.fn("Worktrees.planWorktree")(function* (request: WorktreeRequest) {
  const git = yield* Git;
  const { subagentId, cwd, dirty = false } = request;
  const { topLevel, prefix, sourceBranch, status } = yield* Effect.all(
    {
      topLevel: git.runQuery(cwd, ["rev-parse", "--show-toplevel"]),
      prefix: runGit(cwd, ["rev-parse", "--show-prefix"]),
      sourceBranch: findCurrentBranch(cwd),
      status: git.getStatus(cwd),
    },
    { concurrency: "unbounded" },
  ).pipe(Effect.mapError((error) => toPlanningRefusal(cwd, error)));
  const repo = resolve(topLevel);
  if (status.headCommit === undefined) {
    return yield* new Refused({
      problem: `A worktree starts from a commit, and the repository ${repo} has no commit yet.`,
      fix: `Make a first commit, ${NO_WORKTREE_ALTERNATIVE}`,
    });
  }
  const hasUncommittedWork = status.entries.length > 0;
  const snapshot = yield* Effect.mapError(
    dirty && hasUncommittedWork ? snapshotCheckout(repo) : Effect.undefined,
    ({ message }) =>
      new Refused({
        problem: `The uncommitted work in ${repo} could not be read: ${message}`,
        fix: 'Fix that error and try again, or use isolation "worktree".',
      }),
  );
  const worktree: Worktree = {
    repo,
    path: resolveRealPath(join(`${repo}-worktrees`, `subagent-${subagentId}`)),
    branch: `subagent/${subagentId}`,
    base: snapshot ?? status.headCommit,
    sourceBranch,
    ...(snapshot === undefined ? {} : { dirty: true }),
    leftBehind: hasUncommittedWork && !dirty,
    changed: false,
  };
  return { worktree, cwd: resolve(worktree.path, prefix) };
});

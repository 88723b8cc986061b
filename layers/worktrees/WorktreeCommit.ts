// Commits a turn's work to the worktree's branch, and finds the work that a branch cannot hold.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import { constUndefined } from "effect/Function";
import { joinNullSeparated } from "../../src/domain/changes/FileName.ts";
import { GitFailed } from "../../src/domain/git/GitFailed.ts";
import type { GitStatus } from "../../src/domain/git/GitStatus.ts";
import type { Worktree } from "../../src/domain/Run.ts";
import { isCheckoutRoot } from "../../src/platform/GitRepository.ts";
import { lstatPath } from "../../src/shared/Paths.ts";
import { listPathPrefixes } from "./CopySelection.ts";
import {
  findCommit,
  getBranchRef,
  getFullStatus,
  GITLINK_MODE,
  listGitlinks,
  listRecords,
  runGit,
  stageAllFiles,
  STDIN_PATHSPEC_ARGS,
} from "./GitCommands.ts";
import { hasGitFile } from "./WorktreeDirectory.ts";
import { type FileClassifier, makeFileClassifier } from "./WorktreeFiles.ts";
import { DEFAULT_MANIFEST, WorktreeStore } from "./WorktreeStore.ts";

const COMMIT_TIMEOUT_MINUTES = 2;
const COMMIT_ARGS = ["-c", "gc.auto=0", "-c", "maintenance.auto=false", "commit", "--quiet", "--file=-"];
const MAX_RECORDED_PATHS = 100;

/** Fast-forwards the worktree's branch to `HEAD` and attaches `HEAD` to it. No file is modified. */
const attachHeadToBranch = Effect.fnUntraced(function* (worktree: Worktree) {
  const { path, branch } = worktree;
  const branchRef = getBranchRef(worktree);
  const headRef = yield* runGit(path, ["rev-parse", "--symbolic-full-name", "HEAD"]);
  if (headRef === branchRef) return;
  const tip = yield* findCommit(path, branchRef);
  if (tip !== undefined && (yield* runGit(path, ["rev-list", "--count", `HEAD..${tip}`, "--"])) !== "0") {
    const head = headRef === "HEAD" ? `commit ${yield* runGit(path, ["rev-parse", "--short", "HEAD"])}` : headRef;
    return yield* new GitFailed({ problem: `The subagent switched from ${branch} to ${head}, which has its work.` });
  }
  yield* runGit(path, ["update-ref", branchRef, "HEAD"]);
  yield* runGit(path, ["symbolic-ref", "HEAD", branchRef]);
});

/** How the index differs from the worktree's base. */
const listStagedChanges = Effect.fnUntraced(function* ({ path, base }: Worktree) {
  const args = ["diff-index", "--cached", "-z", "--no-renames", "--ignore-submodules=none", base, "--"];
  const records = yield* listRecords(path, args);
  return Array.from({ length: records.length / 2 }, (_, index) => {
    const [, mode, , objectId = "", status] = records[2 * index]?.split(" ") ?? [];
    return { path: records[2 * index + 1] ?? "", mode, objectId, isAdded: status === "A" };
  });
});

/**
 * Stages the work. It unstages supplied files, also if the subagent committed them, and each submodule commit that the
 * checkout could not fetch. Returns the paths of those submodules, and the paths that the branch adds.
 */
const stageWork = Effect.fnUntraced(function* (worktree: Worktree, status: GitStatus, files: FileClassifier) {
  const { repo, path: root, base } = worktree;
  const excludedPaths = status.entries
    .filter(({ _tag, path }) => _tag === "Untracked" && (path.endsWith("/") || files.isSupplied(path)))
    .map(({ path }) => files.findCopy(path) ?? path);
  yield* stageAllFiles(root, { excludedPaths: [...new Set(excludedPaths)] });
  const changes = yield* listStagedChanges(worktree);
  const unfetchable = yield* Effect.filter(changes, ({ path, mode, objectId }) => {
    if (mode !== GITLINK_MODE) return Effect.succeed(false);
    // A submodule that was not checked out has its commit from the subagent, who named it.
    if (!isCheckoutRoot(join(root, path))) return Effect.succeed(false);
    const remoteArgs = ["rev-list", "--max-count=1", objectId, "--not", "--remotes", "--"];
    const isRegistered = isCheckoutRoot(join(repo, path)) || changes.some((change) => change.path === ".gitmodules");
    return isRegistered ? Effect.map(runGit(join(root, path), remoteArgs), Boolean) : Effect.succeed(true);
  });
  const unstaged = new Set([...unfetchable, ...changes.filter(({ path }) => files.isSupplied(path))]);
  if (unstaged.size > 0) {
    const input = joinNullSeparated([...unstaged].map(({ path }) => path));
    yield* runGit(root, ["--literal-pathspecs", "reset", "--quiet", ...STDIN_PATHSPEC_ARGS, base], { input });
  }
  return {
    submodulePaths: unfetchable.map(({ path }) => path),
    addedPaths: changes.filter((change) => change.isAdded && !unstaged.has(change)).map(({ path }) => path),
  };
});

const commitStagedFiles = Effect.fnUntraced(function* ({ path }: Worktree, message: string) {
  const diffArgs = ["diff-index", "--cached", "--name-only", "--ignore-submodules=none", "HEAD", "--"];
  if ((yield* runGit(path, diffArgs)) !== "") yield* runGit(path, COMMIT_ARGS, { input: message.replaceAll("\0", "") });
});

const isNonEmptyDirectory = (path: string): boolean =>
  lstatPath(path)?.isDirectory() === true && readdirSync(path).length > 0;

/** Ignored files, nested repositories, files in submodules, and written files in copies and caches. */
const listOffBranchPaths = Effect.fnUntraced(function* (worktree: Worktree, status: GitStatus, files: FileClassifier) {
  const store = yield* WorktreeStore;
  const { path: root } = worktree;
  const gitlinkPaths = [...(yield* listGitlinks(root)).keys()];
  const changedPaths = new Set(status.entries.map(({ path }) => path));
  const submodulePaths = gitlinkPaths.filter((path) =>
    isCheckoutRoot(join(root, path)) ? changedPaths.has(path) : isNonEmptyDirectory(join(root, path)),
  );
  const uncommitted = status.entries.filter(({ _tag, path }) => _tag === "Ignored" || path.endsWith("/"));
  const containers = new Set([...gitlinkPaths, ...uncommitted.map(({ path }) => path.replace(/\/$/, ""))]);
  const writtenPaths = (yield* store.listWrittenPaths(worktree)).filter(
    (path) =>
      lstatPath(join(root, path)) !== undefined &&
      (files.findCopy(path) !== undefined || listPathPrefixes(path).some((prefix) => containers.has(prefix))),
  );
  return [...writtenPaths, ...submodulePaths, ...uncommitted.filter(files.isWork).map(({ path }) => path)];
});

/** The paths that a merge would overwrite without a warning. Only a fast-forward obeys `--no-overwrite-ignore`. */
const findIgnoredInCheckout = Effect.fnUntraced(function* ({ repo }: Worktree, addedPaths: ReadonlyArray<string>) {
  if (addedPaths.length === 0) return [];
  const options = { input: joinNullSeparated(addedPaths.map((path) => `./${path}`)), acceptedExitCodes: [1] };
  const ignoredPaths = yield* listRecords(repo, ["check-ignore", "-z", "--stdin", "--no-index"], options).pipe(
    Effect.map((paths) => paths.map((path) => path.slice(2))),
    // It fails for a path below a symlink of the checkout.
    Effect.orElseSucceed(() => addedPaths.filter((path) => lstatPath(join(repo, path)))),
  );
  // A file that replaces a directory deletes the ignored files in it.
  return [...new Set([...ignoredPaths, ...addedPaths.filter((path) => isNonEmptyDirectory(join(repo, path)))])];
});

const toRecordedPaths = (paths: ReadonlyArray<string>): Array<string> | undefined =>
  paths.length === 0 ? undefined : [...new Set(paths)].slice(0, MAX_RECORDED_PATHS);

/** Commits with the user's identity and hooks. Returns `worktree` with the outcome. */
export const commitWorktree = Effect.fn("Worktrees.commitWorktree")(function* (worktree: Worktree, message: string) {
  const store = yield* WorktreeStore;
  const { path } = worktree;
  const commitWork = Effect.gen(function* () {
    yield* store.acquireLock(worktree);
    if (!hasGitFile(worktree)) return yield* new GitFailed({ problem: `${path} is no longer a Git worktree.` });
    const files = makeFileClassifier(worktree, (yield* store.readManifest(worktree)) ?? DEFAULT_MANIFEST);
    const status = yield* getFullStatus(path, { refreshIndex: true });
    if (status.entries.some((entry) => entry._tag === "Unmerged")) {
      return yield* new GitFailed({ problem: "The subagent left conflicts unresolved." });
    }
    const [otherPaths] = yield* Effect.all(
      [listOffBranchPaths(worktree, status, files), attachHeadToBranch(worktree)],
      {
        concurrency: "unbounded",
      },
    );
    const hasTrackedWork = status.headCommit !== worktree.base || status.entries.some(({ _tag }) => _tag !== "Ignored");
    const { submodulePaths, addedPaths } = hasTrackedWork
      ? yield* stageWork(worktree, status, files)
      : { submodulePaths: [], addedPaths: [] };
    const [ignoredPaths, commitError] = yield* Effect.all(
      [
        findIgnoredInCheckout(worktree, addedPaths),
        Effect.match(commitStagedFiles(worktree, message), {
          onFailure: (error) => error.message,
          onSuccess: constUndefined,
        }),
      ],
      { concurrency: "unbounded" },
    );
    const tip = yield* findCommit(path, "HEAD");
    yield* store.updateManifest(worktree, { tip });
    const offBranchPaths = toRecordedPaths([...otherPaths, ...submodulePaths]);
    const changed = tip !== worktree.base || offBranchPaths !== undefined || commitError !== undefined;
    return { changed, commitError, offBranchPaths, ignoredPaths: toRecordedPaths(ignoredPaths) };
  });
  const outcome = yield* Effect.scoped(commitWork).pipe(
    Effect.timeoutOrElse({
      duration: `${COMMIT_TIMEOUT_MINUTES} minutes`,
      orElse: () =>
        new GitFailed({
          problem: `A hook or the signing program had not finished after ${COMMIT_TIMEOUT_MINUTES} minutes.`,
        }),
    }),
    Effect.catch((error) => Effect.succeed({ changed: true, commitError: error.message })),
  );
  return { ...worktree, ...outcome, state: outcome.changed ? "notApplied" : undefined } satisfies Worktree;
});

// Adds and removes a worktree's directory, registration and branch.
import { existsSync } from "node:fs";
import { opendir, rm, rmdir } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { basename, dirname, join, relative, resolve } from "node:path";
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import { joinNullSeparated } from "../../src/domain/changes/FileName.ts";
import type { Worktree } from "../../src/domain/Run.ts";
import { renameFile } from "../../src/platform/AtomicFile.ts";
import { findCheckoutRoot, getCommonDirectory } from "../../src/platform/GitRepository.ts";
import { removeTrees } from "../../src/platform/TreeRemoval.ts";
import { lstatPath, toPosixPath } from "../../src/shared/Paths.ts";
import { listPathPrefixes } from "./CopySelection.ts";
import { getBranchRef, getNoHookArgs, type GitEffect, listRecords, retryGitCommand, runGit } from "./GitCommands.ts";

const MAX_EARLY_FILE_BYTES = 1 << 20;
const SETTINGS_DIRECTORY_NAMES = [".pi", ".claude", ".agents"];

/** Without its `.git` file, Git would treat the directory as part of any repository above it. */
export const hasGitFile = ({ path }: Worktree): boolean => existsSync(join(path, ".git"));

/** The worktree's directory under `.git/worktrees`, which may remain after the worktree's own has been deleted. */
export const findRegistration = Effect.fnUntraced(function* (worktree: Worktree) {
  const fs = yield* FileSystem.FileSystem;
  const { repo, path } = worktree;
  const registration = join(getCommonDirectory(repo), "worktrees", basename(path));
  const gitFile = yield* Effect.orElseSucceed(fs.readFileString(join(registration, "gitdir")), () => undefined);
  // After `git worktree move`, the registration belongs to another directory.
  return gitFile !== undefined && resolve(registration, gitFile.trim()) === join(path, ".git")
    ? registration
    : undefined;
});

/** Registers the worktree and its branch at `commit`, with no files. Each attempt is uninterruptible. */
export const addWorktree = Effect.fnUntraced(function* ({ repo, path, branch }: Worktree, commit: string) {
  const fs = yield* FileSystem.FileSystem;
  // `-B`, because a failed attempt leaves the branch.
  const args = ["worktree", "add", "--no-checkout", "-B", branch, path, commit];
  yield* retryGitCommand(Effect.uninterruptible(runGit(repo, args)));
  // A checkout that is a submodule has its worktrees inside the outer repository.
  if (findCheckoutRoot(dirname(repo))) yield* fs.writeFileString(join(dirname(path), ".gitignore"), "*\n");
});

/** `checkoutCount` concurrent checkouts share the cores, because a parallel checkout costs more CPU time. */
export const checkOutAllFiles = ({ path }: Worktree, checkoutCount: number = 1): GitEffect<string> => {
  const workerCount = Math.ceil(availableParallelism() / checkoutCount);
  return runGit(path, [
    "-c",
    `checkout.workers=${workerCount}`,
    "reset",
    "--hard",
    "--quiet",
    "--no-recurse-submodules",
  ]);
};

/**
 * Checks out what a session and its extensions read when they start: the small files and the settings directories in
 * `cwd` and in each directory above it. If one of them is a symlink to another file, it checks out everything.
 */
export const checkOutStartupFiles = Effect.fnUntraced(function* (worktree: Worktree, cwd: string) {
  const { path: root } = worktree;
  const directories = [".", ...listPathPrefixes(toPosixPath(relative(root, cwd)))];
  const settingsPaths = directories.flatMap((directory) =>
    SETTINGS_DIRECTORY_NAMES.map((name) => `${directory}/${name}`),
  );
  const listArgs = ["--literal-pathspecs", "ls-tree", "-z", "--long", "HEAD"];
  const records = yield* Effect.all(
    [
      listRecords(root, [...listArgs, "--", ...directories.map((directory) => `${directory}/`)]),
      listRecords(root, [...listArgs, "-r", "--", ...settingsPaths]),
    ],
    { concurrency: "unbounded" },
  );
  const files = records.flat().flatMap((record) => {
    const [, mode, objectId, size, path = ""] = /^(\d+) blob (\w+) +(\d+)\t(.*)$/s.exec(record) ?? [];
    return Number(size) <= MAX_EARLY_FILE_BYTES ? [{ path, indexInfo: `${mode} ${objectId}\t${path}` }] : [];
  });
  const input = joinNullSeparated(files.map(({ indexInfo }) => indexInfo));
  yield* runGit(root, [...getNoHookArgs(root), "update-index", "-z", "--index-info"], { input });
  yield* runGit(root, [...getNoHookArgs(root), "checkout-index", "--all", "--index"]);
  const isDangling = (path: string): boolean => lstatPath(path) !== undefined && !existsSync(path);
  if (files.some(({ path }) => isDangling(join(root, path)))) yield* checkOutAllFiles(worktree);
});

/** Removes the directory that holds a checkout's worktrees, if this was the last one. */
const removeParentDirectory = async (parent: string): Promise<void> => {
  for await (const { name } of await opendir(parent)) if (name !== ".gitignore") return;
  await rm(join(parent, ".gitignore"), { force: true });
  await rmdir(parent);
};

/**
 * Deletes the directory, then the registration, then the branch if it is still at `tip`. `git worktree remove` and
 * `git branch -D` each read every worktree of the repository, which would make pruning quadratic.
 */
export const removeWorktree = Effect.fnUntraced(function* (worktree: Worktree, tip: string | undefined) {
  const fs = yield* FileSystem.FileSystem;
  const { repo, path } = worktree;
  const options = { recursive: true, force: true };
  const registration = yield* findRegistration(worktree);
  // Renamed first, so that a crash leaves no worktree with some of its files.
  const renamedPath = `${path}.removing`;
  yield* fs.remove(renamedPath, options);
  if (existsSync(path)) yield* renameFile(path, renamedPath);
  if (registration !== undefined) yield* fs.remove(registration, options);
  if (tip !== undefined) yield* retryGitCommand(runGit(repo, ["update-ref", "-d", getBranchRef(worktree), tip]));
  yield* Effect.ignore(
    Effect.tryPromise(() => removeTrees([renamedPath])),
    { log: "Warn" },
  );
  yield* Effect.ignore(Effect.tryPromise(() => removeParentDirectory(dirname(path))));
}, Effect.uninterruptible);

// Proves by content, not by a record of `apply`, that the checkout has a file's change.
import type { Stats } from "node:fs";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import { Git } from "../../services/Git.ts";
import type { Worktree } from "../../src/domain/Run.ts";
import { lstatPath } from "../../src/shared/Paths.ts";
import type { WorkFile } from "./WorkFiles.ts";

const statFile = (path: string): Stats | undefined => {
  const stats = lstatPath(path);
  return stats?.isFile() || stats?.isSymbolicLink() ? stats : undefined;
};

/** Whether merging the change into the checkout's file would leave that file as it is. */
const isMergeEmpty = Effect.fnUntraced(
  function* (checkoutFile: string, worktreeFile: string, { root, commit, path }: NonNullable<WorkFile["origin"]>) {
    const git = yield* Git;
    const fs = yield* FileSystem.FileSystem;
    const baseFile = yield* fs.makeTempFileScoped();
    yield* fs.writeFile(baseFile, yield* git.runBinaryCommand(root, ["cat-file", "--filters", `${commit}:${path}`]));
    const merged = yield* git.runBinaryCommand(root, ["merge-file", "--stdout", checkoutFile, baseFile, worktreeFile]);
    return Buffer.compare(merged, yield* fs.readFile(checkoutFile)) === 0;
  },
  Effect.scoped,
  // A conflict, a binary file, or a file that the base lacks.
  Effect.orElseSucceed(() => false),
);

export const isInCheckout = Effect.fnUntraced(function* (worktree: Worktree, { path, origin }: WorkFile) {
  const fs = yield* FileSystem.FileSystem;
  // The name is not UTF-8, so neither file can be found by it.
  if (path.includes("\uFFFD")) return false;
  const [checkoutFile, worktreeFile] = [join(worktree.repo, path), join(worktree.path, path)];
  const [actual, expected] = [statFile(checkoutFile), statFile(worktreeFile)];
  if (actual === undefined || expected === undefined) return actual === expected;
  if (actual.isSymbolicLink() || expected.isSymbolicLink()) {
    return (
      actual.isFile() === expected.isFile() && (yield* fs.readLink(checkoutFile)) === (yield* fs.readLink(worktreeFile))
    );
  }
  if ((actual.mode & 0o100) !== (expected.mode & 0o100)) return false;
  if (actual.size === expected.size) {
    if (Buffer.compare(yield* fs.readFile(checkoutFile), yield* fs.readFile(worktreeFile)) === 0) return true;
  }
  return origin !== undefined && (yield* isMergeEmpty(checkoutFile, worktreeFile, origin));
});

// Copies files and directories from the checkout into a worktree. A write to a copy never reaches the original.
import { constants, lstatSync, readlinkSync } from "node:fs";
import * as fs from "node:fs/promises";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import * as Effect from "effect/Effect";
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner";
import * as Schema from "effect/Schema";
import { getErrorMessage } from "../../src/domain/Errors.ts";
import type { Worktree } from "../../src/domain/Run.ts";
import { runProgram } from "../../src/platform/ProgramRunner.ts";
import { isInside, lstatPath, resolveRealPath, statPath } from "../../src/shared/Paths.ts";
import { truncateLine } from "../../src/shared/Text.ts";

/** A step of creating a worktree failed, other than a Git command. */
export class SetupFailed extends Schema.TaggedError<SetupFailed>()("SetupFailed", { message: Schema.String }) {}

type Roots = Pick<Worktree, "repo" | "path">;

/** A file or directory of the checkout. If `path` is a symlink, `source` is its target, which is what is copied. */
export interface CopySource {
  readonly path: string;
  readonly source: string;
  readonly isDirectory: boolean;
  /** The symlinks in it, relative to `source`. */
  readonly symlinks: ReadonlyArray<string>;
  readonly byteCount: number;
  readonly firstFile: string | undefined;
}

const toCopyFailure = (path: string, cause: unknown): SetupFailed =>
  new SetupFailed({ message: `Copying ${truncateLine(path, 200)} failed: ${getErrorMessage(cause)}` });

/** Runs to completion, so that nothing is written after a cancelled worktree has been removed. */
export const runFileOperation = <A>(path: string, operation: () => Promise<A>): Effect.Effect<A, SetupFailed> =>
  Effect.uninterruptible(Effect.tryPromise({ try: operation, catch: (cause) => toCopyFailure(path, cause) }));

/** Undefined for a socket, a pipe, a dangling symlink, and a symlink to a directory that contains the checkout. */
export const scanSource = (repo: string, path: string): Effect.Effect<CopySource | undefined, SetupFailed> =>
  Effect.tryPromise({
    catch: (cause) => toCopyFailure(path, cause),
    try: async (signal) => {
      const source = resolveRealPath(join(repo, path));
      const stats = statPath(source);
      if (stats?.isFile()) {
        return { path, source, isDirectory: false, symlinks: [], byteCount: stats.size, firstFile: source };
      }
      if (!stats?.isDirectory() || isInside(repo, source)) return undefined;
      const symlinks: Array<string> = [];
      const directories = [source];
      let byteCount = 0;
      let firstFile: string | undefined;
      for (const directory of directories) {
        signal.throwIfAborted();
        for (const entry of await fs.readdir(directory, { withFileTypes: true })) {
          const entryPath = join(directory, entry.name);
          if (entry.isDirectory()) directories.push(entryPath);
          if (entry.isSymbolicLink()) symlinks.push(relative(source, entryPath));
          if (!entry.isFile()) continue;
          firstFile ??= entryPath;
          byteCount += lstatSync(entryPath, { throwIfNoEntry: false })?.size ?? 0;
        }
      }
      return { path, source, isDirectory: true, symlinks, byteCount, firstFile };
    },
  });

const runCp = Effect.fnUntraced(function* (path: string, args: ReadonlyArray<string>) {
  const { exitCode, stderr } = yield* Effect.mapError(runProgram("cp", args, { cwd: "/", env: process.env }), (cause) =>
    toCopyFailure(path, cause),
  );
  if (exitCode !== 0) return yield* toCopyFailure(path, truncateLine(stderr.toString(), 500));
});

/** Node does not clone on macOS. */
const cloneFile = (source: string, destination: string): Effect.Effect<void, SetupFailed, ChildProcessSpawner> =>
  process.platform === "darwin"
    ? runCp(source, ["-c", source, destination])
    : runFileOperation(source, () => fs.copyFile(source, destination, constants.COPYFILE_FICLONE_FORCE));

/** Whether the file system can clone `file` into `directory`, so that the copy uses no space. */
export const canClone = (file: string, directory: string): Effect.Effect<boolean, never, ChildProcessSpawner> => {
  const probeFile = join(directory, `.clone-${crypto.randomUUID()}`);
  const removeProbe = Effect.ignore(runFileOperation(probeFile, () => fs.rm(probeFile, { force: true })));
  return Effect.ensuring(Effect.isSuccess(cloneFile(file, probeFile)), removeProbe);
};

/** A link into the checkout must point into the worktree, and a relative link out of it must keep its target. */
const retargetSymlinks = async ({ repo, path: root }: Roots, { path, source, symlinks }: CopySource): Promise<void> => {
  const destination = join(root, path);
  const translatePath = (target: string): string => {
    if (isInside(target, source)) return join(destination, relative(source, target));
    return isInside(target, repo) ? join(root, relative(repo, target)) : target;
  };
  for (const symlink of symlinks) {
    const copiedLink = join(destination, symlink);
    const linkText = readlinkSync(copiedLink);
    const target = resolve(source, dirname(symlink), linkText);
    const newTarget = translatePath(isAbsolute(linkText) ? resolveRealPath(target) : target);
    if (newTarget === resolve(dirname(copiedLink), linkText)) continue;
    await fs.rm(copiedLink);
    await fs.symlink(newTarget, copiedLink, statPath(target)?.isDirectory() ? "junction" : "file");
  }
};

/** Does nothing if the destination exists, or if a committed symlink would redirect it out of the worktree. */
export const copySource = Effect.fnUntraced(function* (
  roots: Roots,
  copy: CopySource,
  { clone }: { readonly clone: boolean },
) {
  const { path, source } = copy;
  const destination = join(roots.path, path);
  if (lstatPath(destination) || !isInside(resolveRealPath(destination), roots.path)) return;
  yield* runFileOperation(path, () => fs.mkdir(dirname(destination), { recursive: true }));
  const usesCp = process.platform !== "win32" && (copy.isDirectory || (clone && process.platform === "darwin"));
  if (usesCp) {
    // Several times faster than `fs.cp`, and interruptible.
    const cloneArgs = clone ? [process.platform === "darwin" ? "-c" : "--reflink=auto"] : [];
    yield* runCp(path, ["-RPp", ...cloneArgs, source, destination]);
  } else {
    const options = { recursive: true, verbatimSymlinks: true, preserveTimestamps: true };
    yield* runFileOperation(path, () => fs.cp(source, destination, { ...options, mode: constants.COPYFILE_FICLONE }));
  }
  yield* runFileOperation(path, () => retargetSymlinks(roots, copy));
});

/** Copies `paths`, whatever their size. */
export const copyPaths = Effect.fnUntraced(function* (roots: Roots, paths: ReadonlyArray<string>) {
  for (const path of paths) {
    const copy = yield* scanSource(roots.repo, path);
    if (copy) yield* copySource(roots, copy, { clone: false });
  }
});

// Distinguishes the subagent's work from the other files in its worktree.
import { constants, existsSync, readdirSync } from "node:fs";
import { cp, readdir, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import type * as Effect from "effect/Effect";
import type { StatusEntry } from "../../src/domain/git/GitStatus.ts";
import type { Worktree } from "../../src/domain/Run.ts";
import { isCheckoutRoot } from "../../src/platform/GitRepository.ts";
import { removeTrees } from "../../src/platform/TreeRemoval.ts";
import { isInside, lstatPath, resolveRealPath } from "../../src/shared/Paths.ts";
import { getStatKey } from "../../src/shared/StatKeys.ts";
import { isBeyondSymlink, isFileOrSymlink } from "../checkpoints/FileAccess.ts";
import { listPathPrefixes } from "./CopySelection.ts";
import { runFileOperation, type SetupFailed } from "./FileCopy.ts";
import type { Manifest } from "./WorktreeStore.ts";

/** Changes whenever the file is written. */
export const getFileSignature = (root: string, path: string): string => getStatKey(lstatPath(join(root, path)));

export interface FileClassifier {
  /** The copy that is `path` or contains it. */
  readonly findCopy: (path: string) => string | undefined;
  /** Whether `path` is in a copy, is as a hook left it, or is a symlink into the checkout, such as to `node_modules`. */
  readonly isSupplied: (path: string) => boolean;
  readonly isInCopyOrCache: (path: string) => boolean;
  /** False for a supplied path and for an ignored cache directory. */
  readonly isWork: (entry: { readonly _tag: StatusEntry["_tag"] | "Committed"; readonly path: string }) => boolean;
}

const CACHE_DIRECTORY_NAMES = new Set(["node_modules", "__pycache__"]);
/** A Python environment and a CMake build directory work only at the path where they were generated. */
const CACHE_MARKER_NAMES = ["CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"];

export const makeFileClassifier = (worktree: Worktree, { copies, hookChanges }: Manifest): FileClassifier => {
  const { repo, path: root } = worktree;
  const copiedPaths = new Set(copies);
  const copyParents = new Set(copies.flatMap(listPathPrefixes));
  const findCopy = (path: string): string | undefined =>
    listPathPrefixes(path).find((prefix) => copiedPaths.has(prefix));
  const isLinkToCheckout = (path: string): boolean =>
    lstatPath(join(root, path))?.isSymbolicLink() === true && isInside(resolveRealPath(join(root, path)), repo);
  const isSupplied = (path: string): boolean =>
    findCopy(path) !== undefined ||
    (Object.hasOwn(hookChanges, path) && hookChanges[path] === getFileSignature(root, path)) ||
    isLinkToCheckout(path);
  const isCache = (path: string): boolean =>
    CACHE_DIRECTORY_NAMES.has(basename(path)) ||
    (lstatPath(join(root, path))?.isDirectory() === true &&
      CACHE_MARKER_NAMES.some((name) => existsSync(join(root, path, name))) &&
      !isCheckoutRoot(join(root, path)));
  const cacheFlags = new Map<string, boolean>();
  /** A cache with its own `.gitignore`, such as pytest's, is listed by its entries. */
  const isInCache = (path: string): boolean =>
    listPathPrefixes(path).some((prefix) => cacheFlags.getOrInsertComputed(prefix, isCache));
  const isWork: FileClassifier["isWork"] = ({ _tag, path }) => {
    if (isSupplied(path) || (_tag === "Ignored" && isInCache(path))) return false;
    const directory = path.replace(/\/$/, "");
    // An ignored directory may hold nothing but copies.
    if (!copyParents.has(directory) || !lstatPath(join(root, directory))?.isDirectory()) return true;
    return readdirSync(join(root, directory)).some((name) => isWork({ _tag, path: `${directory}/${name}` }));
  };
  const isInCopyOrCache = (path: string): boolean => findCopy(path) !== undefined || isInCache(path);
  return { findCopy, isSupplied, isInCopyOrCache, isWork };
};

/** Replaces each of `paths` that is a directory in both the checkout and the worktree by the entries missing from it. */
export const listMissingPaths = (worktree: Worktree, paths: ReadonlyArray<string>): Array<string> =>
  paths.flatMap((path) => {
    const [source, destination] = [worktree.repo, worktree.path].map((root) => lstatPath(join(root, path)));
    if (destination === undefined) return [path];
    if (!source?.isDirectory() || !destination.isDirectory()) return [];
    return listMissingPaths(
      worktree,
      readdirSync(join(worktree.repo, path)).map((name) => `${path}/${name}`),
    );
  });

/** Makes each of `paths` in `target` what it is in `source`: a file, a symlink, or absent. */
export const mirrorFiles = (
  source: string,
  target: string,
  paths: ReadonlyArray<string>,
): Effect.Effect<void, SetupFailed> =>
  runFileOperation(source, async () => {
    const localPaths = paths.filter((path) => !isBeyondSymlink(join(target, path)));
    for (const path of localPaths)
      if (lstatPath(join(target, path))?.isDirectory() === false) await rm(join(target, path));
    for (const path of paths) {
      const [from, to] = [join(source, path), join(target, path)];
      const stats = lstatPath(from);
      if (!stats || !isFileOrSymlink(stats) || isBeyondSymlink(from) || isBeyondSymlink(to)) continue;
      await rm(to, { recursive: true, force: true });
      await cp(from, to, { verbatimSymlinks: true, mode: constants.COPYFILE_FICLONE });
    }
  });

/** Deletes the copies, except the files in them that were given to `edit` or `write`. */
export const deleteCopies = async (
  { path: root }: Worktree,
  { copies }: Manifest,
  writtenPaths: ReadonlyArray<string>,
): Promise<void> => {
  const keptPaths = new Set(writtenPaths.flatMap(listPathPrefixes));
  const pendingPaths = [...copies];
  for (const path of pendingPaths) {
    const file = join(root, path);
    // A command may have replaced a parent directory with a symlink.
    if (!isInside(resolveRealPath(join(file, "..")), root)) continue;
    if (!keptPaths.has(path)) await removeTrees([file]);
    else if (lstatPath(file)?.isDirectory())
      for (const name of await readdir(file)) pendingPaths.push(`${path}/${name}`);
  }
};

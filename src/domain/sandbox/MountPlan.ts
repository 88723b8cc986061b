// Chooses the paths that bubblewrap mounts read-only. It is a deny-list: any path that is not named stays writable.
//
// A read-only directory accepts no new file, and a mount point cannot be replaced by a rename. So the parent
// directories of claims and manifests stay writable, and their other entries are mounted one by one.
import { basename, dirname } from "node:path";
import { makePathMatcher, type PathPredicate } from "../../shared/PathMatcher.ts";
import { listAncestors } from "../../shared/Paths.ts";
import { isCacheDirectory } from "./BuildFiles.ts";

/** A read-only path, and the directories inside it that stay writable. */
export interface Mount {
  readonly path: string;
  readonly writablePaths: ReadonlyArray<string>;
}

export interface MountPlan {
  readonly mounts: ReadonlyArray<Mount>;
  /** False if a limit on the number of mounts left out a path. */
  readonly isComplete: boolean;
}

/** What Git knows of a checkout. All paths are absolute. */
export interface CheckoutLayout {
  /** The checkout, its submodules and its nested repositories. */
  readonly repositories: ReadonlyArray<string>;
  readonly manifests: ReadonlyArray<string>;
  /** Ignored directories and ignored build outputs. */
  readonly ignoredDirectories: ReadonlyArray<string>;
  readonly generatedFiles: ReadonlyArray<string>;
}

export interface FileEntry {
  readonly path: string;
  readonly isDirectory: boolean;
}

export interface MountRequest {
  /** The files and directories to protect. */
  readonly targets: ReadonlyArray<FileEntry>;
  /** Exceptions inside `targets`. They need not exist. */
  readonly writablePaths: ReadonlyArray<string>;
  readonly layout: CheckoutLayout;
  /** Omits symlinks, because a mount would apply to the link's target. */
  readonly readDirectory: (directory: string) => ReadonlyArray<FileEntry>;
}

/** bubblewrap takes time quadratic in the number of mounts: 35 ms for 100, and 2 s for 1,000. */
const MAX_MOUNT_COUNT = 200;
/** Linux limits one argument to 128 KiB, and each path occurs twice in the script. */
const MAX_PATH_BYTES = 48 * 1024;

/** Returns the directories before the files, because each protects more. */
export const findMounts = ({ targets, writablePaths, layout, readDirectory }: MountRequest): Array<Mount> => {
  const writableSet = new Set([...writablePaths, ...layout.generatedFiles, ...layout.ignoredDirectories]);
  const openDirectories = new Set(
    [...writablePaths, ...layout.manifests, ...layout.generatedFiles].flatMap((path) => listAncestors(dirname(path))),
  );
  const visitEntry = (entry: FileEntry): Array<FileEntry> =>
    entry.isDirectory && (openDirectories.has(entry.path) || layout.repositories.includes(entry.path))
      ? readDirectory(entry.path)
          .filter(({ path }) => basename(path) !== ".git" && !writableSet.has(path))
          .filter(({ path, isDirectory }) => !(isDirectory && isCacheDirectory(path)))
          .flatMap(visitEntry)
      : [entry];

  const isWritable = makePathMatcher(writablePaths);
  const entries = targets.filter(({ path }) => !isWritable(path)).flatMap(visitEntry);
  const paths = new Set(entries.toSorted((a, b) => +b.isDirectory - +a.isDirectory).map(({ path }) => path));
  // Python runs without writing its bytecode, and a project has one such directory for each package.
  const exceptions = layout.ignoredDirectories.filter((path) => basename(path) !== "__pycache__");
  const exceptionsByMount = Map.groupBy(exceptions, (path) =>
    listAncestors(dirname(path)).find((ancestor) => paths.has(ancestor)),
  );
  return Array.from(paths, (path) => ({ path, writablePaths: exceptionsByMount.get(path) ?? [] }));
};

/** Keeps the earliest of `mounts` that fit the limits. */
export const limitMounts = (mounts: ReadonlyArray<Mount>): MountPlan => {
  const uniqueMounts = new Map(mounts.map((mount) => [mount.path, mount]));
  const keptMounts: Array<Mount> = [];
  let [mountCount, byteCount] = [0, 0];
  for (const mount of uniqueMounts.values()) {
    const paths = [mount.path, ...mount.writablePaths];
    const pathBytes = Buffer.byteLength(paths.join(" "));
    if (mountCount + paths.length > MAX_MOUNT_COUNT || byteCount + pathBytes > MAX_PATH_BYTES) continue;
    mountCount += paths.length;
    byteCount += pathBytes;
    keptMounts.push(mount);
  }
  return { mounts: keptMounts, isComplete: keptMounts.length === uniqueMounts.size };
};

/** A mount hides the earlier ones below it, so ancestors come first. `-try` skips a path that has been deleted. */
export const formatMountArguments = (mounts: ReadonlyArray<Mount>): Array<string> =>
  mounts
    .flatMap(({ path, writablePaths }) => [
      { path, option: "--ro-bind-try" },
      ...writablePaths.map((writablePath) => ({ path: writablePath, option: "--bind-try" })),
    ])
    .toSorted((a, b) => a.path.length - b.path.length)
    .flatMap(({ path, option }) => [option, path, path]);

/** Tests whether `mounts` make a path read-only. */
export const makeReadOnlyPredicate = (mounts: ReadonlyArray<Mount>): PathPredicate => {
  const isMounted = makePathMatcher(mounts.map(({ path }) => path));
  const isException = makePathMatcher(mounts.flatMap(({ writablePaths }) => writablePaths));
  return (path) => isMounted(path) && !isException(path);
};

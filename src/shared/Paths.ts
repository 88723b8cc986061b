import { lstatSync, readlinkSync, realpathSync, type Stats, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";

const MAX_SYMLINK_DEPTH = 40;

/** Returns undefined if `path` is missing, inaccessible or malformed. */
export const statPath = (path: string, stat = statSync): Stats | undefined => {
  try {
    return stat(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
};

/** Like `statPath`, but does not follow a final symlink. */
export const lstatPath = (path: string): Stats | undefined => statPath(path, lstatSync);

/** Resolves the symlinks of an absolute `path`, including dangling ones. The path need not exist. */
export const resolveRealPath = (path: string, linkCount = 0): string => {
  try {
    return realpathSync.native(path);
  } catch {
    const parent = dirname(path);
    if (parent === path) return path;
    const directory = resolveRealPath(parent, linkCount);
    const candidate = join(directory, basename(path));
    try {
      const target = readlinkSync(candidate);
      // Concatenated, because `resolve` would collapse a `..` that follows a symlink.
      return linkCount < MAX_SYMLINK_DEPTH
        ? resolveRealPath(isAbsolute(target) ? target : directory + sep + target, linkCount + 1)
        : candidate;
    } catch {
      return candidate;
    }
  }
};

/** `directory` and its ancestors, nearest first. */
export const listAncestors = (directory: string): Array<string> =>
  dirname(directory) === directory ? [directory] : [directory, ...listAncestors(dirname(directory))];

/** The project that holds `path`, which is `<project>/.pi/<name>` or `<project>/.claude/<name>`. */
export const getProjectRoot = (path: string): string => dirname(dirname(path));

/** Makes a path absolute, reading `~` and `file://` as Pi's tools do. Throws for a malformed URL. */
export const expandPath = (path: string, cwd: string): string => {
  if (path.startsWith("file://")) return resolve(fileURLToPath(path));
  return /^~($|[/\\])/.test(path) ? join(homedir(), path.slice(1)) : resolve(cwd, path);
};

/** Replaces the platform's separator with `/`, which Git and glob patterns expect. */
export const toPosixPath = (path: string): string => path.replaceAll(sep, "/");

/** The usual file systems of macOS and Windows ignore letter case, and that of macOS the Unicode form too. */
export const normalizeForComparison = (path: string): string =>
  process.platform === "darwin" || process.platform === "win32" ? path.normalize("NFC").toLowerCase() : path;

/** Whether `path` is `directory` or lies under it. Both are real paths. */
export const isInside = (path: string, directory: string): boolean => {
  const [inner, outer] = [normalizeForComparison(path), normalizeForComparison(directory)];
  return inner === outer || inner.startsWith(outer.endsWith(sep) ? outer : outer + sep);
};

// Determines which paths a guarded subagent may not read.
import { readlinkSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative, sep } from "node:path";
import { findCheckoutRoot, getGitDirectory, isCheckoutRoot } from "../../../platform/GitRepository.ts";
import { isInside, lstatPath, resolveRealPath } from "../../../shared/Paths.ts";
import type { GuardPrograms } from "./GuardPrograms.ts";

/** The subset of absolute `paths` that Git ignores, that are in `.git`, or that resolve through or to such a path. */
export type FindRestrictedPaths = (paths: ReadonlyArray<string>) => Promise<ReadonlySet<string>>;

const memoize = <A extends string | object>(compute: (path: string) => A): ((path: string) => A) => {
  const cache = new Map<string, A>();
  return (path) => {
    const value = cache.get(path) ?? compute(path);
    cache.set(path, value);
    return value;
  };
};

/** Adds to `links` the real location of each symlink that is followed to resolve `path`. */
const collectSymlinks = (path: string, getRealPath: (path: string) => string, links: Set<string>): Set<string> => {
  const parent = dirname(path);
  if (parent === path) return links;
  const realParent = getRealPath(parent);
  if (realParent !== parent) collectSymlinks(parent, getRealPath, links);
  const link = join(realParent, basename(path));
  if (links.has(link) || !lstatPath(link)?.isSymbolicLink()) return links;
  const target = readlinkSync(link);
  return collectSymlinks(isAbsolute(target) ? target : realParent + sep + target, getRealPath, links.add(link));
};

/** The real path of `path`, and every symlink that is followed to resolve it. */
const listPathLocations = (path: string, getRealPath: (path: string) => string): Array<string> =>
  getRealPath(path) === path ? [path] : [...collectSymlinks(path, getRealPath, new Set()), getRealPath(path)];

const makeCheckoutFilter = ({ findIgnoredPaths }: GuardPrograms, root: string): FindRestrictedPaths => {
  const gitDirectory = getGitDirectory(root);
  // A linked worktree or a submodule keeps its Git directory in another checkout of the same project.
  const [mainRoot = root] = gitDirectory.includes(`${sep}.git${sep}`) ? gitDirectory.split(`${sep}.git${sep}`) : [];
  const getRealPath = memoize(resolveRealPath);

  /** The checkouts whose ignore rules apply in `directory`: the project's own, then those nested in it. */
  const listEnclosingCheckouts: (directory: string) => ReadonlyArray<string> = memoize((directory) => {
    if (directory === root || directory === mainRoot) return [directory];
    const outerCheckouts = dirname(directory) === directory ? [] : listEnclosingCheckouts(dirname(directory));
    // A real path contains a symlink only in a loop. No file exists below it, and `check-ignore` rejects such a path.
    if (outerCheckouts.length === 0 || lstatPath(directory)?.isSymbolicLink()) return [];
    return isCheckoutRoot(directory) ? [...outerCheckouts, directory] : outerCheckouts;
  });

  const isGitData = (path: string): boolean => {
    if (isInside(path, gitDirectory)) return true;
    const [outermostCheckout] = listEnclosingCheckouts(dirname(path));
    return outermostCheckout !== undefined && /(^|[/\\])\.git($|[/\\])/i.test(relative(outermostCheckout, path));
  };

  const listLocations = memoize((path) => listPathLocations(path, getRealPath));

  return async (paths) => {
    const locations = [...new Set(paths.flatMap(listLocations))];
    const restricted = new Set(locations.filter(isGitData));
    const queries = locations
      .filter((location) => location !== root && !restricted.has(location))
      .flatMap((location) => listEnclosingCheckouts(dirname(location)).map((checkout) => ({ checkout, location })));
    for (const [checkout, group] of Map.groupBy(queries, (query) => query.checkout)) {
      const queriedPaths = group.map(({ location }) => location);
      const query = findIgnoredPaths(checkout, queriedPaths);
      // If Git cannot read a nested repository, only the paths in that repository are restricted.
      for (const path of await (checkout === root ? query : query.catch(() => queriedPaths))) restricted.add(path);
    }
    return new Set(paths.filter((path) => listLocations(path).some((location) => restricted.has(location))));
  };
};

/** Restricts what the checkouts below `base`, which is in no checkout itself, restrict. */
const makeDescendantFilter = (programs: GuardPrograms, base: string): FindRestrictedPaths => {
  const getRealPath = memoize(resolveRealPath);
  const getFilter = memoize((root) => makeCheckoutFilter(programs, root));
  /** At most one: its filter covers the checkouts nested in it. */
  const listOutermostCheckouts: (directory: string) => ReadonlyArray<string> = memoize((directory) => {
    if (directory === base || !isInside(directory, base)) return [];
    const outerCheckouts = listOutermostCheckouts(dirname(directory));
    return outerCheckouts.length === 0 && isCheckoutRoot(directory) ? [directory] : outerCheckouts;
  });
  return async (paths) => {
    const queries = paths.flatMap((path) =>
      listPathLocations(path, getRealPath)
        .flatMap((location) => listOutermostCheckouts(dirname(location)))
        .map((root) => ({ root, path })),
    );
    const restricted = new Set<string>();
    for (const [root, group] of Map.groupBy(queries, (query) => query.root)) {
      const queriedPaths = group.map(({ path }) => path);
      // If Git cannot read a repository, only the paths in that repository are restricted.
      for (const path of await getFilter(root)(queriedPaths).catch(() => queriedPaths)) restricted.add(path);
    }
    return restricted;
  };
};

/**
 * Restricts what any checkout that contains one of `directories`, or lies below one, restricts.
 * The filter caches file system lookups, so it is valid for one tool call only.
 */
export const makeRestrictionFilter = (
  programs: GuardPrograms,
  directories: ReadonlyArray<string>,
): FindRestrictedPaths => {
  const realDirectories = directories.map((directory) => resolveRealPath(directory));
  const bases = new Set(realDirectories.map((directory) => findCheckoutRoot(directory) ?? directory));
  const filters = Array.from(bases, (base) =>
    isCheckoutRoot(base) ? makeCheckoutFilter(programs, base) : makeDescendantFilter(programs, base),
  );
  return async (paths) => {
    const results = await Promise.all(filters.map((findRestrictedPaths) => findRestrictedPaths(paths)));
    return results.reduce((union, result) => union.union(result));
  };
};

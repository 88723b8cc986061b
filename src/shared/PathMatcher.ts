import { dirname } from "node:path";
import { normalizeForComparison } from "./Paths.ts";

export type PathPredicate = (path: string) => boolean;

/** Tests whether a path is one of `roots` or lies under one. A test is linear in the path's depth, not in `roots`. */
export const makePathMatcher = (roots: Iterable<string>): PathPredicate => {
  const normalizedRoots = new Set(Array.from(roots, normalizeForComparison));
  const matchesAncestor = (path: string): boolean => {
    const parent = dirname(path);
    return normalizedRoots.has(path) || (parent !== path && matchesAncestor(parent));
  };
  return (path) => normalizedRoots.size > 0 && matchesAncestor(normalizeForComparison(path));
};

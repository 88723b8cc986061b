import type { Writer } from "../../services/Changes.ts";
import type { Claim } from "../../src/domain/Claim.ts";
import { makePathMatcher, type PathPredicate } from "../../src/shared/PathMatcher.ts";
import { resolveRealPath } from "../../src/shared/Paths.ts";

/** Tests whether an absolute path is in the writer's scope. Undefined if every path is. */
export const makeScopePredicate = (writer: Writer, otherClaims: ReadonlyArray<Claim>): PathPredicate | undefined => {
  if (writer.isReadOnly) return () => false;
  if (writer.worktree) return makePathMatcher([resolveRealPath(writer.worktree.path)]);
  if (writer.claim) return makePathMatcher(writer.claim.access === "write" ? writer.claim.paths : []);
  if (otherClaims.length === 0) return undefined;
  const isClaimed = makePathMatcher(otherClaims.flatMap(({ paths }) => paths));
  return (path) => !isClaimed(path);
};

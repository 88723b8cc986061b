import { expect, test } from "vitest";
import { separateUnclaimedChanges } from "../../layers/batches/TaskClaims.ts";
import type { Batch } from "../../src/domain/Batch.ts";
import { makePathMatcher } from "../../src/shared/PathMatcher.ts";

test("matches a root and its descendants, but not a name that only starts with it", () => {
  const paths = ["/p/src", "/p/src/a/b", "/p/src2", "/p", "/"];
  expect(paths.filter(makePathMatcher(["/p/src", "/q"]))).toEqual(["/p/src", "/p/src/a/b"]);
  expect(paths.filter(makePathMatcher([]))).toEqual([]);
});

test("classifies 10,000 changed files against three claims of 256 paths, reading each claim once", () => {
  let readCount = 0;
  const claims = ["a", "b", "c"].map((holder) => ({
    holder,
    access: "write" as const,
    get paths() {
      readCount++;
      return Array.from({ length: 256 }, (_, index) => `/p/${holder}${index}`);
    },
  }));
  const unclaimedPaths = Array.from({ length: 10_000 }, (_, index) => `other/${index}`).sort();
  const receipt = { changed: [], unattributed: ["b255/x", ...unclaimedPaths], failedCommands: [] };
  const batch = { tasks: claims.map(() => ({ result: { receipt } })) } as unknown as Batch;
  const { tasks, unclaimedChanges } = separateUnclaimedChanges(batch, claims, "/p");
  expect([unclaimedChanges, readCount]).toEqual([unclaimedPaths, 3]);
  expect(tasks.map(({ result }) => result?.receipt?.unattributed)).toEqual([["b255/x"], ["b255/x"], ["b255/x"]]);
});

import { expect, it } from "@effect/vitest";
import * as Arbitrary from "effect/Arbitrary";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Result from "effect/Result";
import * as Scope from "effect/Scope";
import { PathClaims } from "../../services/PathClaims.ts";
import type { Claim } from "../../src/domain/Claim.ts";
import { useChanges } from "../support/changes.ts";
import { assertProperty, makeElementArbitrary, makeIntegerArbitrary } from "../support/property.ts";

// The oracle does not compare prefixes: a claim is the set of files that it covers in a small, complete tree.
const NAMES = ["a", "ab", "a.b"];
const FILES = NAMES.flatMap((x) => NAMES.flatMap((y) => NAMES.map((z) => [x, y, z])));
const joinSegments = (segments: string[]) => ["/project", ...segments].join("/");
const listCoveredFiles = (paths: string[][]) =>
  FILES.filter((file) => paths.some((segments) => segments.every((segment, index) => file[index] === segment))).map(
    joinSegments,
  );

const pathArbitrary = Arbitrary.all([
  makeElementArbitrary(FILES),
  makeElementArbitrary([0, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3]),
]).pipe(Arbitrary.map(([segments, depth]) => segments.slice(0, depth)));
const claimArbitrary = Arbitrary.all({
  access: makeElementArbitrary(["read", "write"]),
  paths: Arbitrary.array(pathArbitrary, { minLength: 1, maxLength: 2 }),
});
const stepArbitrary = Arbitrary.all({
  action: makeElementArbitrary(["acquire", "release"]),
  claims: Arbitrary.array(claimArbitrary, { minLength: 1, maxLength: 3 }),
  releaseIndex: makeIntegerArbitrary(0, 20),
});

interface HeldClaim {
  claim: Claim;
  files: string[];
  scope: Scope.Closeable;
}

const hasConflict = (a: HeldClaim, b: HeldClaim) =>
  a !== b && [a, b].some(({ claim }) => claim.access === "write") && a.files.some((file) => b.files.includes(file));

it.effect("claims are granted atomically, exactly when no file would have a writer and another holder", () =>
  Effect.gen(function* () {
    const pathClaims = Context.get((yield* useChanges()).services, PathClaims);
    const outcomeCounts = { Success: 0, Failure: 0 };
    yield* assertProperty(
      Arbitrary.array(stepArbitrary, { minLength: 5, maxLength: 20 }),
      Effect.fnUntraced(function* (steps) {
        const heldClaims: HeldClaim[] = [];
        for (const [stepIndex, { action, claims, releaseIndex }] of steps.entries()) {
          if (action === "release") {
            for (const { scope } of heldClaims.splice(releaseIndex % heldClaims.length, 1))
              yield* Scope.close(scope, Exit.void);
          } else {
            const requested = claims.map(({ access, paths }, index) => ({
              claim: { holder: `<${stepIndex}.${index}>`, access, paths: paths.map(joinSegments) },
              files: listCoveredFiles(paths),
              scope: Scope.makeUnsafe(),
            }));
            const allClaims = [...heldClaims, ...requested];
            const result = yield* Effect.result(
              pathClaims.acquireClaims(requested.map(({ claim, scope }) => [claim, scope])),
            );
            expect(Result.isFailure(result)).toBe(requested.some((a) => allClaims.some((b) => hasConflict(a, b))));
            outcomeCounts[result._tag]++;
            if (Result.isSuccess(result)) heldClaims.push(...requested);
            else {
              const namedClaims = allClaims.filter(({ claim }) => result.failure.message.includes(claim.holder));
              expect(namedClaims.length === 2 && hasConflict(namedClaims[0]!, namedClaims[1]!)).toBe(true);
            }
          }
          expect(yield* pathClaims.listClaims).toEqual(heldClaims.map(({ claim }) => claim));
        }
        for (const file of FILES.map(joinSegments)) {
          const owner = heldClaims.find(({ claim, files }) => claim.access === "write" && files.includes(file));
          expect(yield* Effect.isFailure(pathClaims.checkWrite(file))).toBe(owner !== undefined);
          expect(yield* Effect.isSuccess(pathClaims.checkWrite(file, owner?.claim))).toBe(true);
        }
        for (const { scope } of heldClaims) yield* Scope.close(scope, Exit.void);
      }),
      { seed: 5, runs: 80, size: 20 },
    );
    expect(Math.min(outcomeCounts.Success, outcomeCounts.Failure)).toBeGreaterThan(100);
  }),
);

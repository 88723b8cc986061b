import { join } from "node:path";
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import type { FileSystem } from "effect/FileSystem";
import * as Layer from "effect/Layer";
import * as Schedule from "effect/Schedule";
import * as Scope from "effect/Scope";
import * as Semaphore from "effect/Semaphore";
import { PathClaims } from "../services/PathClaims.ts";
import { RuntimePaths } from "../services/RuntimePaths.ts";
import type { Claim } from "../src/domain/Claim.ts";
import { Refused } from "../src/domain/Errors.ts";
import { makePathMatcher } from "../src/shared/PathMatcher.ts";
import { isInside } from "../src/shared/Paths.ts";
import { makeClaimFiles } from "./pathClaims/ClaimFiles.ts";

/** Two processes that publish overlapping claims at once both withdraw them, and retry after a random delay. */
const CONTENTION_RETRY = { schedule: Schedule.jittered(Schedule.exponential("10 millis", 1.5)), times: 12 };

const findConflict = (claim: Claim, other: Claim): Refused | undefined => {
  if (claim.access === "read" && other.access === "read") return undefined;
  const innerPath = claim.paths.find(makePathMatcher(other.paths)) ?? other.paths.find(makePathMatcher(claim.paths));
  if (innerPath === undefined) return undefined;
  const formatClaim = ({ holder, paths }: Claim): string =>
    `${holder} (${paths.find((path) => isInside(innerPath, path))})`;
  return new Refused({
    problem: `The paths of ${formatClaim(claim)} and ${formatClaim(other)} overlap.`,
    fix: "Give them separate paths, make them one task, or run one after the other has ended.",
  });
};

const findFirstConflict = (claim: Claim, others: ReadonlyArray<Claim>): Refused | undefined =>
  others
    .values()
    .map((other) => findConflict(claim, other))
    .find(Boolean);

const make = Effect.gen(function* () {
  const { agentDir } = yield* RuntimePaths;
  const directory = join(agentDir, "ming-claims");
  const files = yield* makeClaimFiles(directory);
  const lock = yield* Semaphore.make(1);
  const heldClaims = new Set<Claim>();

  const writeClaims = (claims: ReadonlyArray<Claim>, state: { isGranted: boolean }): Effect.Effect<void, Refused> =>
    Effect.mapError(
      Effect.forEach(claims, (claim) => files.writeClaim(claim, state), { discard: true }),
      ({ message }) =>
        new Refused({
          problem: `The claims could not be saved in ${directory}: ${message}`,
          fix: "Make that directory writable, or free disk space.",
        }),
    );

  /** Each process writes its claims before it reads the others', so at least one of two sees the conflict. */
  const publishClaims = Effect.fnUntraced(
    function* (claims: ReadonlyArray<Claim>) {
      yield* Effect.mapError(writeClaims(claims, { isGranted: false }), (error) => ({ error, isFinal: true }));
      const records = yield* files.listForeignClaims;
      for (const { claim: other, isGranted } of records.toSorted((a, b) => +b.isGranted - +a.isGranted)) {
        const error = claims.map((claim) => findConflict(claim, other)).find(Boolean);
        if (error) return yield* Effect.fail({ error, isFinal: isGranted });
      }
      yield* Effect.mapError(writeClaims(claims, { isGranted: true }), (error) => ({ error, isFinal: true }));
    },
    (publish, claims) => Effect.onError(publish, () => Effect.forEach(claims, files.removeClaim, { discard: true })),
    Effect.retry({ ...CONTENTION_RETRY, until: ({ isFinal }) => isFinal }),
    Effect.mapError(({ error }) => error),
    Effect.provideService(Clock.Clock, Clock.Clock.defaultValue()),
  );

  const releaseClaim = (claim: Claim): Effect.Effect<void> =>
    Effect.suspend(() => (heldClaims.delete(claim) ? files.removeClaim(claim) : Effect.void));

  const acquireClaims = Effect.fnUntraced(
    function* (requests: ReadonlyArray<readonly [Claim, Scope.Scope]>) {
      if (requests.length === 0) return;
      const claims = requests.map(([claim]) => claim);
      for (const [index, claim] of claims.entries()) {
        const conflict = findFirstConflict(claim, [...heldClaims, ...claims.slice(0, index)]);
        if (conflict) return yield* conflict;
      }
      yield* publishClaims(claims);
      for (const claim of claims) heldClaims.add(claim);
      for (const [claim, scope] of requests) yield* Scope.addFinalizer(scope, releaseClaim(claim));
    },
    (acquire) => lock.withPermit(Effect.uninterruptible(acquire)),
  );

  const listForeignClaims = Effect.map(files.listForeignClaims, (records) =>
    records.flatMap(({ claim, isGranted }) => (isGranted ? claim : [])),
  );
  const listClaims = Effect.map(listForeignClaims, (foreignClaims) => [...heldClaims, ...foreignClaims]);

  const checkWrite = Effect.fnUntraced(function* (path: string, ownClaim?: Claim) {
    const conflict = (yield* listClaims).find(
      (claim) => claim !== ownClaim && claim.access === "write" && claim.paths.some((root) => isInside(path, root)),
    );
    if (conflict === undefined) return;
    return yield* new Refused({
      problem: `${path} is claimed by ${conflict.holder}.`,
      fix: "Leave it until that has ended, or cancel it.",
    });
  });

  return PathClaims.of({ acquireClaims, checkWrite, listClaims, listForeignClaims });
});

export const layer: Layer.Layer<PathClaims, never, FileSystem | RuntimePaths> = Layer.effect(PathClaims, make);

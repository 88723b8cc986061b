import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type { Claim } from "../src/domain/Claim.ts";
import type { Refused } from "../src/domain/Errors.ts";

/** The path claims of every process that shares the agent directory. Those of a dead process do not count. */
export class PathClaims extends Context.Service<
  PathClaims,
  {
    /** Takes every claim or none. Each is held until its own scope closes. A refusal names both holders. */
    readonly acquireClaims: (claims: ReadonlyArray<readonly [Claim, Scope.Scope]>) => Effect.Effect<void, Refused>;
    /** Refuses a write to a real path inside a write claim other than `ownClaim`. */
    readonly checkWrite: (path: string, ownClaim?: Claim) => Effect.Effect<void, Refused>;
    readonly listClaims: Effect.Effect<ReadonlyArray<Claim>>;
    /** The subset of `listClaims` that other processes hold. */
    readonly listForeignClaims: Effect.Effect<ReadonlyArray<Claim>>;
  }
>()("ming/PathClaims") {}

import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type { CallError } from "../src/domain/Errors.ts";
import type { Parent } from "../src/domain/Parent.ts";
import type { ExecutionProfile } from "../src/domain/policy/ExecutionProfile.ts";
import type { SpawnRequest } from "../src/domain/SpawnRequest.ts";
import type { Settings } from "../src/domain/config/Settings.ts";
import type { Catalog } from "./Roles.ts";
import type { TrustDecision } from "./Trust.ts";

/** The inputs of the policy decisions for one call. */
export interface PolicyContext {
  readonly parent: Parent;
  readonly verdict: TrustDecision;
  readonly settings: Settings;
  readonly catalog: Catalog;
}

/** Decides what a subagent may do, for every tool and command. */
export class Capabilities extends Context.Service<
  Capabilities,
  {
    /** With `ask`, the user may be asked to trust the project. */
    readonly rules: (ask: boolean) => Effect.Effect<PolicyContext, CallError>;
    /** Refuses a subagent that would exceed its parent. */
    readonly resolve: (
      context: PolicyContext,
      request: Omit<SpawnRequest, "prompt">,
    ) => Effect.Effect<ExecutionProfile, CallError>;
    /** Refuses a follow-up that would exceed the parent as it is now. */
    readonly permit: (profile: ExecutionProfile) => Effect.Effect<void, CallError>;
  }
>()("ming/Capabilities") {}

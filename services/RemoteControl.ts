import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type { Target } from "../src/domain/ControlProtocol.ts";
import type { CallError } from "../src/domain/Errors.ts";

/** Acts on the subagents and batches of any process of this user, through that process's control channel. */
export class RemoteControl extends Context.Service<
  RemoteControl,
  {
    /** Cancels as the user, and waits until `target` has settled. Returns false if it had already ended. */
    readonly cancelTarget: (target: Target) => Effect.Effect<boolean, CallError>;
    /** Returns false if the subagent has no running or queued turn. */
    readonly steerSubagent: (subagentId: string, text: string) => Effect.Effect<boolean, CallError>;
    /** Waits until `target` has settled, or its process has exited. */
    readonly awaitTarget: (target: Target) => Effect.Effect<void, CallError>;
  }
>()("ming/RemoteControl") {}

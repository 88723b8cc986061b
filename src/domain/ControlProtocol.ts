// The RPC protocol with which `ming` controls the subagents of another process.
import * as Rpc from "effect/rpc/Rpc";
import * as RpcGroup from "effect/rpc/RpcGroup";
import * as Schema from "effect/Schema";
import { BadFile, Refused, WorkerFailed } from "./Errors.ts";

/** A subagent or a batch. */
export const Target = Schema.Struct({ kind: Schema.Literals(["subagent", "batch"]), id: Schema.String });
export type Target = typeof Target.Type;

const CallError = Schema.Union([Refused, BadFile, WorkerFailed]);

export class ControlRpcs extends RpcGroup.make(
  /** Precedes every other request, so that a suspended process gets none that it would run much later. */
  Rpc.make("Ping"),
  /** Returns when the target has settled, with whether it had work to cancel. */
  Rpc.make("Cancel", { payload: Target, success: Schema.Boolean, error: CallError }),
  /** Returns when the target has settled, queued follow-ups included. */
  Rpc.make("Wait", { payload: Target, error: CallError }),
  /** Returns whether there was a turn to steer. */
  Rpc.make("Steer", {
    payload: { subagentId: Schema.String, text: Schema.String },
    success: Schema.Boolean,
    error: CallError,
  }),
) {}

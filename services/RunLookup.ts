import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type { BadFile, Refused } from "../src/domain/Errors.ts";
import type { LiveRun } from "../src/domain/Run.ts";

/** Reads a run from the `Board` if this process started it, and otherwise from the `RunStore`. */
export class RunLookup extends Context.Service<
  RunLookup,
  {
    /** Finds a run of any conversation. The refusal of an unknown `subagentId` suggests the closest known one. */
    readonly findRun: (subagentId: string) => Effect.Effect<LiveRun, BadFile | Refused>;
    /** Finds a run of this conversation. Refuses a malformed, unknown or expired `subagentId`, and any other run. */
    readonly findConversationRun: (subagentId: string) => Effect.Effect<LiveRun, BadFile | Refused>;
    /** The runs of every conversation, newest first. */
    readonly listRuns: Effect.Effect<ReadonlyArray<LiveRun>>;
    /** The runs of this conversation, newest first. */
    readonly listConversationRuns: Effect.Effect<ReadonlyArray<LiveRun>>;
  }
>()("ming/RunLookup") {}

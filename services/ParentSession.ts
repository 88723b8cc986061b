import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type * as Stream from "effect/Stream";
import type { CallError, Refused } from "../src/domain/Errors.ts";
import type { Parent, ParentResources } from "../src/domain/Parent.ts";
import type { Run } from "../src/domain/Run.ts";
import type { ParentBranch, RelayEvent, RelayRequest, UsageRecord } from "../src/domain/WorkerProtocol.ts";

/** The session that delegates: the user's Pi session or, outside Pi, a headless one in a worker. */
export class ParentSession extends Context.Service<
  ParentSession,
  {
    readonly getParent: Effect.Effect<Parent, CallError>;
    readonly getResources: Effect.Effect<ParentResources, CallError>;
    readonly getBranch: Effect.Effect<ParentBranch, Refused>;
    /** Whether `run` belongs to this Pi session, or to one that it was forked from. */
    readonly ownsRun: (run: Pick<Run, "sessionId">) => boolean;
    /** The cost of the subagents that the conversation ran before this process opened it, in US dollars. */
    readonly earlierCostUsd?: number | undefined;
    /** Adds `usage` to the parent's totals. */
    readonly recordUsage: (subagentId: string, usage: UsageRecord) => Effect.Effect<void>;
    /** Called once when a turn starts to run, and once when it settles. */
    readonly announceTurn: (run: Run) => Effect.Effect<void>;
    /** Makes a model request with the parent's providers and logins. A failure is the stream's last event. */
    readonly relayModelRequest: (request: RelayRequest) => Stream.Stream<RelayEvent>;
  }
>()("ming/ParentSession") {}

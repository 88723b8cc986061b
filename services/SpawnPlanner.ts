import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type { CallError } from "../src/domain/Errors.ts";
import type { ExecutionProfile } from "../src/domain/policy/ExecutionProfile.ts";
import type { HistorySource } from "../src/domain/WorkerProtocol.ts";
import type { SpawnRequest } from "../src/domain/SpawnRequest.ts";
import type { StoredRequest } from "../src/domain/StoredRequest.ts";
import type { OutputContract } from "../src/domain/roles/Role.ts";
import type { Run, Worktree } from "../src/domain/Run.ts";

/** A released subagent, and the turn that it is planned again for. */
export interface Continuation extends Omit<StoredRequest, "request"> {
  readonly run: Run;
  readonly turnNumber: number;
  /** The follow-up's text. Undefined for a retry. */
  readonly message: string | undefined;
  /** Whether its transcript has its first prompt. */
  readonly hasStarted: boolean;
}

/** A request that passed every check. Planning starts no subagent and creates no run. */
export interface SpawnPlan {
  readonly subagentId: string;
  /** The id of its Pi session, the same each time that is opened. */
  readonly piSessionId: string;
  readonly description: string;
  readonly request: SpawnRequest;
  readonly continuation?: Continuation | undefined;
  readonly profile: ExecutionProfile;
  readonly cwd: string;
  readonly history: HistorySource;
  readonly worktree?: Worktree | undefined;
  readonly worktreeSetupHook?: string | undefined;
  readonly outputs: ReadonlyArray<OutputContract & { readonly path: string }>;
  readonly research?:
    { readonly findingsPath: string; readonly isDefaultPath: boolean; readonly capMs: number } | undefined;
  readonly sessionId?: string | undefined;
  /** Whether Pi may act on the project's own settings in `cwd`. */
  readonly trusted: boolean;
  readonly slots: number;
  readonly notes: ReadonlyArray<string>;
}

export class SpawnPlanner extends Context.Service<
  SpawnPlanner,
  {
    /** With `continuation`, the plan has that subagent's id, transcript and directory, and today's role and checks. */
    readonly planSpawn: (request: SpawnRequest, continuation?: Continuation) => Effect.Effect<SpawnPlan, CallError>;
  }
>()("ming/SpawnPlanner") {}

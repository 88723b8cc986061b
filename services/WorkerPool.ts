import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type * as Stream from "effect/Stream";
import type { Limit } from "../src/domain/config/Limits.ts";
import type { Refused, WorkerFailed } from "../src/domain/Errors.ts";
import type { ModelInfo, ParentResources } from "../src/domain/Parent.ts";
import type { IsolationLevel } from "../src/domain/policy/ExecutionProfile.ts";
import type { Admission, AdmissionRequest } from "../src/domain/providers/Admission.ts";
import type * as Protocol from "../src/domain/WorkerProtocol.ts";

/** Answers the requests that one session makes of its parent. */
export interface SessionHandlers {
  readonly ask: (dialog: Protocol.Dialog) => Effect.Effect<Protocol.Answer>;
  readonly tell: (message: string, level: Protocol.Level) => Effect.Effect<void>;
  readonly listClaimedPaths: Effect.Effect<ReadonlyArray<string>>;
  readonly prepareCall: Effect.Effect<void>;
  readonly beginCall: (callId: string, access: Protocol.Access) => Effect.Effect<void, Refused>;
  /** Returns a note for the call's result, if there is one. */
  readonly endCall: (callId: string, outcome: Protocol.CallOutcome) => Effect.Effect<string | undefined>;
  /** Absent for a session outside a worktree. */
  readonly awaitWorktree?: Effect.Effect<ReadonlyArray<string>, Refused>;
  readonly admitRequest: (request: AdmissionRequest) => Effect.Effect<Admission>;
  readonly relayModelRequest: (request: Protocol.RelayRequest) => Stream.Stream<Protocol.RelayEvent>;
}

export interface WorkerSession {
  /**
   * Runs one turn. Interruption aborts the turn and keeps delivering events until it has ended. After
   * `ABORT_TIMEOUT_MS` its commands are killed instead.
   */
  readonly runTurn: (
    text: string,
    onEvent: (event: Protocol.TurnEvent) => Effect.Effect<void>,
    resumption?: Protocol.Resumption,
  ) => Effect.Effect<void, WorkerFailed>;
  /** Waits for the first turn to start. False if no turn is running. */
  readonly steer: (text: string) => Effect.Effect<boolean>;
  /** The steering messages that the latest turn accepted, oldest first. */
  readonly listSteeringMessages: () => ReadonlyArray<string>;
  readonly wrapUp: (limit: Limit) => Effect.Effect<void>;
  /** Token deltas cross from the worker only while this stream runs. It waits for the first turn to start. */
  readonly watch: Stream.Stream<Protocol.PartialMessage>;
  /** Completes when the session's worker has exited. */
  readonly awaitWorkerExit: Effect.Effect<void>;
}

export interface HeadlessParentSession {
  readonly parent: Protocol.HeadlessParent;
  readonly resources: ParentResources;
  readonly relayModelRequest: SessionHandlers["relayModelRequest"];
}

export interface SpareOptions {
  /** With a model, a spare preloads its API client and the extensions, and runs a scripted turn. */
  readonly model?: ModelInfo | undefined;
  /** How many spares are reserved for finished calls that need a dedicated worker. If any, idle shared workers retire. */
  readonly reservedCount?: number | undefined;
}

/** Assigns sessions to workers. A worker exits after `IDLE_TIMEOUT_MS` unused; one that dies or hangs is replaced. */
export class WorkerPool extends Context.Service<
  WorkerPool,
  {
    /** Finds what the parent has loaded. Third-party extensions never run in the shared worker. */
    readonly discoverExtensions: (options: Protocol.DiscoveryOptions) => Effect.Effect<ParentResources, WorkerFailed>;
    /** Opens the session that `pi` would start, for a front end outside Pi. */
    readonly openHeadlessParent: (
      options: Protocol.DiscoveryOptions,
    ) => Effect.Effect<HeadlessParentSession, WorkerFailed, Scope.Scope>;
    /** Starts a spare worker for the next session, unless one is waiting or none could be needed. */
    readonly startSpareWorker: (resources: ParentResources, options?: SpareOptions) => Effect.Effect<void>;
    /** Later sessions get new workers, which load extensions again. Each current one exits with its last session. */
    readonly retireWorkers: Effect.Effect<void>;
    /** Closing the scope closes the session, and kills the commands that it left running. */
    readonly openSession: (options: {
      readonly spec: Protocol.SessionSpec;
      readonly isolationLevel: IsolationLevel;
      readonly handlers: SessionHandlers;
    }) => Effect.Effect<WorkerSession, WorkerFailed, Scope.Scope>;
  }
>()("ming/WorkerPool") {}

import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type * as Rpc from "effect/rpc/Rpc";
import type * as RpcClient from "effect/rpc/RpcClient";
import type { RpcClientError } from "effect/rpc/RpcClientError";
import type * as RpcGroup from "effect/rpc/RpcGroup";
import type * as Scope from "effect/Scope";
import type { WorkerFailed } from "../src/domain/Errors.ts";
import type { ParentRpcs, WorkerRpcs } from "../src/domain/WorkerProtocol.ts";

export type WorkerClient = RpcClient.FromGroup<typeof WorkerRpcs, RpcClientError>;
export type ParentHandlers = Context.Context<Rpc.ToHandler<RpcGroup.Rpcs<typeof ParentRpcs>>>;

export interface WorkerProcess {
  /** Calls wait until the worker has booted. Once it has exited they fail, with the cause as `reason.message`. */
  readonly client: WorkerClient;
  /** Completes with the cause once the process has exited and its descendants have been killed. */
  readonly awaitExit: Effect.Effect<WorkerFailed>;
  /** Kills the process and its descendants, and waits for `awaitExit`. */
  readonly kill: Effect.Effect<void>;
  /** Kills the commands that one of its Pi sessions started. */
  readonly killCommands: (piSessionId: string) => Effect.Effect<void>;
}

/** Starts worker processes. */
export class WorkerSpawner extends Context.Service<
  WorkerSpawner,
  {
    /** Returns without waiting for the boot. Closing the scope ends the worker and its descendants, and waits for that. */
    readonly spawnWorker: (handlers: ParentHandlers) => Effect.Effect<WorkerProcess, WorkerFailed, Scope.Scope>;
  }
>()("ming/WorkerSpawner") {}

import type { Api, Model } from "@earendil-works/pi-ai";
import type { ModelRuntime } from "@earendil-works/pi-coding-agent";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import type * as RpcClient from "effect/rpc/RpcClient";
import type { RpcClientError } from "effect/rpc/RpcClientError";
import type * as RpcGroup from "effect/rpc/RpcGroup";
import { getErrorMessage, WorkerFailed } from "../domain/Errors.ts";
import type { ParentRpcs } from "../domain/WorkerProtocol.ts";
import type { Pi, PiAi } from "../platform/PiModules.ts";

export type ParentClient = RpcClient.RpcClient<RpcGroup.Rpcs<typeof ParentRpcs>, RpcClientError>;

/** What all sessions of one worker share. */
export class WorkerContext extends Context.Service<
  WorkerContext,
  {
    readonly Pi: Pi;
    readonly PiAi: PiAi;
    readonly agentDir: string;
    readonly parent: ParentClient;
    readonly modelRuntime: ModelRuntime;
    /** Returns the worker's version of one of the parent's models. */
    readonly resolveModel: (model: Model<Api>) => Effect.Effect<Model<Api>, WorkerFailed>;
    /** Prepares the process to run third-party extensions for a session in `cwd`. */
    readonly prepareProcess: (cwd: string) => void;
    /** Leaves the directory of `prepareProcess`. Windows cannot remove a process's working directory. */
    readonly releaseDirectory: Effect.Effect<void>;
    /** Kills the processes that one session's commands left running. */
    readonly killCommands: (piSessionId: string) => Effect.Effect<void>;
  }
>()("ming/WorkerContext") {}

export const toWorkerFailed = (cause: unknown): WorkerFailed => new WorkerFailed({ problem: getErrorMessage(cause) });

/** Runs an asynchronous call to Pi's SDK. */
export const callPi = <A>(evaluate: () => Promise<A>): Effect.Effect<A, WorkerFailed> =>
  Effect.tryPromise({ try: evaluate, catch: toWorkerFailed });

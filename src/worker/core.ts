// The worker's program. It connects to the parent, serves its requests, and kills its descendants when it exits.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Fiber from "effect/Fiber";
import * as Layer from "effect/Layer";
import * as Schema from "effect/Schema";
import * as Scope from "effect/Scope";
import { ABORT_TIMEOUT_MS } from "../domain/config/Limits.ts";
import { ParentRpcs, WorkerRpcs } from "../domain/WorkerProtocol.ts";
import * as FileLogger from "../platform/FileLogger.ts";
import { setSubagentGitEnvironment } from "../platform/GitProcess.ts";
import * as IpcProtocol from "../platform/IpcProtocol.ts";
import { findModelRuntime } from "../platform/PiInternals.ts";
import { IDLE_MODEL, OFFLINE_VARIABLES, RESTORE_ENV, WORKER_MARK } from "../shared/WorkerLaunch.ts";
import { makeProcessSupervisor } from "./ProcessSupervisor.ts";
import * as RpcHandlers from "./RpcHandlers.ts";

const decodeEnvironment = Schema.decodeSync(Schema.fromJsonString(Schema.Record(Schema.String, Schema.String)));

/** Undoes `--offline`, so that Pi may download `rg` and `fd` for a subagent whenever it may for the parent. */
const restoreEnvironment = (): void => {
  const values = decodeEnvironment(process.env[RESTORE_ENV] ?? "{}");
  for (const name of [...OFFLINE_VARIABLES, RESTORE_ENV]) Reflect.deleteProperty(process.env, name);
  Object.assign(process.env, values);
};

const awaitDisconnect = Effect.callback<string>((resume) => {
  process.once("disconnect", () => resume(Effect.succeed("The parent process disconnected.")));
});

const startServer = Effect.fnUntraced(function* (options: Omit<RpcHandlers.WorkerOptions, "parent">) {
  const connection = yield* IpcProtocol.connect(process, awaitDisconnect);
  const parent = yield* connection.makeClient(ParentRpcs);
  const handlers = yield* Layer.build(RpcHandlers.layer({ ...options, parent }));
  yield* Effect.provide(connection.startServer(WorkerRpcs), handlers);
});

/** Closing a session cannot be interrupted and may hang in an extension, so the timeout only stops waiting for it. */
const stopServer = Effect.fnUntraced(function* (scope: Scope.Closeable) {
  const closing = yield* Effect.forkDetach(Scope.close(scope, Exit.void), { startImmediately: true });
  yield* Effect.timeoutOption(Fiber.await(closing), ABORT_TIMEOUT_MS / 2);
});

export const installWorker = (pi: ExtensionAPI, { Pi, PiAi }: Pick<RpcHandlers.WorkerOptions, "Pi" | "PiAi">): void => {
  const mark = process.env[WORKER_MARK];
  if (mark === undefined) {
    throw new Error(
      `${WORKER_MARK} is not set: this file is the entry of a subagent worker. Load extension.ts instead.`,
    );
  }
  const agentDir = Pi.getAgentDir();
  const { exitIfBlocked, prepareExit, ...processHooks } = makeProcessSupervisor(mark);
  const scope = Scope.makeUnsafe();

  const { provider, api, baseUrl } = IDLE_MODEL;
  pi.registerProvider(provider, { api, baseUrl, apiKey: "none", models: [IDLE_MODEL] });

  pi.on("session_start", (_, { modelRegistry }) => {
    restoreEnvironment();
    setSubagentGitEnvironment();
    const modelRuntime = findModelRuntime(Pi, modelRegistry);
    return startServer({ Pi, PiAi, agentDir, modelRuntime, ...processHooks }).pipe(
      Effect.tap(Effect.forkScoped(exitIfBlocked)),
      Scope.provide(scope),
      Effect.provide(FileLogger.layer(agentDir)),
      Effect.runPromise,
    );
  });

  // Pi shuts down when its standard input closes, which also happens if the parent is killed.
  pi.on("session_shutdown", () => Effect.runPromise(Effect.andThen(stopServer(scope), prepareExit)));
};

// The handlers of `WorkerRpcs`. They hold no process-global state, so tests run them in-process through `RpcTest`.
import { join } from "node:path";
import type { ExtensionRunner, ModelRuntime } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import { constVoid } from "effect/Function";
import * as Latch from "effect/Latch";
import * as Layer from "effect/Layer";
import type * as Rpc from "effect/rpc/Rpc";
import type * as RpcGroup from "effect/rpc/RpcGroup";
import * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import { WorkerRpcs } from "../domain/WorkerProtocol.ts";
import { relayModelRequest } from "../platform/PiAdapter.ts";
import { type ChildSession, makeSessionClosedError, startChildSession } from "./ChildSession.ts";
import { discoverExtensions, openHeadlessParent } from "./ExtensionDiscovery.ts";
import { makeModelResolver } from "./ModelResolver.ts";
import { preloadModules } from "./Preload.ts";
import { listResources } from "./ResourceListing.ts";
import { WorkerContext } from "./WorkerContext.ts";

/** Each defaults to doing nothing. */
type ProcessHooks = Partial<Pick<WorkerContext["Service"], "prepareProcess" | "releaseDirectory" | "killCommands">>;

export interface WorkerOptions
  extends Pick<WorkerContext["Service"], "Pi" | "PiAi" | "agentDir" | "parent">, ProcessHooks {
  /** Defaults to a new runtime for `agentDir`. */
  readonly modelRuntime?: ModelRuntime | undefined;
}

const makeContext = Effect.fnUntraced(function* (options: WorkerOptions) {
  const { Pi, agentDir } = options;
  const paths = { authPath: join(agentDir, "auth.json"), modelsPath: join(agentDir, "models.json") };
  const modelRuntime = options.modelRuntime ?? (yield* Effect.promise(() => Pi.ModelRuntime.create(paths)));
  const resolveModel = makeModelResolver(modelRuntime, agentDir);
  return WorkerContext.of({
    prepareProcess: constVoid,
    releaseDirectory: Effect.void,
    killCommands: () => Effect.void,
    ...options,
    modelRuntime,
    resolveModel,
  });
});

const makeHandlers = Effect.gen(function* () {
  const { releaseDirectory } = yield* WorkerContext;
  const sessionScope = yield* Scope.fork(yield* Effect.scope);
  const sessions = new Map<string, ChildSession>();
  let headlessRunner: ExtensionRunner | undefined;
  const sessionAdded = yield* Latch.make();

  /** A watcher can subscribe before the first turn opens the session. */
  const watchSession = Effect.fnUntraced(function* (subagentId: string) {
    while (!sessions.has(subagentId)) yield* sessionAdded.await;
    return sessions.get(subagentId)?.partialMessages ?? Stream.empty;
  }, Stream.unwrap);

  const closeSession = Effect.fnUntraced(function* (subagentId: string) {
    const session = sessions.get(subagentId);
    if (session) yield* session.close;
    if (sessions.get(subagentId) === session) sessions.delete(subagentId);
    if (sessions.size === 0) yield* releaseDirectory;
  }, Effect.uninterruptible);
  yield* Effect.addFinalizer(() => Effect.forEach([...sessions.keys()], closeSession, { concurrency: "unbounded" }));

  return WorkerRpcs.of({
    Ping: () => Effect.void,
    PreloadModules: preloadModules,
    ListResources: listResources,
    DiscoverExtensions: discoverExtensions,
    OpenHeadlessParent: (options) =>
      Effect.map(Scope.provide(openHeadlessParent(options), sessionScope), ({ runner, parent, resources }) => {
        headlessRunner = runner;
        return { parent, resources };
      }),
    RelayModelRequest: (request) => relayModelRequest(headlessRunner, request),
    RunTurn: ({ subagentId, prompt, spec, resumption }) =>
      Effect.gen(function* () {
        const existing = sessions.get(subagentId);
        const session = spec ? yield* Scope.provide(startChildSession(spec, existing), sessionScope) : existing;
        if (session === undefined) return yield* makeSessionClosedError(subagentId);
        sessions.set(subagentId, session);
        yield* sessionAdded.release;
        return session.runTurn(prompt, resumption);
      }).pipe(Stream.unwrap),
    SteerTurn: ({ subagentId, text }) => sessions.get(subagentId)?.steerTurn(text) ?? Effect.succeed(false),
    WrapUpTurn: ({ subagentId, limit }) => sessions.get(subagentId)?.wrapUpTurn(limit) ?? Effect.void,
    AbortTurn: ({ subagentId }) => sessions.get(subagentId)?.abortTurn ?? Effect.void,
    WatchSession: ({ subagentId }) => watchSession(subagentId),
    CloseSession: ({ subagentId }) => closeSession(subagentId),
  });
});

/** Releasing the layer closes every session. */
export const layer = (options: WorkerOptions): Layer.Layer<Rpc.ToHandler<RpcGroup.Rpcs<typeof WorkerRpcs>>> =>
  WorkerRpcs.toLayer(makeHandlers).pipe(Layer.provide(Layer.effect(WorkerContext, makeContext(options))));

import * as Array from "effect/Array";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Stream from "effect/Stream";
import { RuntimePaths } from "../services/RuntimePaths.ts";
import { type SpareOptions, WorkerPool } from "../services/WorkerPool.ts";
import type { WorkerSpawner } from "../services/WorkerSpawner.ts";
import { WorkerFailed } from "../src/domain/Errors.ts";
import { type ExtensionInfo, isThirdParty, type ModelInfo, type ParentResources } from "../src/domain/Parent.ts";
import type { IsolationLevel } from "../src/domain/policy/ExecutionProfile.ts";
import { getSessionDirectory } from "../src/domain/policy/SessionPolicy.ts";
import type { DiscoveryOptions, RelayEvent, RelayRequest } from "../src/domain/WorkerProtocol.ts";
import { warmUpWorker } from "./workerPool/WarmUp.ts";
import { type Assignment, makeWorkerRegistry, type WorkerEntry } from "./workerPool/WorkerRegistry.ts";
import { openWorkerSession, STREAM_OPTIONS, toWorkerFailed } from "./workerPool/WorkerSession.ts";

interface Preload {
  readonly model: ModelInfo;
  readonly skills: ReadonlyArray<string>;
}

const DISCOVERY_TIMEOUT_MS = 60_000;

const withDiscoveryTimeout = <A, R>(effect: Effect.Effect<A, WorkerFailed, R>): Effect.Effect<A, WorkerFailed, R> =>
  Effect.timeoutOrElse(effect, {
    duration: DISCOVERY_TIMEOUT_MS,
    orElse: () =>
      new WorkerFailed({
        problem: `Your extensions did not start within ${DISCOVERY_TIMEOUT_MS / 1000} seconds in a worker. List the slow one in subagents.excludeExtensions.`,
      }),
  });

const getThirdPartyPaths = (extensions: ReadonlyArray<ExtensionInfo>): Array<string> =>
  extensions.map(({ path }) => path).filter(isThirdParty);

const getAssignment = (isolationLevel: IsolationLevel, cwd: string): Assignment =>
  isolationLevel === "policy" ? `policy:${cwd}` : isolationLevel;

export const layer: Layer.Layer<WorkerPool, never, RuntimePaths | WorkerSpawner> = Layer.effect(
  WorkerPool,
  Effect.gen(function* () {
    const { cwd, packageDir } = yield* RuntimePaths;
    const registry = yield* makeWorkerRegistry(cwd);

    /** Starts a spare, or renews the lease of one that a session with these extensions could take. With `preload`, it is warmed up. */
    const ensureSpare = Effect.fnUntraced(
      function* (extensions: ReadonlyArray<string>, preload?: Preload, spareIndex: number = 0) {
        const worker = yield* registry.acquireWorker({ assignment: "spare", extensions, cwd, spareIndex });
        if (preload === undefined) return;
        const { model, skills } = preload;
        const { isWarm } = worker;
        if (isWarm && extensions.every((path) => worker.extensions.includes(path))) return;
        worker.isWarm = true;
        worker.extensions = Array.union(worker.extensions, extensions);
        yield* worker.client.PreloadModules({ model, extensions, cwd }, { discard: true });
        if (!isWarm) yield* Effect.forkIn(warmUpWorker(worker, { cwd, packageDir, skills }), worker.scope);
      },
      Effect.scoped,
      Effect.ignore({ log: "Warn", message: "A spare worker did not start" }),
    );

    const acquireDiscoveryWorker = registry.acquireWorker({ assignment: "dedicated", extensions: [], cwd });

    const releaseAsSpare = (worker: WorkerEntry): Effect.Effect<void> =>
      Effect.suspend(() => {
        worker.assignment = "spare";
        return Effect.scoped(registry.acquireLease(worker));
      });

    /** A worker that is about to run third-party code cannot become the shared worker, so another boots meanwhile. */
    const listResources = Effect.fnUntraced(function* (worker: WorkerEntry, options: DiscoveryOptions) {
      const resources = yield* Effect.mapError(worker.client.ListResources(options), toWorkerFailed);
      worker.extensions = getThirdPartyPaths(resources.extensions);
      if (worker.extensions.length > 0) yield* ensureSpare([]);
      return resources;
    });

    const discoverExtensions = Effect.fnUntraced(
      function* (options: DiscoveryOptions) {
        const worker = yield* acquireDiscoveryWorker;
        const listed = yield* listResources(worker, options);
        const resources =
          worker.extensions.length === 0
            ? listed
            : yield* Effect.mapError(worker.client.DiscoverExtensions(options), toWorkerFailed);
        yield* releaseAsSpare(worker);
        return resources;
      },
      Effect.scoped,
      // As a turn does, a discovery survives the death of one worker.
      Effect.retry({ times: 1, while: ({ hasExited }: WorkerFailed) => hasExited === true }),
      withDiscoveryTimeout,
    );

    const openHeadlessParent = Effect.fnUntraced(function* (options: DiscoveryOptions) {
      const worker = yield* acquireDiscoveryWorker;
      const [, { parent, resources }] = yield* Effect.all(
        [listResources(worker, options), Effect.mapError(worker.client.OpenHeadlessParent(options), toWorkerFailed)],
        { concurrency: "unbounded" },
      );
      if (worker.extensions.length === 0) yield* releaseAsSpare(worker);
      const relayModelRequest = (request: RelayRequest): Stream.Stream<RelayEvent> =>
        Stream.catch(worker.client.RelayModelRequest(request, STREAM_OPTIONS), ({ reason }) =>
          Stream.succeed<RelayEvent>({ _tag: "Failed", message: reason.message }),
        );
      return { parent, resources, relayModelRequest };
    }, withDiscoveryTimeout);

    const startSpareWorker = Effect.fnUntraced(function* (
      { extensions, skills }: ParentResources,
      { model, reservedCount = 0 }: SpareOptions = {},
    ) {
      const preload = model && { model, skills };
      const gatePaths = getThirdPartyPaths(extensions.filter(({ gate }) => gate));
      const thirdPartyPaths = getThirdPartyPaths(extensions);
      if (reservedCount > 0) yield* registry.retireIdleWorkers;
      const hasSharedWorker = yield* registry.hasWorker(getAssignment(gatePaths.length > 0 ? "policy" : "shared", cwd));
      for (let index = 0; index < reservedCount; index++) yield* ensureSpare(thirdPartyPaths, preload, index);
      // A spare that can become the shared worker can also become a dedicated one.
      const reservedGateCount = gatePaths.length === thirdPartyPaths.length ? reservedCount : 0;
      if (!hasSharedWorker) yield* ensureSpare(gatePaths, preload, reservedGateCount);
      else if (thirdPartyPaths.length > 0) yield* ensureSpare(thirdPartyPaths, preload, reservedCount);
    });

    return WorkerPool.of({
      discoverExtensions,
      openHeadlessParent,
      startSpareWorker,
      retireWorkers: registry.retireWorkers,
      openSession: Effect.fnUntraced(function* ({ spec, isolationLevel, handlers }) {
        const worker = yield* registry.acquireWorker({
          assignment: getAssignment(isolationLevel, getSessionDirectory(spec)),
          extensions: spec.extensions.filter(isThirdParty),
          cwd: getSessionDirectory(spec),
        });
        return yield* openWorkerSession({ registry, worker, spec, handlers });
      }, Effect.uninterruptible),
    });
  }),
);

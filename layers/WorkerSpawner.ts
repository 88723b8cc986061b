import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Scope from "effect/Scope";
import { RuntimePaths } from "../services/RuntimePaths.ts";
import { type ParentHandlers, WorkerSpawner } from "../services/WorkerSpawner.ts";
import { ParentRpcs, WorkerRpcs } from "../src/domain/WorkerProtocol.ts";
import * as IpcProtocol from "../src/platform/IpcProtocol.ts";
import { startWorkerProcess } from "../src/platform/WorkerProcess.ts";

export const layer: Layer.Layer<WorkerSpawner, never, RuntimePaths> = Layer.effect(
  WorkerSpawner,
  Effect.gen(function* () {
    const paths = yield* RuntimePaths;

    const spawnWorker = Effect.fnUntraced(function* (handlers: ParentHandlers) {
      // Finalizers run in reverse order. The connection is in the earlier scope, so it outlives the process's shutdown.
      const connectionScope = yield* Scope.fork(yield* Effect.scope);
      const { peer, ...worker } = yield* startWorkerProcess(paths);
      const client = yield* Effect.gen(function* () {
        const awaitDisconnect = Effect.map(worker.awaitExit, ({ problem }) => problem);
        const connection = yield* IpcProtocol.connect(peer, awaitDisconnect);
        yield* Effect.provide(connection.startServer(ParentRpcs), handlers);
        return yield* connection.makeClient(WorkerRpcs);
      }).pipe(Scope.provide(connectionScope));
      return { ...worker, client };
    });

    return WorkerSpawner.of({ spawnWorker });
  }),
);

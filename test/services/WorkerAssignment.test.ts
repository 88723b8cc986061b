import { join } from "node:path";
import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Layer from "effect/Layer";
import * as Stream from "effect/Stream";
import * as App from "../../layers/App.ts";
import * as HeadlessParentSession from "../../layers/ParentSession.ts";
import * as WorkerPoolLayer from "../../layers/WorkerPool.ts";
import { ParentSession } from "../../services/ParentSession.ts";
import { RuntimePaths } from "../../services/RuntimePaths.ts";
import { type SessionHandlers, WorkerPool } from "../../services/WorkerPool.ts";
import type { IsolationLevel } from "../../src/domain/policy/ExecutionProfile.ts";
import type { SessionSpec } from "../../src/domain/WorkerProtocol.ts";
import { awaitCondition, drainFibers, advanceClock, makeTemporaryDirectory, MODEL } from "../support/app.ts";
import { type Files, ROOT, writeFiles } from "../support/fixture.ts";
import { makeInProcessWorkers } from "../support/inProcessWorkers.ts";

const GATE = { "extensions/gate.js": `export default (pi) => pi.on("tool_call", () => {});` };
const EXTENSION = { "extensions/other.js": "export default () => {};" };
const HANDLERS: SessionHandlers = {
  ask: () => Effect.succeed(null),
  tell: () => Effect.void,
  admitRequest: () => Effect.succeed({ _tag: "Unhandled" }),
  listClaimedPaths: Effect.succeed([]),
  prepareCall: Effect.void,
  beginCall: () => Effect.void,
  endCall: () => Effect.undefined,
  relayModelRequest: () => Stream.empty,
};

const startPool = Effect.fnUntraced(function* (agentFiles: Files = {}) {
  const home = yield* makeTemporaryDirectory;
  const agentDir = join(home, "agent");
  writeFiles(agentDir, { "settings.json": {}, ...agentFiles });
  const workers = yield* makeInProcessWorkers(agentDir);
  const paths = { cwd: home, home, agentDir, packageDir: ROOT, pi: [], argv: [], launchDir: home };
  const context = yield* HeadlessParentSession.layer.pipe(
    Layer.provideMerge(WorkerPoolLayer.layer),
    Layer.provide([workers.layer, App.rulesLayer]),
    Layer.provide(Layer.succeed(RuntimePaths, paths)),
    Layer.build,
  );
  const pool = yield* Effect.provide(WorkerPool, context);
  const parentSession = yield* Effect.provide(ParentSession, context);

  /** Opens a session without running a turn, and returns how many workers that started. */
  const openSession = Effect.fnUntraced(function* (isolationLevel: IsolationLevel, fields: Partial<SessionSpec> = {}) {
    const startedCount = workers.started.length;
    // Until the first turn, the pool reads no other field.
    const spec = { subagentId: crypto.randomUUID(), cwd: home, model: MODEL, extensions: [], ...fields } as SessionSpec;
    yield* pool.openSession({ spec, isolationLevel, handlers: HANDLERS });
    return workers.started.length - startedCount;
  });
  const discoverExtensions = pool.discoverExtensions({ cwd: home, argv: [], launchDir: home, excludeExtensions: [] });
  const getExtensionPaths = (files: Files) => Object.keys(files).map((name) => join(agentDir, name));
  return { pool, parentSession, workers, openSession, discoverExtensions, getExtensionPaths };
});

describe("worker assignment", () => {
  it.effect("without third-party extensions, the discovery worker becomes the shared worker", () =>
    Effect.gen(function* () {
      const { pool, workers, openSession, discoverExtensions } = yield* startPool();
      const resources = yield* discoverExtensions;
      yield* pool.startSpareWorker(resources);
      yield* Effect.all([openSession("shared"), openSession("shared")], { concurrency: "unbounded" });
      yield* pool.startSpareWorker(resources);
      expect(workers.started).toHaveLength(1);
    }),
  );

  it.effect("a spare that ran third-party code is taken only by a session that runs the same code there", () =>
    Effect.gen(function* () {
      const { workers, openSession, discoverExtensions, getExtensionPaths } = yield* startPool({
        ...GATE,
        ...EXTENSION,
      });
      const [gates, extensions] = [getExtensionPaths(GATE), getExtensionPaths({ ...GATE, ...EXTENSION })];
      yield* discoverExtensions;
      expect(workers.started).toHaveLength(2);
      expect(yield* openSession("policy", { extensions: gates })).toBe(0);
      expect(yield* openSession("policy", { extensions: gates })).toBe(0);
      expect(yield* openSession("policy", { extensions: gates, cwd: "/other" })).toBe(1);
      expect(yield* openSession("shared")).toBe(1);
      expect(yield* openSession("dedicated", { extensions: gates })).toBe(1);
      expect(yield* openSession("dedicated", { extensions, cwd: "/other" })).toBe(1);
      expect(yield* openSession("dedicated", { extensions })).toBe(0);
      expect(yield* openSession("dedicated", { extensions })).toBe(1);
    }),
  );

  it.effect("one spare waits however many calls begin, and a dedicated worker exits with its session", () =>
    Effect.gen(function* () {
      const { pool, workers, openSession, discoverExtensions, getExtensionPaths } = yield* startPool(EXTENSION);
      const resources = yield* discoverExtensions;
      yield* openSession("shared");
      yield* Effect.scoped(openSession("dedicated", { extensions: getExtensionPaths(EXTENSION) }));
      expect(workers.listRunning()).toHaveLength(1);
      yield* Effect.replicateEffect(pool.startSpareWorker(resources), 3, { concurrency: "unbounded" });
      expect(workers.listRunning()).toHaveLength(2);
      yield* advanceClock("2 minutes");
      expect(workers.listRunning()).toHaveLength(1);
    }),
  );

  it.effect("a spare that preloaded extensions is not given to a session without them", () =>
    Effect.gen(function* () {
      const { pool, openSession, discoverExtensions, getExtensionPaths } = yield* startPool(EXTENSION);
      const resources = yield* discoverExtensions;
      const extensions = getExtensionPaths(EXTENSION);
      yield* openSession("shared");
      yield* openSession("dedicated", { extensions });
      yield* pool.startSpareWorker(resources, { model: MODEL });
      expect(yield* openSession("dedicated")).toBe(1);
      expect(yield* openSession("dedicated", { extensions })).toBe(0);
    }),
  );

  it.effect("each finished call that needs a dedicated worker reserves a spare", () =>
    Effect.gen(function* () {
      const { pool, openSession, discoverExtensions, getExtensionPaths } = yield* startPool(EXTENSION);
      const resources = yield* discoverExtensions;
      yield* openSession("shared");
      for (const reservedCount of [0, 1, 2, 2])
        yield* pool.startSpareWorker(resources, { model: MODEL, reservedCount });
      const openDedicated = openSession("dedicated", { extensions: getExtensionPaths(EXTENSION) });
      expect(yield* Effect.replicateEffect(openDedicated, 4)).toEqual([0, 0, 0, 1]);
    }),
  );

  it.effect("spares are also reserved before a shared worker exists, whichever extensions are gates", () =>
    Effect.forEach([GATE, { ...GATE, ...EXTENSION }], (files) =>
      Effect.gen(function* () {
        const { pool, openSession, discoverExtensions, getExtensionPaths } = yield* startPool(files);
        const resources = yield* discoverExtensions;
        for (const reservedCount of [0, 1, 2, 3])
          yield* pool.startSpareWorker(resources, { model: MODEL, reservedCount });
        const openDedicated = openSession("dedicated", { extensions: getExtensionPaths(files) });
        expect(yield* Effect.replicateEffect(openDedicated, 5)).toEqual([0, 0, 0, 0, 1]);
      }),
    ),
  );

  it.effect("an idle shared worker exits when spares are reserved", () =>
    Effect.gen(function* () {
      const { pool, workers, openSession, discoverExtensions } = yield* startPool();
      const resources = yield* discoverExtensions;
      yield* Effect.scoped(openSession("shared"));
      yield* pool.startSpareWorker(resources, { reservedCount: 1 });
      yield* awaitCondition(() => !workers.listRunning().includes(workers.started[0]!));
      expect(workers.listRunning()).toHaveLength(2);
    }),
  );

  it.effect("a spare runs one scripted turn, without the user's extensions or provider", () =>
    Effect.gen(function* () {
      const { pool, workers, discoverExtensions } = yield* startPool(GATE);
      const resources = yield* discoverExtensions;
      yield* Effect.replicateEffect(pool.startSpareWorker(resources, { model: MODEL }), 2);
      yield* awaitCondition(() => workers.turns[0]?.running === false);
      expect(workers.turns).toMatchObject([
        { spec: { extensions: [], model: { relayed: true } }, lastEvent: { end: { answer: "Done." } } },
      ]);
    }),
  );

  it.effect("a spare that has exited is not taken", () =>
    Effect.gen(function* () {
      const { workers, openSession, discoverExtensions } = yield* startPool();
      yield* discoverExtensions;
      workers.started[0]!.die();
      expect(yield* openSession("shared")).toBe(1);
    }),
  );
});

describe("after a worker fails to start", () => {
  it.effect("the next discovery starts a new one", () =>
    Effect.gen(function* () {
      const { workers, discoverExtensions } = yield* startPool();
      workers.faults.start = "Out of memory.";
      expect(yield* Effect.flip(discoverExtensions)).toMatchObject({ _tag: "WorkerFailed", problem: "Out of memory." });
      delete workers.faults.start;
      yield* discoverExtensions;
      expect(workers.listRunning()).toHaveLength(1);
    }),
  );

  it.effect("the next use of the headless parent starts a new one", () =>
    Effect.gen(function* () {
      const { workers, parentSession } = yield* startPool();
      workers.faults.start = "Out of memory.";
      expect(yield* Effect.flip(parentSession.getParent)).toMatchObject({ problem: "Out of memory." });
      delete workers.faults.start;
      expect((yield* parentSession.getParent).mode).toBe("build");
      yield* advanceClock("2 minutes");
      expect(workers.listRunning()).toEqual([]);
    }),
  );
});

it.effect("a discovery whose worker dies is repeated in another", () =>
  Effect.gen(function* () {
    const { workers, discoverExtensions } = yield* startPool();
    const expected = yield* discoverExtensions;
    const spare = workers.listRunning()[0]!;
    spare.frozen = true;
    const discovery = yield* Effect.forkChild(discoverExtensions);
    yield* drainFibers;
    spare.die();
    expect(yield* Fiber.join(discovery)).toEqual(expected);
  }),
);

// A `WorkerSpawner` whose workers run the real RPC handlers and Pi's SDK in the test's process, under TestClock.
//
//   pool <- IpcProtocol over an in-memory channel -> recorder <- RpcTest -> real handlers -> Pi -> scripted model
//
// The channel simulates exits and hangs. The recorder notes each call for the test, and forwards it.
import { EventEmitter } from "node:events";
import * as PiAi from "@earendil-works/pi-ai/compat";
import * as Pi from "@earendil-works/pi-coding-agent";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as RpcTest from "effect/rpc/RpcTest";
import type * as RpcClient from "effect/rpc/RpcClient";
import * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import { type ParentHandlers, WorkerSpawner } from "../../services/WorkerSpawner.ts";
import type { Limit } from "../../src/domain/config/Limits.ts";
import { WorkerFailed } from "../../src/domain/Errors.ts";
import { ParentRpcs, type SessionSpec, type TurnEvent, WorkerRpcs } from "../../src/domain/WorkerProtocol.ts";
import * as IpcProtocol from "../../src/platform/IpcProtocol.ts";
import { overrideModelRuntime } from "../../src/platform/PiInternals.ts";
import * as RpcHandlers from "../../src/worker/RpcHandlers.ts";
import { makeModelRuntime, ReplyScript } from "./scriptedProvider.ts";

export interface TestWorker {
  alive: boolean;
  /** Simulates a blocked event loop: no message gets in or out. */
  frozen: boolean;
  /** Its open sessions, by subagent id. */
  readonly sessions: Map<string, SessionSpec>;
  /** The ids of the subagents whose commands the parent has killed. */
  readonly killedCommands: Array<string>;
  die(exitStatus?: string): void;
}

class TestTurn {
  /** Until it is answered or ends, or its worker exits. */
  running = true;
  /** Simulates a turn that does not stop: its abort and the closing of its session are not forwarded. */
  ignoresAbort = false;
  aborted = false;
  lastEvent?: TurnEvent;
  readonly wrapUps: Array<Limit> = [];
  readonly steers: Array<string> = [];
  readonly script = new ReplyScript();
  readonly id: string;
  readonly text: string;
  readonly spec: SessionSpec;
  readonly worker: TestWorker;

  constructor(text: string, spec: SessionSpec, worker: TestWorker) {
    this.id = spec.subagentId;
    this.text = text;
    this.spec = spec;
    this.worker = worker;
  }

  /** The model streams text. The worker sends it to the parent after one second, or when the turn ends. */
  write(text: string) {
    this.script.addStep({ _tag: "Write", text });
  }

  /** The model calls a tool, which really runs. */
  callTool(name: string, args: Record<string, string>) {
    this.script.addStep({ _tag: "CallTool", name, args });
  }

  answer(text: string) {
    this.running = false;
    this.script.addStep({ _tag: "Answer", text });
  }

  /** The provider answers with an HTTP error. The turn may recover from it. */
  reject(status: number, text: string, headers: Record<string, string> = {}) {
    this.script.addStep({ _tag: "Fail", text: `${status} ${text}`, response: { status, headers } });
  }

  /** The model request fails with this message. */
  fail(text: string) {
    this.running = false;
    this.script.addStep({ _tag: "Fail", text });
  }
}

/** Sessions of one role share a cache key as their `sessionId`, so each request is given its own session's id again. */
const createAgentSession: typeof Pi.createAgentSession = (options) => {
  const runtime = options!.modelRuntime!;
  const sessionId = options!.sessionManager!.getSessionId();
  const modelRuntime = overrideModelRuntime(runtime, {
    streamSimple: (model, context, streamOptions) =>
      runtime.streamSimple(model, context, { ...streamOptions, sessionId }),
  });
  return Pi.createAgentSession({ ...options, modelRuntime });
};

/** Both ends of a channel that carries JSON, as Node's IPC channel does. */
function makeChannel(isOpen: () => boolean): [IpcProtocol.Peer, IpcProtocol.Peer] {
  const [left, right] = [new EventEmitter(), new EventEmitter()];
  const makePeer = (local: EventEmitter, remote: EventEmitter): IpcProtocol.Peer => ({
    on: (event, listener) => local.on(event, listener),
    send: (message) => isOpen() && remote.emit("message", JSON.parse(JSON.stringify(message))),
  });
  return [makePeer(left, right), makePeer(right, left)];
}

export const makeInProcessWorkers = Effect.fnUntraced(function* (agentDir: string) {
  /** Oldest first. */
  const started: Array<TestWorker> = [];
  const turns: Array<TestTurn> = [];
  const faults: { start?: string; open?: string } = {};
  const findLatestTurn = (piSessionId: string | undefined) =>
    turns.findLast(({ spec }) => spec.piSessionId === piSessionId)!;
  const modelRuntime = yield* Effect.promise(() => makeModelRuntime(agentDir, (id) => findLatestTurn(id).script));
  // A killed process runs no finalizer, so the handlers of a dead worker are closed only when the test ends.
  const handlersScope = yield* Scope.fork(yield* Effect.scope, "parallel");

  const makeRecorder = (worker: TestWorker, client: RpcClient.FromGroup<typeof WorkerRpcs>) => {
    const findTurn = (subagentId: string) =>
      turns.find((turn) => turn.worker === worker && turn.id === subagentId && turn.running);
    return WorkerRpcs.toHandlers({
      Ping: () => client.Ping(),
      PreloadModules: (options) => client.PreloadModules(options),
      ListResources: (options) => client.ListResources(options),
      DiscoverExtensions: (options) => client.DiscoverExtensions(options),
      OpenHeadlessParent: (options) => client.OpenHeadlessParent(options),
      RelayModelRequest: (request) => client.RelayModelRequest(request),
      WatchSession: (request) => client.WatchSession(request),
      RunTurn: (request) => {
        if (request.spec && faults.open) return Stream.fail(new WorkerFailed({ problem: faults.open }));
        if (request.spec) worker.sessions.set(request.subagentId, request.spec);
        const turn = new TestTurn(request.prompt, worker.sessions.get(request.subagentId)!, worker);
        turns.push(turn);
        return Stream.ensuring(
          Stream.tap(client.RunTurn(request), (event) => Effect.sync(() => (turn.lastEvent = event))),
          Effect.sync(() => (turn.running = false)),
        );
      },
      SteerTurn: (request) => {
        findTurn(request.subagentId)?.steers.push(request.text);
        return client.SteerTurn(request);
      },
      WrapUpTurn: (request) => {
        findTurn(request.subagentId)?.wrapUps.push(request.limit);
        return client.WrapUpTurn(request);
      },
      AbortTurn: (request) => {
        const turn = findTurn(request.subagentId);
        if (turn) turn.aborted = true;
        return turn?.ignoresAbort ? Effect.void : client.AbortTurn(request);
      },
      CloseSession: (request) => {
        if (findTurn(request.subagentId)?.ignoresAbort) return Effect.never;
        worker.sessions.delete(request.subagentId);
        return client.CloseSession(request);
      },
    });
  };

  const serveWorker = Effect.fnUntraced(function* (worker: TestWorker, peer: IpcProtocol.Peer) {
    const connection = yield* IpcProtocol.connect(peer, Effect.never);
    const parent = yield* connection.makeClient(ParentRpcs);
    const handlers = yield* Layer.build(
      RpcHandlers.layer({ Pi: { ...Pi, createAgentSession }, PiAi, agentDir, parent, modelRuntime }),
    );
    const client = yield* Effect.provide(RpcTest.makeClient(WorkerRpcs), handlers);
    yield* Effect.provide(connection.startServer(WorkerRpcs), yield* makeRecorder(worker, client));
  });

  const spawnWorker = Effect.fnUntraced(function* (handlers: ParentHandlers) {
    if (faults.start) return yield* new WorkerFailed({ problem: faults.start });
    const exit = yield* Deferred.make<WorkerFailed>();
    const worker: TestWorker = {
      alive: true,
      frozen: false,
      sessions: new Map(),
      killedCommands: [],
      die(exitStatus = "SIGKILL") {
        worker.alive = false;
        worker.sessions.clear();
        for (const turn of turns) if (turn.worker === worker) turn.running = false;
        Deferred.doneUnsafe(exit, Effect.succeed(new WorkerFailed({ problem: `Its worker exited (${exitStatus}).` })));
      },
    };
    started.push(worker);
    const [parentPeer, workerPeer] = makeChannel(() => worker.alive && !worker.frozen);
    yield* Scope.provide(serveWorker(worker, workerPeer), yield* Scope.fork(handlersScope));

    const awaitExit = Deferred.await(exit);
    const connection = yield* IpcProtocol.connect(
      parentPeer,
      Effect.map(awaitExit, ({ problem }) => problem),
    );
    yield* Effect.provide(connection.startServer(ParentRpcs), handlers);
    const client = yield* connection.makeClient(WorkerRpcs);
    yield* Effect.addFinalizer(() => Effect.sync(() => worker.die("exit code 0")));
    const killCommands = (piSessionId: string) =>
      Effect.sync(() => void worker.killedCommands.push(findLatestTurn(piSessionId)?.id ?? piSessionId));
    return { client, awaitExit, kill: Effect.sync(() => worker.die()), killCommands };
  }, Effect.uninterruptible);

  return {
    layer: Layer.succeed(WorkerSpawner, WorkerSpawner.of({ spawnWorker })),
    started,
    turns,
    /** While one is set, starting a worker or opening a session fails with it. */
    faults,
    listRunning: () => started.filter(({ alive }) => alive),
    running: () => turns.filter(({ running }) => running),
  };
});

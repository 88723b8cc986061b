// The real layers in a temporary directory, with in-process workers and a recording parent. For tests under TestClock.
//
//   it.effect("...", () => Effect.gen(function* () {
//     const app = yield* startApp();
//     const { job, turn } = yield* app.run("look around");
//     turn.answer("Nothing here.");
//     expect((yield* job.result).report).toBe("Nothing here.");
//   }));
import { createHook } from "node:async_hooks";
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import * as Context from "effect/Context";
import * as Duration from "effect/Duration";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Layer from "effect/Layer";
import * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import * as TestClock from "effect/testing/TestClock";
import * as App from "../../layers/App.ts";
import * as UserInterface from "../../layers/UserInterface.ts";
import { Batches } from "../../services/Batches.ts";
import { Board } from "../../services/Board.ts";
import { Changes } from "../../services/Changes.ts";
import { ParentSession } from "../../services/ParentSession.ts";
import { RuntimePaths } from "../../services/RuntimePaths.ts";
import { Notifications } from "../../services/Notifications.ts";
import { PathClaims } from "../../services/PathClaims.ts";
import { Retention } from "../../services/Retention.ts";
import { RunStore } from "../../services/RunStore.ts";
import { Slots } from "../../services/Slots.ts";
import { Subagents } from "../../services/Subagents.ts";
import { WorkerPool } from "../../services/WorkerPool.ts";
import { WorktreeWork } from "../../services/WorktreeWork.ts";
import type { ParentResources, Parent } from "../../src/domain/Parent.ts";
import type { SpawnRequest } from "../../src/domain/SpawnRequest.ts";
import type { Run } from "../../src/domain/Run.ts";
import { makeInProcessWorkers } from "./inProcessWorkers.ts";
import { MODEL, MODELS } from "./scriptedProvider.ts";
import { TIMEOUT_MS, waitUntil } from "./wait.ts";
import { ROOT, writeFiles } from "./fixture.ts";

export { MODEL };
export const NO_EXTENSIONS: ParentResources = { extensions: [], skills: [], flags: [] };

const PARENT: Parent = {
  sessionId: "conversation",
  model: MODEL,
  models: () => MODELS,
  thinking: "off",
  mode: "build",
  trust: "yes",
  panes: false,
  tools: ["read", "bash", "edit", "write"].map((name) => ({ name, state: "active" })),
};

/** A scheduled fiber, a file operation or a child process. */
const PENDING_RESOURCE = /^(Immediate|FSReq|FileHandleCloseReq|CloseReq|ProcessWrap)/;
/** Applies only to a test that keeps a child process running. */
const DRAIN_TIMEOUT_MS = 3000;

// `getActiveResourcesInfo` omits the requests of `readFile` and `writeFile`.
const pendingFileRequests = new Set<number>();
createHook({
  trackPromises: false,
  init: (asyncId, type) => {
    if (type === "FSREQCALLBACK") pendingFileRequests.add(asyncId);
  },
  after: (asyncId) => void pendingFileRequests.delete(asyncId),
  destroy: (asyncId) => void pendingFileRequests.delete(asyncId),
}).enable();

const hasPendingWork = () =>
  pendingFileRequests.size > 0 || process.getActiveResourcesInfo().some((type) => PENDING_RESOURCE.test(type));

/** Waits until the event loop has no pending work, so that every fiber is blocked on the clock or on the test. */
export const drainFibers = Effect.promise(async () => {
  const deadline = performance.now() + DRAIN_TIMEOUT_MS;
  // The last output of a child process can arrive one iteration after its exit.
  for (let idleCount = 0; idleCount < 2 && performance.now() < deadline;) {
    await setTimeout(1);
    idleCount = hasPendingWork() ? 0 : idleCount + 1;
  }
});

/** Advances the TestClock one timer at a time, so that I/O takes no simulated time and never causes a timeout. */
export const advanceClock = (duration: Duration.Input) =>
  TestClock.testClockWith(
    Effect.fnUntraced(function* (clock) {
      const endTime = clock.currentTimeMillisUnsafe() + Duration.toMillis(Duration.fromInputUnsafe(duration));
      yield* drainFibers;
      while (clock.currentTimeMillisUnsafe() < endTime) {
        yield* clock.setTime(Math.min(clock.stateUnsafe().sleeps[0]?.[0] ?? endTime, endTime));
        yield* drainFibers;
      }
    }),
  );

export const awaitCondition = <T>(condition: () => T) => Effect.promise(() => waitUntil(condition, TIMEOUT_MS, 2));

export const makeTemporaryDirectory = Effect.acquireRelease(
  Effect.sync(() => realpathSync(mkdtempSync(join(tmpdir(), "ming-")))),
  (root) => Effect.sync(() => rmSync(root, { recursive: true, force: true })),
);

/** `subagents` is the user's configuration. Two apps with one `root` simulate a restart of Pi. */
export const startApp = Effect.fnUntraced(function* (
  subagents: object = {},
  root?: string,
  overrides?: Partial<Parent>,
) {
  const home = root ?? (yield* makeTemporaryDirectory);
  const [cwd, agentDir] = [join(home, "project"), join(home, "agent")];
  mkdirSync(cwd, { recursive: true });
  const configure = (settings: object) => writeFiles(agentDir, { "ming-core.json": { subagents: settings } });
  configure(subagents);

  const workers = yield* makeInProcessWorkers(agentDir);
  const announced: Array<Run> = [];
  const parent = { ...PARENT, ...overrides };
  const parentSession = ParentSession.of({
    getParent: Effect.succeed(parent),
    getResources: Effect.succeed(NO_EXTENSIONS),
    getBranch: Effect.succeed({ sessionId: "conversation", entries: [], systemPrompt: "" }),
    ownsRun: (run) => run.sessionId === parent.sessionId,
    recordUsage: () => Effect.void,
    announceTurn: (run) => Effect.sync(() => void announced.push(run)),
    relayModelRequest: () => Stream.empty,
  });
  const frontEnd = Layer.merge(Layer.succeed(ParentSession, parentSession), UserInterface.makeLayer({}));
  const paths = { cwd, home, agentDir, packageDir: ROOT, pi: [], argv: [], launchDir: cwd };
  const layer = Layer.provide(App.layer(frontEnd, workers.layer), Layer.succeed(RuntimePaths, paths));
  const scope = yield* Scope.make();
  const context = yield* Layer.buildWithScope(layer, scope);
  const shutDown = Scope.close(scope, Exit.void);
  // The clock no longer advances once the test is over, so a timeout on a frozen worker would never expire.
  yield* Effect.addFinalizer(() => {
    for (const worker of workers.listRunning()) worker.die();
    return shutDown;
  });

  const services = {
    subagents: Context.get(context, Subagents),
    batches: Context.get(context, Batches),
    board: Context.get(context, Board),
    changes: Context.get(context, Changes),
    locks: Context.get(context, PathClaims),
    notices: Context.get(context, Notifications),
    pool: Context.get(context, WorkerPool),
    retention: Context.get(context, Retention),
    slots: Context.get(context, Slots),
    store: Context.get(context, RunStore),
    worktreeWork: Context.get(context, WorktreeWork),
  };
  /** Waits until the turn whose prompt starts with `text` has made its first model request, or has ended. */
  const awaitTurn = (text: string) =>
    awaitCondition(() => {
      const turn = workers.turns.find((candidate) => candidate.text.startsWith(text));
      return turn && (turn.script.requestCount > 0 || !turn.running) && turn;
    });
  const run = Effect.fnUntraced(function* (prompt: string, request: Partial<SpawnRequest> = {}, background = false) {
    const job = yield* services.subagents.spawn({ prompt, ...request }, background);
    return { id: job.id, job, turn: yield* awaitTurn(prompt) };
  });
  return {
    ...services,
    context,
    home,
    cwd,
    agentDir,
    workers,
    announced,
    configure,
    shutDown,
    turn: awaitTurn,
    /** Waits until the turn that continues `turn` in a new worker has made its first model request. */
    awaitResumedTurn: (turn: (typeof workers.turns)[number]) =>
      awaitCondition(() =>
        workers.turns
          .slice(workers.turns.indexOf(turn) + 1)
          .find(({ id, script }) => id === turn.id && script.requestCount > 0),
      ),
    /** Starts a subagent, and waits until its turn is running. */
    run,
    /** Starts a subagent, answers its turn and waits for the result. */
    finish: Effect.fnUntraced(function* (...args: Parameters<typeof run>) {
      const started = yield* run(...args);
      started.turn.answer(`Report on ${args[0]}`);
      return { ...started, result: yield* started.job.result };
    }),
    state: (id: string) => services.board.get(id)!,
  };
});

export type TestApp = Effect.Success<ReturnType<typeof startApp>>;

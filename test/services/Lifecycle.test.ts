// Checks the lifecycle's invariants against random sequences of calls, worker faults and timeouts.
import { expect, it } from "@effect/vitest";
import * as Arbitrary from "effect/Arbitrary";
import * as Effect from "effect/Effect";
import type * as Fiber from "effect/Fiber";
import * as TestClock from "effect/testing/TestClock";
import type { Job } from "../../services/Subagents.ts";
import type { RunResult } from "../../src/domain/Run.ts";
import { isHeld } from "../../src/shared/Activity.ts";
import { isSettled } from "../../src/shared/Status.ts";
import { advanceClock, drainFibers, startApp } from "../support/app.ts";
import { assertProperty, makeElementArbitrary, makeIntegerArbitrary } from "../support/property.ts";

const SLOT_COUNT = 6;
const ACTION_WEIGHTS = {
  spawn: 10,
  batch: 1,
  followUp: 5,
  answer: 6,
  fail: 1,
  cancelTurn: 2,
  cancel: 2,
  terminate: 1,
  ignoreAbort: 1,
  freezeWorker: 1,
  killWorker: 1,
  expireAbortTimeout: 1,
  expireIdleTimeout: 1,
};
type Action = keyof typeof ACTION_WEIGHTS;

const stepArbitrary = Arbitrary.all({
  action: makeElementArbitrary(
    Object.entries(ACTION_WEIGHTS).flatMap(([action, weight]) => Array<Action>(weight).fill(action as Action)),
  ),
  targetIndex: makeIntegerArbitrary(0, 30),
  /** How often the test yields before the next step. A low count causes races; "drain" waits for all I/O. */
  yieldCount: makeElementArbitrary([0, 1, 3, 10, 60, "drain"]),
});
const scenarioArbitrary = Arbitrary.all({
  steps: Arbitrary.array(stepArbitrary, { minLength: 15, maxLength: 60 }),
  isolateProcesses: makeElementArbitrary([false, true]),
  /** Otherwise the app shuts down while turns are running. */
  cancelsBeforeShutdown: makeElementArbitrary([false, true]),
});
type Scenario = typeof scenarioArbitrary extends Arbitrary.Arbitrary<infer A> ? A : never;

/** A subagent that never started gets its first prompt again, before the follow-up. */
const getLastPrompt = (text: string) => text.split("Follow-up:\n").at(-1)!;

const sortAscending = (numbers: ReadonlyArray<number>) => numbers.toSorted((a, b) => a - b);

const runScenario = Effect.fnUntraced(function* ({ steps, isolateProcesses, cancelsBeforeShutdown }: Scenario) {
  const app = yield* startApp({ isolateProcesses });
  const { subagents, workers } = app;
  /** The turns of spawns and follow-ups, in order. Each prompt is its step's index. */
  const jobs: Array<{ job: Job<RunResult>; prompt: string }> = [];
  const subagentIds: Array<string> = [];
  const spawnedIds: Array<string> = [];
  const callFibers: Array<Fiber.Fiber<unknown, unknown>> = [];
  const forkCall = (call: Effect.Effect<unknown, unknown>) =>
    Effect.map(Effect.forkChild(call), (fiber) => callFibers.push(fiber));

  for (const [index, { action, targetIndex, yieldCount }] of steps.entries()) {
    const pickTarget = <A>(items: ReadonlyArray<A>): A | undefined => items[targetIndex % items.length];
    const prompt = String(index);
    const [id, turn, worker] = [
      pickTarget(subagentIds),
      pickTarget(workers.running()),
      pickTarget(workers.listRunning()),
    ];
    if (action === "spawn") {
      const job = yield* subagents.spawn({ prompt }, targetIndex % 2 === 0);
      subagentIds.push(job.id);
      spawnedIds.push(job.id);
      jobs.push({ job, prompt });
    } else if (action === "batch") {
      const tasks = ["a", "b", "c"].map((name) => ({
        id: name,
        task: prompt,
        kind: "research" as const,
        paths: ["."],
      }));
      subagentIds.push(...(yield* app.batches.claimed(tasks, { concurrency: 2 })).subagentIds);
    } else if (action === "followUp" && id) {
      // It can wait for the previous actor to close its session.
      yield* forkCall(Effect.ignore(Effect.map(subagents.followUp(id, prompt), (job) => jobs.push({ job, prompt }))));
    } else if (action === "answer") turn?.answer(getLastPrompt(turn.text));
    else if (action === "fail") turn?.fail("No.");
    else if (action === "cancelTurn") yield* pickTarget(jobs)?.job.cancel ?? Effect.void;
    else if ((action === "cancel" || action === "terminate") && id) yield* forkCall(subagents[action](id));
    else if (action === "ignoreAbort" && turn) turn.ignoresAbort = true;
    else if (action === "freezeWorker" && worker) worker.frozen = true;
    else if (action === "killWorker") worker?.die();
    else if (action === "expireAbortTimeout") yield* TestClock.adjust("6 seconds");
    else if (action === "expireIdleTimeout") yield* TestClock.adjust("2 minutes");
    yield* yieldCount === "drain" ? drainFibers : Effect.replicateEffect(Effect.yieldNow, yieldCount);
  }

  if (cancelsBeforeShutdown) {
    for (const id of subagentIds.toReversed()) yield* forkCall(subagents.cancel(id));
    yield* advanceClock("10 minutes");
    expect(workers.listRunning().length, "workers left after the idle timeout").toBe(0);
  }
  yield* forkCall(app.shutDown);
  yield* advanceClock("20 seconds");
  expect(callFibers.map((fiber) => fiber.pollUnsafe()?._tag ?? "Pending").join()).toMatch(/^(Success,?)+$/);

  // At most six slots are held, in FIFO order.
  const firstTurns = app.announced.filter(({ turn }) => turn === 1);
  const slotHolders = new Set<string>();
  for (const run of firstTurns) {
    if (isSettled(run)) slotHolders.delete(run.subagentId);
    else expect(slotHolders.add(run.subagentId).size).toBeLessThanOrEqual(SLOT_COUNT);
  }
  const startOrder = firstTurns
    .filter((run) => !isSettled(run))
    .map((run) => spawnedIds.indexOf(run.subagentId))
    .filter((index) => index >= 0);
  expect(startOrder, "start order").toEqual(sortAscending(startOrder));

  // A subagent's turns reach its worker in order, and each settles once, with only its own text.
  for (const id of subagentIds) {
    // After a worker's death, the next worker gets the same prompt, or one that has no index.
    const sentTurns = workers.turns
      .filter((turn) => turn.id === id)
      .map(({ text, worker }) => ({ index: parseInt(getLastPrompt(text)), worker }))
      .filter(({ index }) => !Number.isNaN(index));
    const stepIndexes = sentTurns
      .filter(
        ({ index, worker }, position) =>
          index !== sentTurns[position + 1]?.index || worker === sentTurns[position + 1]?.worker,
      )
      .map(({ index }) => index);
    expect(stepIndexes).toEqual(sortAscending([...new Set(stepIndexes)]));
    const turnCount = jobs.filter(({ job }) => job.id === id).length + (spawnedIds.includes(id) ? 0 : 1);
    const settledTurns = app.announced.filter((run) => run.subagentId === id && isSettled(run)).map(({ turn }) => turn);
    expect(sortAscending(settledTurns)).toEqual(Array.from({ length: turnCount }, (_, index) => index + 1));
    expect(app.state(id)).toMatchObject({ queuedTurns: 0, inMemory: false });
    const storedRun = yield* app.store.read(id);
    expect(storedRun).toMatchObject({ status: app.state(id).status, reusable: app.state(id).reusable });
    expect([isHeld(app.state(id)), isHeld(storedRun)]).toEqual([false, false]);
  }
  for (const { job, prompt } of jobs) {
    const { status, report } = yield* job.result;
    expect(status === "completed" ? [prompt] : [prompt, ""]).toContain(report);
  }

  // Every resource is released.
  expect(workers.listRunning().length, "workers left").toBe(0);
  expect(yield* app.locks.listClaims).toEqual([]);
  const acquireAllSlots = yield* Effect.forkChild(Effect.replicateEffect(app.slots.acquireSlot, SLOT_COUNT));
  yield* drainFibers;
  expect(acquireAllSlots.pollUnsafe(), "free slots").toBeDefined();
}, Effect.scoped);

const checkScenario = Effect.fnUntraced(function* (scenario: Scenario) {
  // Advancing the clock once keeps it from forking a fiber of its own, which warns of a clock that never advances.
  yield* TestClock.adjust(0);
  const liveFibers = new Set<Fiber.Fiber<unknown, unknown>>();
  yield* Effect.withSupervisor(runScenario(scenario), {
    onStart: (fiber) => void liveFibers.add(fiber),
    onEnd: (fiber) => void liveFibers.delete(fiber),
    onBlock: () => {},
    onUnblock: () => {},
  });
  yield* drainFibers;
  expect(liveFibers.size, "fibers and timers left").toBe(0);
}, Effect.provide(TestClock.layer()));

it.live("slots are bounded, order is kept, every turn settles once and every resource is released", () =>
  assertProperty(scenarioArbitrary, checkScenario, { seed: 1, runs: 40, size: 60, maxShrinks: 20 }),
);

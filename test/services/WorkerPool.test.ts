import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import { awaitCondition, drainFibers, NO_EXTENSIONS, advanceClock, startApp } from "../support/app.ts";

describe("cancelling", () => {
  it.effect("a turn that honours the abort ends at once, and keeps its text and its worker", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id, job, turn } = yield* app.run("look");
      turn.write("So far");
      yield* app.subagents.cancel(id);
      expect(yield* job.result).toMatchObject({ status: "cancelled", report: "So far" });
      expect((yield* app.run("next")).turn.worker).toBe(turn.worker);
      expect(turn.worker.killedCommands).toEqual([]);
    }),
  );

  it.effect("text written during the abort timeout is kept", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { job, turn } = yield* app.run("look");
      turn.ignoresAbort = true;
      yield* Effect.all([job.cancel, advanceClock(4999)]);
      turn.write("Last words");
      turn.fail("Aborted.");
      expect(yield* job.result).toMatchObject({ status: "cancelled", report: "Last words" });
      yield* advanceClock("10 seconds");
      expect(turn.worker).toMatchObject({ alive: true, killedCommands: [] });
    }),
  );

  it.effect("after 5 seconds its commands are killed, and so is a dedicated worker", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ isolateProcesses: true });
      const { id, job, turn } = yield* app.run("stuck");
      const other = yield* app.run("other");
      turn.ignoresAbort = true;
      yield* Effect.all([job.cancel, advanceClock(4999)]);
      expect([app.state(id).status, turn.aborted, turn.worker.killedCommands]).toEqual(["running", true, []]);
      yield* advanceClock(1);
      expect((yield* job.result).status).toBe("cancelled");
      expect(turn.worker).toMatchObject({ alive: false, killedCommands: [id] });
      expect(app.workers.running()).toEqual([other.turn]);
    }),
  );

  it.effect(
    "a shared worker that still answers takes no new session, and is killed once its other turns have settled",
    () =>
      Effect.gen(function* () {
        const app = yield* startApp();
        const [stuck, other] = yield* Effect.all([app.run("stuck"), app.run("other")]);
        stuck.turn.ignoresAbort = true;
        yield* Effect.all([stuck.job.cancel, advanceClock("5 seconds")]);
        expect((yield* stuck.job.result).status).toBe("cancelled");
        yield* advanceClock("1 minute");
        expect(other.turn.worker).toMatchObject({ alive: true, killedCommands: [stuck.id] });
        expect((yield* app.run("next")).turn.worker).not.toBe(other.turn.worker);
        other.turn.answer("Done.");
        expect((yield* other.job.result).status).toBe("completed");
        yield* awaitCondition(() => !other.turn.worker.alive);

        const job = yield* app.subagents.followUp(other.id, "again");
        (yield* app.turn("again")).answer("Again.");
        expect((yield* job.result).report).toBe("Again.");
      }),
  );

  it.effect("a shared worker that answers nothing is killed, and its other turns continue in another", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const [stuck, other] = yield* Effect.all([app.run("stuck"), app.run("other")]);
      stuck.turn.worker.frozen = true;
      yield* Effect.all([stuck.job.cancel, advanceClock("5 seconds")]);
      expect((yield* stuck.job.result).status).toBe("cancelled");
      yield* advanceClock("1 second");
      (yield* app.awaitResumedTurn(other.turn)).answer("Whole.");
      expect(yield* other.job.result).toMatchObject({ status: "completed", report: "Whole." });
      expect((yield* app.finish("next")).result.status).toBe("completed");
    }),
  );

  it.effect("a worker that hangs before a session is open is replaced too", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      (yield* app.finish("first")).turn.worker.frozen = true;
      const job = yield* app.subagents.spawn({ prompt: "never opens" });
      yield* Effect.all([drainFibers, job.cancel, advanceClock("6 seconds")]);
      expect((yield* job.result).status).toBe("cancelled");
      expect((yield* app.finish("next")).turn.worker).toBe(app.workers.started[1]);
    }),
  );

  it.effect("a follow-up that ignores its abort does not block the next", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id } = yield* app.finish("first");
      const [stuck, next] = yield* Effect.all([
        app.subagents.followUp(id, "stuck"),
        app.subagents.followUp(id, "next"),
      ]);
      (yield* app.turn("stuck")).ignoresAbort = true;
      yield* Effect.all([stuck.cancel, advanceClock("5 seconds")]);
      (yield* app.turn("next")).answer("Next.");
      expect([(yield* stuck.result).status, (yield* next.result).report]).toEqual(["cancelled", "Next."]);
    }),
  );
});

describe("a worker that dies", () => {
  it.effect("twice fails its turns with their text, and the next call gets a new one", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const runs = yield* Effect.all([app.run("one"), app.run("two")]);
      for (const { turn } of runs) turn.write(`Half of ${turn.text}`);
      yield* advanceClock("1 second");
      app.workers.started[0]!.die("SIGABRT");
      for (const { job, turn } of runs) {
        (yield* app.awaitResumedTurn(turn)).worker.die("SIGSEGV");
        const result = yield* job.result;
        expect(result).toMatchObject({ status: "failed", report: `Half of ${turn.text}` });
        expect(result.error).toContain("SIGSEGV");
      }
      expect((yield* app.finish("next")).turn.worker).toBe(app.workers.started[3]);
    }),
  );

  it.effect("twice fails the turn of a dedicated worker, whose connection closes at the same time", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ isolateProcesses: true });
      const { job, turn } = yield* app.run("look");
      turn.worker.die("SIGABRT");
      (yield* app.awaitResumedTurn(turn)).worker.die("SIGSEGV");
      expect(yield* job.result).toMatchObject({ status: "failed", error: expect.stringContaining("SIGSEGV") });
    }),
  );

  it.effect("leaves an idle subagent able to reopen", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id, turn } = yield* app.finish("first");
      turn.worker.die();
      yield* awaitCondition(() => !app.state(id).inMemory);
      yield* app.subagents.followUp(id, "again");
      expect((yield* app.turn("again")).spec.history._tag).toBe("Reopen");
    }),
  );

  it.effect("does not fail queued turns", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ slots: 1 });
      const { id } = yield* app.finish("first");
      yield* Effect.all([app.subagents.followUp(id, "second"), app.subagents.followUp(id, "third")]);
      const [holder] = yield* Effect.all([app.run("holder"), app.subagents.spawn({ prompt: "waiter" })]);
      const second = yield* app.turn("second");
      second.worker.die();
      for (const turn of [second, holder.turn]) (yield* app.awaitResumedTurn(turn)).answer("Done.");
      for (const text of ["third", "waiter"]) expect((yield* app.turn(text)).running).toBe(true);
    }),
  );

  it.effect.each(["start", "open"] as const)("a failure to %s fails that call alone", (step) =>
    Effect.gen(function* () {
      const app = yield* startApp({ slots: 1 });
      app.workers.faults[step] = "Out of memory.";
      const job = yield* app.subagents.spawn({ prompt: "first" });
      expect(yield* job.result).toMatchObject({ status: "failed", error: "Out of memory." });
      delete app.workers.faults[step];
      expect((yield* app.finish("next")).result.status).toBe("completed");
    }),
  );
});

describe("the idle timeout", () => {
  it.effect("a spare worker is used by the next call, or exits after 2 minutes", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      yield* Effect.all([app.pool.startSpareWorker(NO_EXTENSIONS), advanceClock(119_999)]);
      expect(app.workers.listRunning()).toHaveLength(1);
      yield* advanceClock(1);
      expect(app.workers.listRunning()).toHaveLength(0);
      yield* Effect.all([app.pool.startSpareWorker(NO_EXTENSIONS), app.finish("look")]);
      expect(app.workers.started).toHaveLength(2);
    }),
  );

  it.effect.each([false, true])(
    "after 2 minutes a subagent holds nothing, and still answers (isolateProcesses: %s)",
    (isolateProcesses) =>
      Effect.gen(function* () {
        const app = yield* startApp({ isolateProcesses });
        const { id, job, turn } = yield* app.run("first");
        yield* advanceClock("10 minutes");
        turn.answer("First.");
        yield* Effect.all([job.result, advanceClock(119_999)]);
        expect([app.state(id).inMemory, turn.worker.sessions.size]).toEqual([true, 1]);
        yield* advanceClock(1);
        expect(app.state(id)).toMatchObject({ inMemory: false, reusable: true });
        expect(app.workers.listRunning()).toEqual([]);

        const next = yield* app.subagents.followUp(id, "again");
        const again = yield* app.turn("again");
        expect(again.spec).toEqual({ ...turn.spec, history: { _tag: "Reopen" } });
        again.answer("Again.");
        expect(yield* next.result).toMatchObject({ subagentId: id, turn: 2, report: "Again." });
      }),
  );

  it.effect("a follow-up restarts the idle timeout", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id, turn } = yield* app.finish("first");
      yield* advanceClock("90 seconds");
      const job = yield* app.subagents.followUp(id, "again");
      (yield* app.turn("again")).answer("Again.");
      yield* Effect.all([job.result, advanceClock(119_999)]);
      expect(turn.worker.sessions.get(id)).toBe(turn.spec);
      yield* advanceClock(1);
      expect(app.workers.listRunning()).toEqual([]);
    }),
  );

  it.effect(
    "without reuse a session closes at once, and the shared worker stays for 2 minutes after its last turn",
    () =>
      Effect.gen(function* () {
        const app = yield* startApp({ keepOpen: false });
        const { id, job, turn } = yield* app.run("long");
        yield* advanceClock("10 minutes");
        turn.answer("Done.");
        yield* Effect.all([job.result, advanceClock(119_999)]);
        expect([turn.worker.alive, turn.worker.sessions.size]).toEqual([true, 0]);
        expect((yield* Effect.flip(app.subagents.followUp(id, "again"))).message).toContain("cannot take a follow-up");
        yield* advanceClock(1);
        expect(turn.worker.alive).toBe(false);
      }),
  );
});

describe("shutdown", () => {
  it.effect("records running and queued work as cancelled, and ends the workers", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ slots: 1 });
      const [idle, running] = yield* Effect.all([app.finish("idle"), app.run("running")]);
      const queued = yield* app.subagents.spawn({ prompt: "queued" });
      yield* app.shutDown;
      const stored = yield* Effect.forEach([idle.id, running.id, queued.id], app.store.read);
      expect(stored).toMatchObject(
        ["completed", "cancelled", "cancelled"].map((status) => ({ status, reusable: true, released: true })),
      );
      expect(app.workers.turns).toHaveLength(2);
      expect(app.workers.listRunning()).toEqual([]);
    }),
  );

  it.effect("waits 5 seconds for workers that hang, however many there are", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ isolateProcesses: true });
      yield* Effect.forEach(["a", "b", "c"], (prompt) => app.finish(prompt));
      yield* Effect.forEach(["d", "e", "f"], (prompt) => app.run(prompt));
      for (const worker of app.workers.started) worker.frozen = true;
      const closing = yield* Effect.forkChild(app.shutDown);
      yield* advanceClock("6 seconds");
      expect(app.workers.listRunning()).toHaveLength(0);
      yield* Fiber.join(closing);
    }),
  );
});

describe("idle sessions", () => {
  it.effect("only the latest eight keep a worker of their own, and the others still answer", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ isolateProcesses: true });
      const ids = [];
      for (let index = 0; index < 12; index++) ids.push((yield* app.finish(`task ${index}.`)).id);
      yield* awaitCondition(() => app.workers.listRunning().length === 8);
      yield* app.subagents.followUp(ids[0]!, "more");
      expect((yield* app.turn("more")).spec.history).toEqual({ _tag: "Reopen" });
    }),
  );

  it.effect("closeIdleSessions ends idle dedicated workers, and leaves a running turn", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ isolateProcesses: true });
      const { id } = yield* app.finish("look");
      yield* app.subagents.followUp((yield* app.finish("other")).id, "busy");
      const busyTurn = yield* app.turn("busy");
      yield* app.subagents.closeIdleSessions;
      yield* awaitCondition(() => app.workers.listRunning().length === 1);
      expect([app.workers.listRunning()[0] === busyTurn.worker, busyTurn.running]).toEqual([true, true]);
      yield* app.subagents.followUp(id, "more");
      expect((yield* app.turn("more")).spec.history).toEqual({ _tag: "Reopen" });
    }),
  );

  it.effect("the timer of a session whose worker died does not close a later one", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id } = yield* app.finish("look");
      const startFollowUp = Effect.fnUntraced(function* (text: string) {
        const job = yield* app.subagents.followUp(id, text);
        return { job, turn: yield* app.turn(text) };
      });
      const lost = yield* startFollowUp("second");
      lost.turn.worker.die();
      (yield* app.awaitResumedTurn(lost.turn)).worker.die();
      yield* lost.job.result;
      yield* advanceClock("1 minute");
      const third = yield* startFollowUp("third");
      third.turn.answer("3");
      yield* third.job.result;
      yield* advanceClock("90 seconds");
      const fourth = yield* startFollowUp("fourth");
      yield* advanceClock("1 minute");
      expect([fourth.turn.running, fourth.turn.aborted]).toEqual([true, false]);
    }),
  );
});

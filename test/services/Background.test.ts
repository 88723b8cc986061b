import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import { drainFibers, advanceClock, startApp } from "../support/app.ts";

describe("waiting", () => {
  it.effect("a timeout returns the current states, and cancels nothing", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const [done, slow] = yield* Effect.all([app.finish("done"), app.run("slow")]);
      const waiting = yield* Effect.forkChild(app.subagents.wait([done.id, slow.id], "wait_all", 30_000));
      yield* advanceClock(29_999);
      expect(waiting.pollUnsafe()).toBeUndefined();
      yield* advanceClock(1);
      expect(yield* Fiber.join(waiting)).toMatchObject([{ status: "completed" }, { status: "running" }]);
      expect(slow.turn.aborted).toBe(false);
    }),
  );

  it.effect("wait_any ends with the first to settle, and wait_all with the last", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const [one, two] = yield* Effect.all([app.run("one"), app.run("two")]);
      const any = yield* Effect.forkChild(app.subagents.wait([one.id, two.id], "wait_any", 600_000));
      const all = yield* Effect.forkChild(app.subagents.wait([one.id, two.id], "wait_all", 600_000));
      two.turn.fail("No.");
      expect(yield* Fiber.join(any)).toMatchObject([{ status: "running" }, { status: "failed" }]);
      expect(all.pollUnsafe()).toBeUndefined();
      one.turn.answer("Yes.");
      expect(yield* Fiber.join(all)).toMatchObject([{ status: "completed" }, { status: "failed" }]);
    }),
  );

  it.effect("a wait continues through queued follow-ups", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id, turn } = yield* app.run("first");
      yield* app.subagents.followUp(id, "second");
      const waiting = yield* Effect.forkChild(app.subagents.wait([id], "wait_all", 600_000));
      turn.answer("First.");
      (yield* app.turn("second")).answer("Second.");
      expect(yield* Fiber.join(waiting)).toMatchObject([{ status: "completed", turn: 2 }]);
    }),
  );

  it.effect("a wait on a run that another process owns returns when the run ends", () =>
    Effect.gen(function* () {
      const owner = yield* startApp();
      const other = yield* startApp({}, owner.home);
      const { id, job, turn } = yield* owner.run("slow");
      const waiting = yield* Effect.forkChild(other.subagents.wait([id], "wait_all", 600_000));
      yield* advanceClock("1 second");
      expect(waiting.pollUnsafe()).toBeUndefined();
      expect((yield* Effect.flip(other.subagents.cancel(id))).message).toContain("another process");
      turn.answer("Done.");
      yield* Effect.all([job.result, advanceClock("1 second")]);
      expect(yield* Fiber.join(waiting)).toMatchObject([{ subagentId: id, status: "completed" }]);
    }),
  );

  it.effect("interrupting a wait ends only the wait", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id, turn } = yield* app.run("slow", {}, true);
      const waiting = yield* Effect.forkChild(app.subagents.wait([id], "wait_all", 30_000));
      yield* Effect.all([drainFibers, Fiber.interrupt(waiting), drainFibers]);
      expect(turn).toMatchObject({ running: true, aborted: false });
    }),
  );
});

describe("notices", () => {
  it.effect("background work that has ended is announced together and once, however it ended", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      yield* app.finish("foreground");
      const [done, failed, cancelled] = yield* Effect.forEach(["a", "b", "c"], (prompt) => app.run(prompt, {}, true));
      expect(yield* app.notices.takeNotices).toEqual([]);
      done!.turn.answer("The report");
      yield* done!.job.result;
      failed!.turn.fail("No.");
      yield* Effect.all([failed!.job.result, cancelled!.job.cancel, cancelled!.job.result, drainFibers]);
      const notices = yield* app.notices.takeNotices;
      expect(notices).toMatchObject([{ status: "completed" }, { status: "failed" }, { status: "cancelled" }]);
      expect(JSON.stringify(notices)).not.toContain("The report");
      expect(yield* app.notices.takeNotices).toEqual([]);
      expect((yield* app.store.read(done!.id)).unread).toBe(false);
    }),
  );

  it.effect("reading the report withdraws the notice; waiting, or reading too early, does not", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const [read, early] = yield* Effect.all([app.finish("read", {}, true), app.run("early", {}, true)]);
      yield* Effect.all([app.subagents.output(read.id), app.subagents.output(early.id)]);
      early.turn.answer("Done.");
      yield* Effect.all([app.subagents.wait([early.id], "wait_all", 1000), drainFibers]);
      expect(yield* app.notices.takeNotices).toMatchObject([{ subagentId: early.id }]);
    }),
  );

  it.effect("a later turn does not hide a report that the parent has not read", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id } = yield* app.finish("first", {}, true);
      const job = yield* app.subagents.followUp(id, "second");
      (yield* app.turn("second")).answer("Second.");
      yield* job.result;
      expect((yield* app.subagents.output(id)).report).toBe("Report on first");
      expect((yield* app.subagents.output(id)).report).toBe("Second.");
    }),
  );

  it.effect("a front end that must not exit early can wait for as long as a notice is expected", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      yield* app.notices.awaitNoticeIfExpected;
      const { turn } = yield* app.run("slow", {}, true);
      const waiting = yield* Effect.forkChild(app.notices.awaitNoticeIfExpected);
      yield* advanceClock("1 hour");
      expect(waiting.pollUnsafe()).toBeUndefined();
      turn.answer("Done.");
      yield* Fiber.join(waiting);
      expect(yield* app.notices.takeNotices).toHaveLength(1);
    }),
  );

  it.effect("a background batch has one notice, or none if it is collected first", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const runBatch = Effect.fnUntraced(function* (...ids: Array<string>) {
        const tasks = ids.map((id) => ({ id, task: id, kind: "research" as const, paths: ["."] }));
        const job = yield* app.batches.claimed(tasks, { background: true });
        for (const id of ids) (yield* app.turn(id)).answer("Done.");
        return yield* Effect.tap(job.result, drainFibers);
      });
      const [collected, announced] = yield* Effect.all([runBatch("a", "b"), runBatch("c", "d")]);
      yield* app.batches.collect(collected.batchId);
      expect(yield* app.notices.takeNotices).toMatchObject([{ _tag: "Batch", batchId: announced.batchId }]);
    }),
  );

  it.effect("a result that was never announced is still unread after a restart", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id } = yield* app.finish("look", {}, true);
      yield* app.shutDown;
      const next = yield* startApp({}, app.home);
      expect((yield* next.store.read(id)).unread).toBe(true);
      expect((yield* next.subagents.output(id)).report).toBe("Report on look");
      expect((yield* next.store.read(id)).unread).toBe(false);
    }),
  );
});

import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { advanceClock, awaitCondition, drainFibers, startApp, type TestApp } from "../support/app.ts";

const makeTask = (id: string) => ({ id, task: id, paths: [`${id}.txt`] });

const completeTask = Effect.fnUntraced(function* (app: TestApp) {
  const job = yield* app.batches.claimed([makeTask("only")], {});
  (yield* app.turn("only")).answer("Done.");
  yield* job.result;
  return job.subagentIds[0]!;
});

describe("a finished task", () => {
  it.effect("is terminated 2 minutes after its batch, however early it finished", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const job = yield* app.batches.claimed([makeTask("quick"), makeTask("slow")], {});
      const [quick, slow] = yield* Effect.all([app.turn("quick"), app.turn("slow")]);
      quick.answer("Quick.");
      yield* awaitCondition(() => app.state(quick.id).status === "completed");
      yield* advanceClock("10 minutes");
      slow.answer("Slow.");
      yield* Effect.all([job.result, advanceClock(119_999)]);
      for (const { id } of [quick, slow]) expect(app.state(id)).toMatchObject({ reusable: true, reclaimAt: 720_000 });
      yield* advanceClock(1);
      for (const { id } of [quick, slow]) {
        expect((yield* Effect.flip(app.subagents.followUp(id, "again"))).message).toMatch(/reclaimed.*resumeFrom/);
        expect(yield* app.store.read(id)).toMatchObject({ status: "completed", reusable: false });
      }
      expect((yield* app.subagents.output(quick.id)).report).toBe("Quick.");
      expect(app.workers.listRunning()).toEqual([]);
    }),
  );

  it.effect("is not reclaimed during a follow-up, and gets 2 minutes after it", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const id = yield* completeTask(app);
      yield* advanceClock("119 seconds");
      const job = yield* app.subagents.followUp(id, "again");
      const turn = yield* app.turn("again");
      yield* advanceClock("10 minutes");
      expect([turn.running, app.state(id).reclaimAt]).toEqual([true, undefined]);
      turn.answer("Again.");
      yield* Effect.all([job.result, advanceClock(119_999)]);
      expect(app.state(id).reusable).toBe(true);
      yield* advanceClock(1);
      expect(app.state(id).reusable).toBe(false);
    }),
  );

  it.effect("is not reclaimed while it waits for an answer", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const job = yield* app.batches.claimed([makeTask("only")], {});
      const turn = yield* app.turn("only");
      turn.callTool("contact_supervisor", { message: "Which name?" });
      expect((yield* job.result).status).toBe("needs_input");
      yield* advanceClock("10 minutes");
      const answerJob = yield* app.subagents.followUp(turn.id, "the short one");
      (yield* app.turn("the short one")).answer("Done.");
      yield* answerJob.result;
      expect((yield* app.batches.collect(job.id)).status).toBe("completed");
    }),
  );

  it.effect("keeps its status in a running batch during a follow-up", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const job = yield* app.batches.claimed([makeTask("quick"), makeTask("slow")], {});
      const quick = yield* app.turn("quick");
      quick.answer("Quick.");
      yield* awaitCondition(() => app.state(quick.id).status === "completed");
      yield* app.subagents.followUp(quick.id, "again");
      yield* Effect.all([app.turn("again"), app.turn("slow")]);
      expect((yield* job.progress).tasks.map(({ status }) => status)).toEqual(["completed", "running"]);
    }),
  );

  it.effect("holds its paths again only while a follow-up runs", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const id = yield* completeTask(app);
      expect(yield* app.locks.listClaims).toEqual([]);
      const job = yield* app.subagents.followUp(id, "again");
      yield* app.turn("again");
      expect((yield* Effect.flip(app.batches.claimed([makeTask("only")], {}))).message).toContain("only.txt");
      yield* Effect.all([job.cancel, job.result]);
      expect(yield* app.locks.listClaims).toEqual([]);
    }),
  );
});

it.effect("a batch respects its concurrency, and cancelling it starts no queued task and releases every claim", () =>
  Effect.gen(function* () {
    const app = yield* startApp();
    const job = yield* app.batches.claimed(["a", "b", "c", "d"].map(makeTask), { concurrency: 2 });
    (yield* app.turn("a")).answer("A.");
    yield* Effect.all([app.turn("b"), app.turn("c"), job.cancel]);
    const { tasks } = yield* job.result;
    expect(tasks.map(({ status }) => status)).toEqual(["completed", "cancelled", "cancelled", "cancelled"]);
    expect(app.workers.turns).toHaveLength(3);
    expect(yield* app.locks.listClaims).toEqual([]);
  }),
);

describe("a chain", () => {
  it.effect("keeps constraints, relevantFiles and expectedOutput in every step's prompt", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const fields = { constraints: ["No network."], relevantFiles: ["a.ts"], expectedOutput: "A list." };
      const job = yield* app.batches.chain(["first", "second {previous}"].map((prompt) => ({ prompt, ...fields })));
      for (const prompt of ["first", "second Report."]) {
        const turn = yield* app.turn(prompt);
        expect(turn.text).toBe(
          `${prompt}\n\nRelevant files:\n- a.ts\n\nConstraints:\n- No network.\n\nExpected output:\nA list.`,
        );
        turn.answer("Report.");
      }
      expect((yield* job.result).status).toBe("completed");
    }),
  );

  it.effect("does not restore a slot count that was lowered while it ran", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ slots: 3 });
      const job = yield* app.batches.chain([{ prompt: "first" }, { prompt: "second" }]);
      const firstStep = yield* app.turn("first");
      app.configure({ slots: 1 });
      yield* app.subagents.spawn({ prompt: "other" });
      firstStep.answer("Done.");
      const other = yield* app.turn("other");
      yield* drainFibers;
      expect(job.subagentIds.map((id) => app.state(id).status)).toEqual(["completed", "queued"]);
      other.answer("Done.");
      yield* app.turn("second");
    }),
  );

  it.effect("skips the remaining steps when it is cancelled", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const job = yield* app.batches.chain([{ prompt: "first" }, { prompt: "second" }]);
      yield* Effect.all([app.turn("first"), job.cancel]);
      expect(yield* job.result).toMatchObject({
        status: "cancelled",
        tasks: [{ status: "cancelled" }, { status: "skipped" }],
      });
    }),
  );
});

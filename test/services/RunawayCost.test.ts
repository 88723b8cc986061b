import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { awaitCondition, drainFibers, startApp, type TestApp } from "../support/app.ts";

type TestTurn = TestApp["workers"]["turns"][number];

/** The number of the first request that contains `text`, or 0. */
const findRequestNumber = ({ script }: TestTurn, text: string) =>
  script.requests.findIndex(({ messages }) => JSON.stringify(messages).includes(text)) + 1;

describe("repeated calls", () => {
  it.effect("the same call with the same result is warned about after 5, and stopped after 20", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { job, turn } = yield* app.run("look");
      for (let count = 0; count < 30; count++) turn.callTool("ls", { path: "missing" });
      expect(yield* job.result).toMatchObject({ status: "failed", limit: "maxRepeatedCalls", toolCallCount: 20 });
      expect(findRequestNumber(turn, "same result 5 times in a row")).toBe(6);
    }),
  );

  it.effect.each([
    ["another call in between", 3, ["a", "a", "b", "a", "a", "b"]],
    ["maxRepeatedCalls 0", 0, ["a", "a", "a", "a", "a", "a"]],
  ] as const)("%s stops nothing", ([, maxRepeatedCalls, paths]) =>
    Effect.gen(function* () {
      const app = yield* startApp({ limits: { maxRepeatedCalls } });
      const { job, turn } = yield* app.run("look");
      for (const path of paths) turn.callTool("ls", { path });
      turn.answer("Done.");
      expect(yield* job.result).toMatchObject({ status: "completed", toolCallCount: 6 });
    }),
  );

  it.effect.each([
    ["the path of its full output", "seq 3000"],
    ["the duration of a codemode script", 'echo "Wall time $$.5 seconds"'],
  ] as const)("a result that differs only in %s is the same", ([, command]) =>
    Effect.gen(function* () {
      const app = yield* startApp({ limits: { maxRepeatedCalls: 2 } });
      const { job, turn } = yield* app.run("poll", { role: "review" });
      for (let count = 0; count < 3; count++) turn.callTool("bash", { command });
      turn.answer("Done.");
      expect(yield* job.result).toMatchObject({ limit: "maxRepeatedCalls", toolCallCount: 2 });
    }),
  );

  it.effect("the same call with a new result stops nothing", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ limits: { maxRepeatedCalls: 2 } });
      const { job, turn } = yield* app.run("poll", { role: "review" });
      for (let count = 0; count < 3; count++) turn.callTool("bash", { command: "echo $$" });
      turn.answer("Done.");
      expect(yield* job.result).toMatchObject({ status: "completed", toolCallCount: 3 });
    }),
  );
});

describe("budgetUsd", () => {
  it.effect("wraps up the running subagents, stops one that goes on, and refuses new work until it is raised", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ budgetUsd: 1, slots: 2 });
      const [obedient, stubborn] = yield* Effect.all([app.run("obedient"), app.run("stubborn")]);
      const queued = yield* app.subagents.spawn({ prompt: "queued" });
      for (const { turn } of [obedient, stubborn]) {
        expect(turn.wrapUps).toEqual([]);
        turn.script.toolCallCost = 0.5;
        turn.callTool("ls", {});
        yield* drainFibers;
      }
      yield* awaitCondition(() => obedient.turn.wrapUps.length + stubborn.turn.wrapUps.length === 2);

      obedient.turn.callTool("ls", { path: ".." });
      obedient.turn.answer("So far.");
      expect(yield* obedient.job.result).toMatchObject({ status: "completed", limit: "budgetUsd" });
      expect(findRequestNumber(obedient.turn, "Wrap up now")).toBe(3);
      for (let count = 0; count < 10; count++) stubborn.turn.callTool("ls", { path: String(count) });
      expect(yield* stubborn.job.result).toMatchObject({ status: "failed", limit: "budgetUsd" });
      expect(app.state(stubborn.id).toolCallCount).toBeLessThanOrEqual(5);

      expect((yield* queued.result).error).toContain("subagents.budgetUsd (1)");
      const refusals = [app.subagents.spawn({ prompt: "new" }), app.subagents.followUp(obedient.id, "more")];
      for (const call of refusals) expect((yield* Effect.flip(call)).message).toContain("subagents.budgetUsd (1)");

      app.configure({ budgetUsd: 100 });
      const job = yield* app.subagents.followUp(obedient.id, "more");
      const turn = yield* app.turn("more");
      turn.answer("More.");
      expect([(yield* job.result).status, turn.wrapUps]).toEqual(["completed", []]);
    }),
  );
});

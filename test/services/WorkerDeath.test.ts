import { truncateSync } from "node:fs";
import { expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { getMessageText } from "../../src/shared/Messages.ts";
import { advanceClock, awaitCondition, drainFibers, startApp, type TestApp } from "../support/app.ts";

type TestTurn = TestApp["workers"]["turns"][number];

const listUserTexts = ({ script }: TestTurn) =>
  script.requests.at(-1)!.messages.flatMap((message) => (message.role === "user" ? [getMessageText(message)] : []));

/** Makes one tool call, and waits for the request that follows it. */
const callTool = Effect.fnUntraced(function* (turn: TestTurn, path: string) {
  const { requestCount } = turn.script;
  turn.callTool("ls", { path });
  yield* awaitCondition(() => turn.script.requestCount > requestCount || !turn.running);
  yield* drainFibers;
});

it.effect("the turns of a dead worker continue from their transcripts, each in a worker of its own", () =>
  Effect.gen(function* () {
    const app = yield* startApp();
    const runs = yield* Effect.all([app.run("one"), app.run("two")]);
    for (const { turn } of runs) yield* callTool(turn, ".");
    runs[0].turn.worker.die("SIGSEGV");
    const resumedTurns = yield* Effect.forEach(runs, ({ turn }) => app.awaitResumedTurn(turn));
    const { turn: laterTurn } = yield* app.run("later");
    expect(new Set([...resumedTurns, laterTurn].map(({ worker }) => worker)).size).toBe(3);

    for (const [index, turn] of resumedTurns.entries()) {
      expect(listUserTexts(turn)).toEqual([turn.text, expect.stringContaining("Continue your task")]);
      turn.answer("Done.");
      const result = yield* runs[index]!.job.result;
      expect(result).toMatchObject({ status: "completed", report: "Done.", toolCallCount: 1, turn: 1 });
      expect(result.workerExit).toContain("SIGSEGV");
    }
  }),
);

it.effect("a follow-up that never reached the dead worker is sent once", () =>
  Effect.gen(function* () {
    const app = yield* startApp();
    const { id, turn } = yield* app.finish("first");
    turn.worker.frozen = true;
    const job = yield* app.subagents.followUp(id, "second");
    yield* drainFibers;
    turn.worker.die();
    const resumed = yield* app.turn("second");
    expect(listUserTexts(resumed)).toEqual(["first", "second"]);
    resumed.answer("Second.");
    expect((yield* job.result).report).toBe("Second.");
  }),
);

it.effect("unreported usage and undelivered steering carry over once, and limits do not restart", () =>
  Effect.gen(function* () {
    const app = yield* startApp({ limits: { maxTurns: 3 } });
    const { id, job, turn } = yield* app.run("look");
    turn.script.toolCallCost = 1;
    yield* app.subagents.steer(id, "delivered");
    yield* callTool(turn, ".");
    yield* app.subagents.steer(id, "pending");
    turn.worker.frozen = true;
    turn.callTool("ls", { path: ".." });
    yield* drainFibers;
    expect(app.state(id).usage.cost).toBe(1);
    turn.worker.die();

    const resumed = yield* app.awaitResumedTurn(turn);
    resumed.callTool("ls", {});
    expect(yield* job.result).toMatchObject({ status: "failed", limit: "maxTurns", usage: { cost: 2 } });
    const texts = listUserTexts(resumed).join("\n");
    expect([texts.match(/delivered/g)?.length, texts.match(/pending/g)?.length]).toEqual([1, 1]);
  }),
);

it.effect("a turn whose transcript is incomplete fails, so that no tool call is repeated", () =>
  Effect.gen(function* () {
    const app = yield* startApp();
    const { id, job, turn } = yield* app.run("look");
    turn.script.toolCallCost = 1;
    yield* callTool(turn, ".");
    truncateSync(app.store.files(id).transcript);
    turn.worker.die();
    expect((yield* job.result).error).toContain("transcript is incomplete");
  }),
);

it.effect("a request to wrap up carries over, so the result says that the work may be incomplete", () =>
  Effect.gen(function* () {
    const app = yield* startApp({ limits: { timeoutMinutes: 10 } });
    const { job, turn } = yield* app.run("look");
    yield* advanceClock("9 minutes");
    expect(turn.wrapUps).toEqual(["timeoutMinutes"]);
    turn.worker.die();
    const resumed = yield* app.awaitResumedTurn(turn);
    yield* drainFibers;
    yield* callTool(resumed, ".");
    resumed.answer("Half done.");
    expect(yield* job.result).toMatchObject({ status: "completed", limit: "timeoutMinutes" });
  }),
);

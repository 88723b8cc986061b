import { describe, expect, it } from "@effect/vitest";
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import { formatResult } from "../../src/domain/format/Result.ts";
import { advanceClock, awaitCondition, startApp, type TestApp } from "../support/app.ts";
import { writeFiles } from "../support/fixture.ts";

type StartedRun = Effect.Success<ReturnType<TestApp["run"]>>;

const listModels = ({ turn }: Pick<StartedRun, "turn">) => turn.script.requests.map(({ model }) => model);
const awaitWait = (app: TestApp, id: string) => awaitCondition(() => app.state(id).wait);
const awaitRequest = ({ turn }: Pick<StartedRun, "turn">, count: number) =>
  awaitCondition(() => turn.script.requests[count - 1]);
const advanceTo = (time: number) => Effect.flatMap(Clock.currentTimeMillis, (now) => advanceClock(time - now));

describe("a rate limit", () => {
  it.effect("that lasts a minute delays four subagents in four workers, and all complete", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ isolateProcesses: true });
      const runs = yield* Effect.forEach(["a", "b", "c", "d"], (prompt) => app.run(prompt));
      const rejectedCounts = new Map(runs.map((run) => [run, 0]));
      const listPending = () => runs.filter((run) => run.turn.script.requestCount > rejectedCounts.get(run)!);
      const advanceToNextAttempt = Effect.gen(function* () {
        const waits = yield* Effect.forEach(runs, ({ id }) => awaitWait(app, id));
        yield* advanceTo(Math.min(...waits.map(({ retryAt }) => retryAt)));
      });

      while ((yield* Clock.currentTimeMillis) < 60_000) {
        for (const run of listPending()) {
          run.turn.reject(429, "Too many requests");
          rejectedCounts.set(run, run.turn.script.requestCount);
        }
        yield* advanceToNextAttempt;
      }
      // After the first four, one request probes each round: at about 2, 6, 14 and 30 seconds.
      expect(rejectedCounts.values().reduce((total, count) => total + count)).toBe(8);

      expect(listPending()).toHaveLength(1);
      yield* advanceClock("5 seconds");
      for (const { turn } of runs) turn.answer("Done.");
      for (const { job } of runs) expect(yield* job.result).toMatchObject({ status: "completed", report: "Done." });
    }),
  );

  it.effect("holds every subagent on the provider until Retry-After, and releases them one by one", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const limited = yield* app.run("limited");
      limited.turn.reject(429, "Slow down", { "retry-after": "90" });
      expect(yield* awaitWait(app, limited.id)).toMatchObject({ provider: "test", cause: "rate limit" });
      const later = yield* app.subagents.spawn({ prompt: "later" });
      const waits = [app.state(limited.id).wait!, yield* awaitWait(app, later.id)];
      expect(waits[0]!.retryAt).toBeGreaterThanOrEqual(90_000);
      expect(waits[1]!.retryAt).toBeGreaterThanOrEqual(waits[0]!.retryAt + 1000);
      expect(formatResult(yield* app.subagents.output(limited.id))).toMatch(/rate limit.*1970-01-01T00:01:3/);
      expect((yield* app.finish("elsewhere", { model: "backup/spare" })).result.status).toBe("completed");

      const countRequests = () => app.workers.turns.slice(0, 2).map(({ script }) => script.requestCount);
      yield* advanceTo(waits[0]!.retryAt - 1);
      expect(countRequests()).toEqual([1, 0]);
      yield* advanceClock(1);
      expect([countRequests(), app.state(limited.id).wait]).toEqual([[2, 0], undefined]);
      expect(limited.turn.script.requests[1]!.messages).toEqual(limited.turn.script.requests[0]!.messages);
      yield* advanceTo(waits[1]!.retryAt);
      expect(countRequests()).toEqual([2, 1]);
    }),
  );

  it.effect("that resets after the limit fails at once, and names the time", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { job, turn } = yield* app.run("look");
      turn.reject(429, "Slow down", { "retry-after": "3600" });
      const { status, error } = yield* job.result;
      expect([status, turn.script.requestCount]).toEqual(["failed", 1]);
      expect(error).toMatch(/test\/main resets at 1970-01-01T01:00:00Z.*maxRateLimitWaitMinutes \(15\).*Slow down/);
      expect((yield* app.finish("next")).result.status).toBe("completed");
    }),
  );

  it.effect("or an overload fails the turn after maxRateLimitWaitMinutes", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ limits: { maxRateLimitWaitMinutes: 1 } });
      const { id, job, turn } = yield* app.run("look");
      for (let count = 0; count < 20; count++) turn.reject(529, "Overloaded");
      yield* advanceClock(59_999);
      expect(app.state(id)).toMatchObject({ status: "running", wait: { cause: "overload" } });
      yield* advanceClock(1);
      expect((yield* job.result).error).toMatch(/overload of test\/main did not end within.*\(1\).*Overloaded/);
    }),
  );

  it.effect("does not delay a cancel, and steering during the wait arrives", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const [cancelled, steered] = yield* Effect.all([app.run("cancelled"), app.run("steered")]);
      for (const { turn } of [cancelled, steered]) turn.reject(429, "Slow down", { "retry-after": "60" });
      yield* Effect.all([awaitWait(app, cancelled.id), awaitWait(app, steered.id)]);
      yield* Effect.all([app.subagents.cancel(cancelled.id), app.subagents.steer(steered.id, "Only the README.")]);
      const result = yield* cancelled.job.result;
      expect([result.status, result.wait]).toEqual(["cancelled", undefined]);
      yield* advanceClock("65 seconds");
      expect(cancelled.turn.script.requestCount).toBe(1);
      expect(JSON.stringify((yield* awaitRequest(steered, 2)).messages)).toContain("Only the README.");
    }),
  );

  it.effect("fails at once if Pi's retries are off, unless there is a fallback", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      writeFiles(app.agentDir, { "settings.json": { retry: { enabled: false } } });
      const { job, turn } = yield* app.run("look");
      turn.reject(429, "Slow down", { "retry-after": "5" });
      expect(yield* job.result).toMatchObject({ status: "failed", error: "429 Slow down" });

      app.configure({ fallbackModels: ["backup/spare"] });
      const second = yield* app.run("second");
      second.turn.reject(429, "Slow down");
      second.turn.answer("Done.");
      expect(yield* second.job.result).toMatchObject({ status: "completed", model: "backup/spare" });
    }),
  );
});

describe("a fallback model", () => {
  it.effect.each([
    [429, "Too many requests", "rate limit"],
    [429, "insufficient_quota", "spent quota"],
    [500, "Internal server error", "outage"],
    [401, "Invalid API key", "missing login"],
  ] as const)("continues the session at once after %i %s", ([status, message, cause]) =>
    Effect.gen(function* () {
      const app = yield* startApp({ fallbackModels: ["backup/spare"] });
      const run = yield* app.run("look");
      run.turn.callTool("ls", {});
      run.turn.reject(status, message);
      run.turn.answer("Done.");
      const result = yield* run.job.result;
      expect(result).toMatchObject({ status: "completed", report: "Done.", model: "backup/spare", toolCallCount: 1 });
      expect(formatResult(result)).toContain(`Model switched from test/main to backup/spare (${cause}).`);
      expect(listModels(run)).toEqual(["test/main", "test/main", "backup/spare"]);
      expect(run.turn.script.requests[2]!.messages).toEqual(run.turn.script.requests[1]!.messages);
    }),
  );

  it.effect("does not follow a bad request, a refusal or a cancel", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ fallbackModels: ["backup/spare"] });
      const runs = yield* Effect.all([app.run("bad"), app.run("refused"), app.run("cancelled"), app.run("explained")]);
      runs[0].turn.reject(400, "Unknown parameter");
      runs[1].turn.fail("Provider finish_reason: content_filter");
      yield* runs[2].job.cancel;
      runs[3].turn.script.addStep({ _tag: "Refuse", text: "This asks for unauthorized access to a billing system." });
      for (const run of runs) {
        expect([(yield* run.job.result).modelSwitches, listModels(run)]).toEqual([undefined, ["test/main"]]);
      }
    }),
  );

  it.effect("may share the provider, serves others during the backoff, and is left by the next turn", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ fallbackModels: "test/small" });
      const first = yield* app.run("first");
      first.turn.reject(429, "Slow down", { "retry-after": "30" });
      first.turn.answer("Done.");
      expect((yield* first.job.result).model).toBe("test/small");
      expect(listModels(yield* app.finish("second"))).toEqual(["test/small"]);

      yield* advanceClock("31 seconds");
      const job = yield* app.subagents.followUp(first.id, "again");
      const turn = yield* app.turn("again");
      turn.answer("Again.");
      const { model, modelSwitches } = yield* job.result;
      expect([model, modelSwitches, listModels({ turn })]).toEqual(["test/main", undefined, ["test/main"]]);
    }),
  );

  it.effect("is left by a follow-up that restores the subagent, also after a turn that never started", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ fallbackModels: "backup/spare" });
      const { id, job, turn } = yield* app.run("first");
      turn.reject(402, "Payment required");
      turn.reject(402, "Payment required");
      expect(yield* job.result).toMatchObject({ status: "failed", model: "backup/spare" });

      const secondJob = yield* app.subagents.followUp(id, "second");
      const secondTurn = yield* app.turn("second");
      expect(listModels({ turn: secondTurn })).toEqual(["test/main"]);
      secondTurn.reject(402, "Payment required");
      secondTurn.answer("Done.");
      expect((yield* secondJob.result).model).toBe("backup/spare");

      yield* advanceClock("3 minutes");
      app.workers.faults.start = "No worker.";
      const thirdJob = yield* app.subagents.followUp(id, "third");
      expect(yield* thirdJob.result).toMatchObject({ status: "failed", model: "test/main" });
    }),
  );

  it.effect("that is limited too leaves the turn waiting for the earliest reset", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ fallbackModels: ["backup/spare"] });
      const run = yield* app.run("look");
      run.turn.reject(429, "Slow down", { "retry-after": "30" });
      run.turn.reject(429, "Slow down", { "retry-after": "300" });
      run.turn.answer("Done.");
      yield* advanceClock("32 seconds");
      expect(yield* run.job.result).toMatchObject({ status: "completed", model: "test/main" });
      expect(listModels(run)).toEqual(["test/main", "backup/spare", "test/main"]);
    }),
  );

  it.effect("that is down too fails the turn after Pi's retries", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ fallbackModels: ["backup/spare"] });
      writeFiles(app.agentDir, { "settings.json": { retry: { maxRetries: 2, baseDelayMs: 1 } } });
      const run = yield* app.run("look");
      for (let count = 0; count < 20; count++) run.turn.reject(502, "Bad gateway");
      expect(yield* run.job.result).toMatchObject({ status: "failed", error: "502 Bad gateway" });
      expect(listModels(run)).toEqual(["test/main", "backup/spare", "backup/spare", "backup/spare"]);
    }),
  );

  it.effect("comes from the role, in place of the configuration's", () =>
    Effect.gen(function* () {
      const roles = {
        listed: { prompt: "Look.", model: "a/absent:high, backup/spare:low", fallbackModels: ["nothing", "small"] },
        alone: { prompt: "Look.", fallbackModels: [] },
        absent: { prompt: "Look.", model: ["a/absent", "b/absent"] },
      };
      const app = yield* startApp({ roles, fallbackModels: ["test/main", "test/small"] });
      const listed = yield* app.finish("listed", { role: "listed" });
      expect(listed.result.model).toBe("backup/spare");
      expect(listed.result.notes.join()).toMatch(/"a\/absent".*"nothing".*backup\/spare was used/);
      expect(listed.turn.spec.fallbacks?.map(({ model }) => model.id)).toEqual(["small"]);
      expect((yield* app.finish("alone", { role: "alone" })).turn.spec.fallbacks).toEqual([]);
      for (const request of [{ role: "absent" }, { model: "a/absent" }]) {
        const error = yield* Effect.flip(app.subagents.spawn({ prompt: "refused", ...request }));
        expect(error.message).toContain('"a/absent"');
      }
    }),
  );
});

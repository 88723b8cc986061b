import { readFileSync, writeFileSync } from "node:fs";
import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { getStatusLabel } from "../../src/shared/Status.ts";
import { advanceClock, startApp } from "../support/app.ts";

describe("timeoutMinutes", () => {
  it.effect("tells the subagent to wrap up, then stops it and keeps its text", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ limits: { timeoutMinutes: 0.5 } });
      const { job, turn } = yield* app.run("slow");
      turn.write("Findings so far");
      yield* advanceClock(23_999);
      expect(turn.wrapUps).toEqual([]);
      yield* advanceClock(6000);
      expect(turn).toMatchObject({ wrapUps: ["timeoutMinutes"], aborted: false });
      yield* advanceClock(1);
      const result = yield* job.result;
      expect(result).toMatchObject({ status: "failed", limit: "timeoutMinutes", report: "Findings so far" });
      expect(result.error).toContain("timeoutMinutes");
    }),
  );

  it.effect("does not count time spent queued", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ slots: 1 });
      const holder = yield* app.run("holder");
      app.configure({ slots: 1, limits: { timeoutMinutes: 1 } });
      const job = yield* app.subagents.spawn({ prompt: "waiter" });
      yield* advanceClock("1 hour");
      holder.turn.answer("Done.");
      const turn = yield* app.turn("waiter");
      yield* advanceClock(59_999);
      expect(turn.running).toBe(true);
      yield* advanceClock(1);
      expect(yield* job.result).toMatchObject({ limit: "timeoutMinutes", startedAt: 3_600_000, endedAt: 3_660_000 });
    }),
  );

  it.effect("restarts for each turn", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ limits: { timeoutMinutes: 1 } });
      const { id, job, turn } = yield* app.run("first");
      yield* advanceClock("40 seconds");
      turn.answer("First.");
      yield* job.result;
      const next = yield* app.subagents.followUp(id, "again");
      const again = yield* app.turn("again");
      yield* advanceClock("47 seconds");
      expect(again).toMatchObject({ running: true, wrapUps: [] });
      yield* advanceClock("13 seconds");
      expect(yield* next.result).toMatchObject({ limit: "timeoutMinutes", report: "", reusable: true });
    }),
  );

  it.effect("applies when the worker hangs", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ limits: { timeoutMinutes: 1 } });
      const { job, turn } = yield* app.run("hang");
      turn.worker.frozen = true;
      yield* Effect.all([advanceClock("1 minute"), advanceClock("5 seconds")]);
      expect(yield* job.result).toMatchObject({ status: "failed", limit: "timeoutMinutes" });
      expect(turn.worker.alive).toBe(false);
    }),
  );
});

describe("stalling", () => {
  it.effect.each([
    [{}, 5],
    [{ stallMinutes: 2 }, 2],
  ] as const)("a reply of whitespace alone fails (limits: %j)", ([limits, minutes]) =>
    Effect.gen(function* () {
      const app = yield* startApp({ limits });
      const { job, turn } = yield* app.run("stall");
      turn.write("A start");
      yield* advanceClock("1 second");
      for (let minute = 0; minute < minutes; minute++) {
        turn.write(" ");
        yield* advanceClock("1 minute");
      }
      expect(turn.running).toBe(true);
      turn.write("\n");
      yield* advanceClock("1 second");
      const result = yield* job.result;
      expect(result).toMatchObject({ status: "failed", limit: "stallMinutes" });
      expect(result.report).toContain("A start");
    }),
  );

  it.effect("ten silent minutes after a tool call are not a stall, with whitespace before and after them too", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { job, turn } = yield* app.run("test");
      turn.write("\n");
      yield* advanceClock("1 second");
      turn.callTool("ls", { path: "." });
      yield* advanceClock("10 minutes");
      turn.write("\n");
      yield* advanceClock("4 minutes");
      turn.write("All");
      turn.write(" ");
      yield* advanceClock("4 minutes");
      turn.write(" ");
      yield* advanceClock("1 day");
      expect(turn).toMatchObject({ aborted: false, wrapUps: [] });
      turn.answer("All green.");
      expect((yield* job.result).status).toBe("completed");
    }),
  );
});

describe("the wall clock of research", () => {
  it.effect.each([
    [undefined, 3_600_000],
    [90_000, 90_000],
    [7_200_000, 3_600_000],
  ] as const)("with capMs %s, it stops the run and marks the findings", ([capMs, cap]) =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id, job, turn } = yield* app.run("why", { purpose: { _tag: "Research", capMs } }, true);
      const findingsPath = app.state(id).findingsPath!;
      writeFileSync(findingsPath, "# Findings");
      yield* advanceClock(cap - 1);
      expect(turn).toMatchObject({ running: true, wrapUps: ["wallClock"] });
      yield* Effect.all([advanceClock(1), job.result, app.notices.awaitNotice]);
      expect(yield* app.notices.takeNotices).toMatchObject([{ status: "terminated", findingsPath }]);
      const marked = new RegExp(
        `^# Findings\n\n<!-- research-terminated: .*cap.* at ${new Date(cap).toISOString()} -->\n$`,
      );
      expect(readFileSync(findingsPath, "utf8")).toMatch(marked);
    }),
  );

  it.effect("a run that ends in time, or is cancelled, gets no marker", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const purpose = { _tag: "Research" } as const;
      const [done, cancelled] = yield* Effect.all([app.run("one", { purpose }), app.run("two", { purpose })]);
      for (const { id } of [done, cancelled]) writeFileSync(app.state(id).findingsPath!, "# Findings");
      yield* advanceClock("59 minutes");
      done.turn.answer("Done.");
      yield* Effect.all([done.job.result, cancelled.job.cancel, advanceClock("1 hour")]);
      const results = yield* Effect.all([done.job.result, cancelled.job.result]);
      expect(results.map(getStatusLabel)).toEqual(["succeeded", "aborted"]);
      for (const { findingsPath } of results) expect(readFileSync(findingsPath!, "utf8")).toBe("# Findings");
    }),
  );
});

import { existsSync } from "node:fs";
import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { awaitCondition, drainFibers, advanceClock, startApp } from "../support/app.ts";
import { useRepository } from "../support/repository.ts";

const expireIdleTimeout = advanceClock("2 minutes");

describe("a subagent that has been idle for 2 minutes", () => {
  it.effect("has no session and no worker, and is still reusable", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id, turn } = yield* app.finish("first");
      yield* advanceClock(119_999);
      expect([app.state(id).inMemory, turn.worker.sessions.size]).toEqual([true, 1]);
      yield* advanceClock(1);
      expect(app.state(id)).toMatchObject({ status: "completed", inMemory: false, reusable: true });
      expect(app.workers.listRunning()).toEqual([]);
    }),
  );

  it.effect("reopens its session for concurrent follow-ups, and closes it again", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id } = yield* app.finish("first");
      for (const texts of [
        ["2", "3"],
        ["4", "5"],
      ]) {
        yield* expireIdleTimeout;
        const jobs = yield* Effect.forEach(texts, (text) => app.subagents.followUp(id, text), { concurrency: 2 });
        for (const [index, text] of texts.entries()) {
          const turn = yield* app.turn(text);
          expect(app.workers.running()).toEqual([turn]);
          turn.answer(text);
          expect(yield* jobs[index]!.result).toMatchObject({ turn: Number(text), report: text });
        }
      }
    }),
  );

  it.effect("still returns its unread background report after a follow-up", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id } = yield* app.finish("first", {}, true);
      yield* expireIdleTimeout;
      const job = yield* app.subagents.followUp(id, "again");
      (yield* app.turn("again")).answer("Again.");
      yield* job.result;
      expect((yield* app.subagents.output(id)).report).toBe("Report on first");
      expect((yield* app.subagents.output(id)).report).toBe("Again.");
    }),
  );

  it.effect.each(["terminate", "shutdown"])(
    "loses its empty worktree with its session, and its record is final after %s",
    (operation) =>
      Effect.gen(function* () {
        const { root, runShell } = useRepository({ "a.txt": "a" });
        runShell("mv 'my repo' project", root);
        const app = yield* startApp({}, root);
        const { id, result } = yield* app.finish("first", { role: "implement", worktree: true });
        expect(existsSync(result.cwd)).toBe(true);
        yield* expireIdleTimeout;
        yield* awaitCondition(() => !existsSync(result.cwd));
        yield* Effect.all([operation === "terminate" ? app.subagents.terminate(id) : app.shutDown, drainFibers]);
        expect(existsSync(result.cwd)).toBe(false);
        expect(yield* app.store.read(id)).toMatchObject({ status: "completed", reusable: operation === "shutdown" });
        if (operation === "shutdown") return;
        expect((yield* Effect.flip(app.subagents.followUp(id, "again"))).message).toContain("cannot take a follow-up");
      }),
  );
});

import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Queue from "effect/Queue";
import * as Stream from "effect/Stream";
import { getMessageText, STEER_PREFIX } from "../../src/shared/Messages.ts";
import { advanceClock, drainFibers, startApp } from "../support/app.ts";

describe("a subagent that waits for a slot", () => {
  it.effect("receives steering in its prompt", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ slots: 1 });
      const holder = yield* app.run("holder");
      const { id } = yield* app.subagents.spawn({ prompt: "queued" });
      yield* app.subagents.steer(id, "Also this.");
      holder.turn.answer("Done.");
      expect((yield* app.turn("queued")).text).toBe(`queued\n\n${STEER_PREFIX}Also this.`);
    }),
  );

  it.effect("can be watched through its turn, until it is terminated", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ slots: 1 });
      const holder = yield* app.run("holder");
      const { id } = yield* app.subagents.spawn({ prompt: "queued" });
      const watcher = yield* Effect.forkChild(Stream.runCollect(app.subagents.watch(id)));
      yield* drainFibers;
      holder.turn.answer("Done.");
      (yield* app.turn("queued")).write("Partial text");
      yield* advanceClock("1 second");
      yield* app.subagents.terminate(id);
      const texts = (yield* Fiber.join(watcher)).map(({ message }) => message && getMessageText(message));
      expect(texts).toContain("Partial text");
      expect(texts.at(-1)).toBeUndefined();
    }),
  );
});

it.effect("cancelling a pending follow-up leaves the running turn and the next follow-up", () =>
  Effect.gen(function* () {
    const app = yield* startApp();
    const { id, turn } = yield* app.run("first");
    const second = yield* app.subagents.followUp(id, "second");
    const third = yield* app.subagents.followUp(id, "third");
    yield* second.cancel;
    expect(yield* second.result).toMatchObject({ turn: 2, status: "cancelled", report: "" });
    expect(app.state(id)).toMatchObject({ turn: 1, status: "running", queuedTurns: 1 });
    turn.answer("First.");
    (yield* app.turn("third")).answer("Third.");
    expect(yield* third.result).toMatchObject({ turn: 3, report: "Third." });
  }),
);

it.effect("the board publishes each status in order, and forgets a removed subagent", () =>
  Effect.gen(function* () {
    const app = yield* startApp();
    const changes = yield* app.board.subscribe;
    const { id } = yield* app.finish("first");
    const statuses = (yield* Queue.takeAll(changes)).map(({ status }) => status);
    expect([...new Set(statuses)]).toEqual(["queued", "running", "completed"]);
    yield* Effect.all([app.subagents.terminate(id), app.board.remove(id)]);
    expect([...app.board.all()]).toEqual([]);
  }),
);

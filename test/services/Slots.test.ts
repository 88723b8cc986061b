import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import { layer } from "../../layers/Slots.ts";
import { Slots } from "../../services/Slots.ts";
import { drainFibers, startApp } from "../support/app.ts";

const makeSlotQueue = Effect.fnUntraced(function* (slotCount: number) {
  const slots = yield* Effect.provide(Slots, layer);
  yield* slots.setCapacity(slotCount);
  const servedNames: Array<string> = [];
  const fibers = new Map<string, Fiber.Fiber<never>>();
  const holdSlot = (name: string) =>
    Effect.scoped(
      slots.acquireSlot.pipe(
        Effect.tap(() => Effect.sync(() => servedNames.push(name))),
        Effect.andThen(Effect.never),
      ),
    );
  return {
    servedNames,
    setCapacity: (newSlotCount: number) => Effect.andThen(slots.setCapacity(newSlotCount), drainFibers),
    addWaiters: (...names: Array<string>) =>
      Effect.andThen(
        Effect.forEach(names, (name) =>
          Effect.map(Effect.forkScoped(holdSlot(name)), (fiber) => fibers.set(name, fiber)),
        ),
        drainFibers,
      ),
    interruptWaiter: (name: string) => Fiber.interrupt(fibers.get(name)!),
  };
});

describe("Slots", () => {
  it.effect("serves in FIFO order, also when a waiter arrives as a slot is released", () =>
    Effect.gen(function* () {
      const queue = yield* makeSlotQueue(1);
      yield* queue.addWaiters("a", "b", "c");
      for (const [released, arriving] of ["ad", "be", "cf"])
        yield* Effect.all([queue.interruptWaiter(released!), queue.addWaiters(arriving!)]);
      expect(queue.servedNames).toEqual(["a", "b", "c", "d"]);
    }),
  );

  it.effect("a waiter that is cancelled takes no slot and blocks no other", () =>
    Effect.gen(function* () {
      const queue = yield* makeSlotQueue(1);
      yield* queue.addWaiters("a", "head", "b", "middle", "c");
      yield* Effect.all([queue.interruptWaiter("head"), queue.interruptWaiter("middle"), drainFibers]);
      expect(queue.servedNames).toEqual(["a"]);
      yield* Effect.all([queue.interruptWaiter("a"), drainFibers, queue.interruptWaiter("b"), drainFibers]);
      expect(queue.servedNames).toEqual(["a", "b", "c"]);
    }),
  );

  it.effect("raising the capacity admits waiters at once, and lowering it revokes no slot", () =>
    Effect.gen(function* () {
      const queue = yield* makeSlotQueue(1);
      yield* queue.addWaiters("a", "b", "c", "d");
      yield* queue.setCapacity(3);
      expect(queue.servedNames).toEqual(["a", "b", "c"]);
      yield* Effect.all([queue.setCapacity(1), queue.interruptWaiter("a"), queue.interruptWaiter("b"), drainFibers]);
      expect(queue.servedNames).toEqual(["a", "b", "c"]);
      yield* Effect.all([queue.interruptWaiter("c"), drainFibers]);
      expect(queue.servedNames).toEqual(["a", "b", "c", "d"]);
    }),
  );
});

describe("subagents", () => {
  it.effect("six run at once, and the next starts when one ends", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const jobs = yield* Effect.forEach("abcdefgh".split(""), (prompt) => app.subagents.spawn({ prompt }));
      yield* Effect.all([app.turn("f"), drainFibers]);
      expect(jobs.map(({ id }) => app.state(id).status)).toEqual([
        ...Array<string>(6).fill("running"),
        "queued",
        "queued",
      ]);
      expect((yield* app.subagents.cancel(jobs[6]!.id)).status).toBe("cancelled");
      (yield* app.turn("c")).answer("Done.");
      yield* app.turn("h");
      expect(
        app.workers.turns
          .map(({ text }) => text)
          .toSorted()
          .join(""),
      ).toBe("abcdefh");
    }),
  );

  it.effect("a follow-up takes no slot", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ slots: 1 });
      const { id } = yield* app.finish("first");
      const holder = yield* app.run("holder");
      const job = yield* app.subagents.followUp(id, "again");
      (yield* app.turn("again")).answer("Again.");
      expect(yield* job.result).toMatchObject({ status: "completed", turn: 2 });
      expect(holder.turn.running).toBe(true);
    }),
  );

  it.effect("a change to subagents.slots applies with the next call", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ slots: 1 });
      yield* Effect.all([app.run("a"), app.subagents.spawn({ prompt: "b" })]);
      app.configure({ slots: 2 });
      const last = yield* app.subagents.spawn({ prompt: "c" });
      yield* Effect.all([app.turn("b"), drainFibers]);
      expect(app.state(last.id).status).toBe("queued");
    }),
  );

  it.effect("no more than 256 may wait", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ slots: 1 });
      const spawn = app.subagents.spawn({ prompt: "wait" });
      const results = yield* Effect.replicateEffect(Effect.result(spawn), 260, { concurrency: "unbounded" });
      const jobs = results.flatMap((result) => (result._tag === "Success" ? [result.success] : []));
      expect(jobs).toHaveLength(257);
      expect((yield* Effect.flip(spawn)).message).toContain("More than 256 subagents would be waiting");
      yield* app.subagents.cancel(jobs[9]!.id);
      expect((yield* Effect.flip(app.batches.parallel([{ prompt: "x" }, { prompt: "y" }]))).message).toContain("256");
      yield* spawn;
      expect(yield* app.store.ids).toHaveLength(258);
    }),
  );
});

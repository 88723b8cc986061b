import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { formatBatch } from "../../src/domain/format/Result.ts";
import { drainFibers, startApp } from "../support/app.ts";
import { getStatuses, makeTask } from "../support/batches.ts";

const FINISH_PROMPT = "Your last turn did not complete.";

const getMessage = (call: Effect.Effect<unknown, { readonly message: string }>) =>
  Effect.map(Effect.flip(call), ({ message }) => message);

it.effect("after a restart a batch is collected, and a retry runs only what did not complete, with its claims", () =>
  Effect.gen(function* () {
    const app = yield* startApp();
    const tasks = ["done", "running", "queued"].map((id) => makeTask(id, id));
    const { id, subagentIds } = yield* app.batches.claimed(tasks, { concurrency: 1, background: true });
    (yield* app.turn("[done]")).answer("First report.");
    yield* app.turn("[running]");
    expect(yield* getMessage(app.batches.retry(id))).toContain("still running");
    yield* app.shutDown;

    const next = yield* startApp({}, app.home);
    const stored = yield* next.batches.collect(id);
    expect([stored.status, ...getStatuses(stored)]).toEqual(["cancelled", "completed", "cancelled", "cancelled"]);
    expect(formatBatch(stored)).toContain(`multi_task {"action":"retry","batchId":"${id}"}`);

    const job = yield* next.batches.retry(id);
    expect(job.subagentIds).toEqual(subagentIds);
    const continued = yield* next.turn(FINISH_PROMPT);
    expect(next.workers.running()).toEqual([continued]);
    expect((yield* next.locks.listClaims).flatMap(({ paths }) => paths)).toEqual(
      ["running", "queued"].map((name) => join(app.cwd, name)),
    );
    continued.answer("Second report.");
    const started = yield* next.turn("[queued]");
    expect(started.text).toContain(`- ${join(app.cwd, "queued")}`);
    started.answer("Third report.");
    expect((yield* job.result).status).toBe("completed");
    expect(yield* next.locks.listClaims).toEqual([]);

    yield* next.shutDown;
    const last = yield* startApp({}, app.home);
    const reports = (yield* last.batches.collect(id)).tasks.map(({ result }) => result?.report);
    expect(reports).toEqual(["First report.", "Second report.", "Third report."]);
    expect(yield* getMessage(last.batches.retry(id))).toContain("has completed");
  }),
);

it.effect("a retry replaces a task that is not reusable, and skips one that a follow-up completed", () =>
  Effect.gen(function* () {
    const app = yield* startApp();
    const job = yield* app.batches.parallel([{ prompt: "terminated" }, { prompt: "followed up" }]);
    const [terminatedId, followedUpId] = job.subagentIds;
    yield* app.turn("terminated");
    yield* app.subagents.terminate(terminatedId!);
    (yield* app.turn("followed up")).fail("Bad request");
    yield* job.result;
    const followUp = yield* app.subagents.followUp(followedUpId!, "finish");
    (yield* app.turn("finish")).answer("Finished.");
    yield* followUp.result;

    app.workers.turns.length = 0;
    const retry = yield* app.batches.retry(job.id);
    (yield* app.turn("terminated")).answer("Replaced.");
    expect((yield* retry.result).tasks.map(({ result }) => result?.report)).toEqual(["Replaced.", "Finished."]);
    expect(retry.subagentIds).not.toContain(terminatedId);
  }),
);

it.effect("a retry of a chain continues its failed step, and then runs the skipped ones", () =>
  Effect.gen(function* () {
    const app = yield* startApp();
    const job = yield* app.batches.chain(["one", "two {previous}", "three {previous}"].map((prompt) => ({ prompt })));
    (yield* app.turn("one")).answer("A");
    (yield* app.turn("two A")).fail("Bad request");
    expect(getStatuses(yield* job.result)).toEqual(["completed", "failed", "skipped"]);
    const retry = yield* app.batches.retry(job.id);
    (yield* app.turn(FINISH_PROMPT)).answer("B");
    (yield* app.turn("three B")).answer("C");
    expect((yield* retry.result).tasks.map(({ result }) => result?.report)).toEqual(["A", "B", "C"]);
  }),
);

it.effect("a stored batch is refused for a path or another conversation, and is removed with its last run", () =>
  Effect.gen(function* () {
    const app = yield* startApp({ keepOpen: false });
    const job = yield* app.batches.parallel([{ prompt: "a" }, { prompt: "b" }]);
    for (const prompt of ["a", "b"]) (yield* app.turn(prompt)).answer("Done.");
    yield* Effect.andThen(job.result, drainFibers);
    expect(yield* getMessage(app.batches.find(`../batches/${job.id}`))).toContain("There is no batch");
    const other = yield* startApp({}, app.home, { sessionId: "other" });
    expect(yield* getMessage(other.batches.retry(job.id))).toContain("another conversation");

    yield* app.retention.remove(job.subagentIds.slice(0, 1));
    expect((yield* app.batches.collect(job.id)).status).toBe("completed");
    yield* app.retention.remove(job.subagentIds.slice(1));
    expect(readdirSync(join(app.agentDir, "subagents/batches"))).toEqual([]);
  }),
);

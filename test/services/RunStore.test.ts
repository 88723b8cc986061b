import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as TestClock from "effect/testing/TestClock";
import { advanceClock, drainFibers, startApp, type TestApp } from "../support/app.ts";

const getRecordPath = (app: TestApp, id: string) => join(app.store.files(id).dir, "run.json");
const readRecord = (app: TestApp, id: string) =>
  JSON.parse(readFileSync(getRecordPath(app, id), "utf8")) as { owner: object };
const editRecord = (app: TestApp, id: string, change: object) =>
  writeFileSync(getRecordPath(app, id), JSON.stringify({ ...readRecord(app, id), ...change }));
/** A run's age is that of its directory, so the TestClock has to start at the real time. */
const setClockToNow = Effect.suspend(() => TestClock.setTime(Date.now()));

describe("stored runs", () => {
  it.effect("are private, carry a format version, and keep each turn's report", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id, result } = yield* app.finish("first");
      const job = yield* app.subagents.followUp(id, "second");
      (yield* app.turn("second")).answer("Second.");
      const paths = [result.reportPath!, (yield* job.result).reportPath!];
      expect(paths.map((path) => readFileSync(path, "utf8"))).toEqual(["Report on first", "Second."]);
      expect(readRecord(app, id)).toMatchObject({ formatVersion: 2, status: "completed", turn: 2 });
      expect(statSync(result.runDir).mode & 0o777).toBe(0o700);
    }),
  );

  it.effect("concurrent saves are written in call order", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ keepOpen: false });
      const { id, result } = yield* app.finish("look");
      yield* drainFibers;
      const saves = Array.from({ length: 20 }, (_, toolCallCount) => app.store.save({ ...result, toolCallCount }));
      yield* Effect.all(saves, { concurrency: "unbounded" });
      expect(readRecord(app, id)).toMatchObject({ toolCallCount: 19 });
      expect(readdirSync(result.runDir).filter((name) => name.endsWith(".tmp"))).toEqual([]);
    }),
  );

  it.effect("reading one in a newer format fails with an error that asks for an update", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ keepOpen: false });
      const { id } = yield* app.finish("look");
      editRecord(app, id, { formatVersion: 3 });
      expect((yield* Effect.flip(app.store.read(id))).message).toMatch(/run\.json: .*newer format.*Update/);
    }),
  );

  it.effect.each(["", '{"formatVersion":1,"own', "null", '{"formatVersion":1}'])(
    "a damaged one affects only itself: %j",
    (content) =>
      Effect.gen(function* () {
        const app = yield* startApp({ keepOpen: false });
        const [bad, good] = yield* Effect.all([app.finish("bad"), app.finish("good")]);
        writeFileSync(getRecordPath(app, bad.id), content);
        const next = yield* startApp({}, app.home);
        expect((yield* Effect.flip(next.subagents.output(bad.id))).message).toMatch(
          /run\.json: This stored run is damaged/,
        );
        expect(yield* next.store.list).toMatchObject({
          runs: [{ subagentId: good.id }],
          damaged: [{ subagentId: bad.id }],
        });
        expect((yield* next.subagents.output(good.id)).report).toBe("Report on good");
      }),
  );

  it.effect("an id that is a path, unknown, foreign or running elsewhere is refused as such", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const [foreign, running] = yield* Effect.all([app.finish("foreign"), app.run("running")]);
      editRecord(app, foreign.id, { sessionId: "another" });
      const next = yield* startApp({}, app.home);
      const refusals = {
        [`../subagents/${running.id}`]: "not a subagent id",
        "00000000": "unknown",
        [foreign.id]: "another conversation",
        [running.id]: "another process",
      };
      for (const [id, reason] of Object.entries(refusals))
        expect((yield* Effect.flip(next.subagents.cancel(id))).message).toContain(reason);
    }),
  );

  it.effect("one whose process died reads as failed, with the text of its transcript, and can be resumed", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id } = yield* app.run("interrupted");
      yield* drainFibers;
      const message = { role: "assistant", timestamp: 1, content: [{ type: "text", text: "Half" }] };
      writeFileSync(
        app.store.files(id).transcript,
        `${JSON.stringify({ type: "message", id: "1", parentId: null, message })}\n{"type":"mess`,
      );
      editRecord(app, id, {
        owner: { ...readRecord(app, id).owner, pid: spawnSync(process.execPath, ["--version"]).pid },
      });
      const next = yield* startApp({}, app.home);
      expect(yield* next.store.read(id)).toMatchObject({ status: "failed", released: true, unread: true });
      expect((yield* next.subagents.output(id)).report).toBe("Half");
      expect((yield* next.run("resume", { resumeFrom: id })).turn.spec.history._tag).toBe("Fork");
    }),
  );

  it.effect("if nothing can be written, the result is still returned, with a note", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      writeFileSync(join(app.agentDir, "subagents"), "not a directory");
      const { id, result } = yield* app.finish("look", {}, true);
      expect(result).toMatchObject({ status: "completed", report: "Report on look" });
      expect(result.reportPath).toBeUndefined();
      expect(result.notes.join()).toContain("could not be saved");
      yield* advanceClock("2 minutes");
      expect((yield* app.subagents.output(id)).report).toBe("Report on look");
      expect((yield* (yield* app.subagents.followUp(id, "again")).result).error).toContain("is missing or incomplete");
      expect(yield* app.retention.prune()).toEqual({ removed: [], kept: [] });
    }),
  );

  it.effect.each([true, false])("a report is saved at shutdown if the disk has recovered (keepOpen: %s)", (keepOpen) =>
    Effect.gen(function* () {
      const app = yield* startApp({ keepOpen });
      writeFileSync(join(app.agentDir, "subagents"), "not a directory");
      const { id } = yield* app.finish("look", {}, true);
      rmSync(join(app.agentDir, "subagents"));
      yield* app.shutDown;
      const next = yield* startApp({}, app.home);
      expect(yield* next.subagents.output(id)).toMatchObject({ status: "completed", report: "Report on look" });
    }),
  );

  it.effect("reading a result whose record could not be written does not restore the previous record", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ keepOpen: false });
      const { id, job, turn } = yield* app.run("look", {}, true);
      yield* app.store.read(id);
      const [root, movedRoot] = [join(app.agentDir, "subagents"), join(app.agentDir, "away")];
      renameSync(root, movedRoot);
      writeFileSync(root, "not a directory");
      turn.answer("Done.");
      yield* job.result;
      rmSync(root);
      renameSync(movedRoot, root);
      yield* Effect.all([app.subagents.output(id), app.shutDown]);
      expect(readRecord(app, id)).toMatchObject({ status: "completed", unread: false });
    }),
  );
});

describe("pruning", () => {
  it.effect.each([
    [{}, 7 * 24 * 60],
    [{ retainCompletedMinutes: 60 }, 60],
  ] as const)("removes a run when its retention has expired (%j)", ([settings, minutes]) =>
    Effect.gen(function* () {
      yield* setClockToNow;
      const app = yield* startApp({ ...settings, keepOpen: false });
      const { id, result } = yield* app.finish("old");
      yield* advanceClock((minutes - 5) * 60_000);
      expect((yield* app.retention.prune()).removed).toEqual([]);
      yield* advanceClock("10 minutes");
      expect((yield* app.retention.prune({ dryRun: true })).removed).toEqual([id]);
      expect(existsSync(result.runDir)).toBe(true);
      yield* app.retention.prune();
      expect(existsSync(result.runDir)).toBe(false);
    }),
  );

  it.effect("keeps a run in a newer format, with the reason, and removes a damaged one", () =>
    Effect.gen(function* () {
      yield* setClockToNow;
      const app = yield* startApp({ keepOpen: false });
      const [newer, damaged] = yield* Effect.all([app.finish("newer"), app.finish("damaged")]);
      yield* drainFibers;
      editRecord(app, newer.id, { formatVersion: 3, status: "an unknown status" });
      editRecord(app, damaged.id, { status: "an unknown status" });
      yield* advanceClock("30 days");
      const kept = [{ subagentId: newer.id, reason: "This run was stored in a newer format (formatVersion 3)." }];
      expect(yield* app.retention.prune({ dryRun: true })).toEqual({ removed: [damaged.id], kept });
      expect(yield* app.retention.prune()).toEqual({ removed: [damaged.id], kept });
      // The console deletes through `remove`.
      expect(yield* app.retention.remove([newer.id])).toEqual({ removed: [], kept });
      expect(yield* app.store.ids).toEqual([newer.id]);
    }),
  );

  it.effect("never removes one that is queued, running or open to a follow-up, from another Pi either", () =>
    Effect.gen(function* () {
      yield* setClockToNow;
      const app = yield* startApp({ slots: 1 });
      const started = yield* Effect.all([
        app.finish("reusable"),
        app.run("running"),
        app.subagents.spawn({ prompt: "queued" }),
      ]);
      const ids = started.map(({ id }) => id);
      const other = yield* startApp({}, app.home);
      yield* advanceClock("30 days");
      expect((yield* other.retention.prune()).removed).toEqual([]);
      expect((yield* other.retention.remove(ids)).kept).toHaveLength(3);
      yield* app.shutDown;
      expect((yield* other.retention.prune()).removed.toSorted()).toEqual(ids.toSorted());
    }),
  );
});

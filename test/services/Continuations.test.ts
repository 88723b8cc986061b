import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { CancelSource } from "../../services/CancelSource.ts";
import { formatResult } from "../../src/domain/format/Result.ts";
import { drainFibers, startApp, type TestApp } from "../support/app.ts";
import { writeFiles } from "../support/fixture.ts";
import { FORMAT_1_IDS, installFormat1Fixture } from "../support/formatFixtures.ts";
import { useRepository } from "../support/repository.ts";

const restartApp = (app: TestApp, ...options: [settings?: object, parent?: Parameters<typeof startApp>[2]]) =>
  Effect.andThen(app.shutDown, startApp(options[0], app.home, options[1]));

/** Sends the follow-up `task`, and answers it. `textPrefix` is the start of the message that the subagent gets. */
const finishFollowUp = Effect.fnUntraced(function* (app: TestApp, id: string, task: string, textPrefix = task) {
  const job = yield* app.subagents.followUp(id, task);
  const turn = yield* app.turn(textPrefix);
  turn.answer(`Report on ${task}`);
  return { turn, result: yield* job.result };
});

const getRefusal = (app: TestApp, id: string) =>
  Effect.map(Effect.flip(app.subagents.followUp(id, "again")), ({ message }) => message);

describe("a follow-up", () => {
  it.effect("continues a failed first turn with the call that its result names", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id, job, turn: first } = yield* app.run("edit it", { role: "implement" });
      first.fail("Bad request");
      expect(formatResult(yield* job.result).replaceAll(id, "ID")).toMatch(
        /^Subagent failed: Bad request\nModel: test\/main\n[^]*To continue: subagent_followup {"subagentId":"ID","task":"Continue."}\nReusable subagentId: ID$/,
      );
      const { turn, result } = yield* finishFollowUp(app, id, "Continue.");
      expect(turn.spec).toMatchObject({ tools: first.spec.tools, history: { _tag: "Reopen" } });
      expect(result).toMatchObject({ subagentId: id, status: "completed", turn: 2, role: "implement", notes: [] });
    }),
  );

  it.effect("that the model never answered is to be sent again, because the subagent may not have it", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id, turn } = yield* app.finish("first");
      turn.worker.die();
      app.workers.faults.start = "No worker.";
      const job = yield* app.subagents.followUp(id, "second");
      expect(formatResult(yield* job.result)).toContain(`{"subagentId":"${id}","task":"<the same task>"}`);
    }),
  );

  it.effect("reaches finished, running and queued subagents after a restart, and the queued one gets its prompt", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ slots: 1 });
      mkdirSync(join(app.cwd, "sub"));
      const finished = yield* app.finish("finished", { role: "implement", cwd: "sub" });
      const running = yield* app.run("running");
      const queued = yield* app.subagents.spawn({ prompt: "queued", constraints: ["No new files"] });
      const next = yield* restartApp(app);
      expect(yield* next.subagents.output(running.id)).toMatchObject({ status: "cancelled", cancelledBy: "shutdown" });

      const { turn, result } = yield* finishFollowUp(next, finished.id, "more");
      const { cwd, tools, piSessionId } = finished.turn.spec;
      expect(turn.spec).toMatchObject({ cwd, tools, piSessionId });
      expect(result).toMatchObject({ turn: 2, description: "finished", createdAt: finished.result.createdAt });
      expect(result.totalUsage.input).toBe(2 * finished.result.usage.input);
      expect((yield* finishFollowUp(next, running.id, "go on")).turn.text).toBe("go on");
      expect((yield* finishFollowUp(next, queued.id, "start", "queued")).turn.text).toBe(
        "queued\n\nConstraints:\n- No new files\n\nFollow-up:\nstart",
      );
    }),
  );

  it.effect("that was still queued at a shutdown is named in the stored result", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id } = yield* app.run("first");
      yield* app.subagents.followUp(id, "second", { background: true });
      const next = yield* restartApp(app);
      expect((yield* next.subagents.output(id)).notes).toEqual([expect.stringMatching(/^1 queued follow-up did not/)]);
    }),
  );

  it.effect("gives concurrent calls one actor, and serves them in order", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id } = yield* app.finish("first");
      const next = yield* restartApp(app);
      const jobs = yield* Effect.forEach(["2", "3", "4"], (task) => next.subagents.followUp(id, task), {
        concurrency: 3,
      });
      for (const [index, job] of jobs.entries()) {
        const turn = yield* next.turn(String(index + 2));
        expect(next.workers.running()).toEqual([turn]);
        turn.answer("Done.");
        expect((yield* job.result).turn).toBe(index + 2);
      }
    }),
  );

  it.effect("keeps the worktree with its work, and creates an unused one again", () =>
    Effect.gen(function* () {
      const { root, runShell } = useRepository({ "a.txt": "a" });
      runShell("mv 'my repo' project", root);
      const app = yield* startApp({}, root);
      const unused = yield* app.finish("unused", { role: "implement", worktree: true });
      const used = yield* app.run("used", { role: "implement", worktree: true });
      yield* drainFibers;
      writeFileSync(join(used.turn.spec.cwd, "new.txt"), "work");
      used.turn.answer("Done.");
      yield* used.job.result;
      const next = yield* restartApp(app);
      for (const {
        id,
        turn: { spec },
      } of [unused, used]) {
        const { turn, result } = yield* finishFollowUp(next, id, `continue ${id}`);
        expect([turn.spec.cwd, result.status, result.worktree?.changed]).toEqual([
          spec.cwd,
          "completed",
          id === used.id,
        ]);
      }
      expect(existsSync(join(used.turn.spec.cwd, "new.txt"))).toBe(true);
    }),
  );

  it.effect("in the background has its own notice, and hides no unread report", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      const { id } = yield* app.finish("first", {}, true);
      yield* app.subagents.invalidatePlans;
      const job = yield* app.subagents.followUp(id, "second", { background: true });
      expect(yield* app.subagents.output(id)).toMatchObject({ turn: 1, report: "Report on first" });
      expect(yield* app.store.read(id)).toMatchObject({ unread: true });
      (yield* app.turn("second")).answer("Second report.");
      yield* Effect.andThen(job.result, app.notices.awaitNotice);
      expect(yield* app.notices.takeNotices).toMatchObject([{ subagentId: id, turn: 2, status: "completed" }]);
      expect(yield* app.store.read(id)).toMatchObject({ unread: false });
      expect((yield* app.subagents.output(id)).report).toBe("Second report.");
    }),
  );
});

describe("a stored subagent is checked again", () => {
  it.effect("against the parent, the project's trust and the configuration", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      writeFiles(app.cwd, { ".pi/agents/local.md": "---\ntools: read\n---\nA project role." });
      const writer = yield* app.finish("writer", { role: "implement" });
      const local = yield* app.finish("local", { role: "local" });
      const restricted = yield* restartApp(app, {}, { mode: "plan", trust: "no" });
      expect(yield* getRefusal(restricted, writer.id)).toContain("plan");
      expect(yield* getRefusal(restricted, local.id)).toContain("not trusted");
      expect(yield* getRefusal(yield* startApp({ keepOpen: false }, app.home), local.id)).toContain("keepOpen");
      expect(yield* getRefusal(yield* startApp({}, app.home, { sessionId: "other" }), local.id)).toContain(
        "another conversation",
      );
      expect(yield* restricted.store.read(local.id)).toMatchObject({ turn: 1, status: "completed", reusable: true });
    }),
  );

  it.effect("and says which tools its role has lost, and that its model is gone", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ roles: { custom: { prompt: "A role.", tools: ["read", "bash"] } } });
      const { id, turn } = yield* app.finish("first", { role: "custom" });
      const otherModel = { ...turn.spec.model, id: "other" };
      const settings = { roles: { custom: { prompt: "A role.", tools: ["read"] } } };
      const next = yield* restartApp(app, settings, { model: otherModel, models: () => [otherModel, turn.spec.model] });
      expect((yield* finishFollowUp(next, id, "second")).result).toMatchObject({
        model: "test/main",
        notes: ["It no longer has these tools: bash."],
      });
      const last = yield* restartApp(next, settings, { model: otherModel, models: () => [otherModel] });
      const job = yield* last.subagents.followUp(id, "third");
      expect((yield* job.progress).notes).toContainEqual(
        expect.stringMatching(/test\/main is not available, so it continues on test\/other/),
      );
    }),
  );

  it.effect("and is refused if terminated, open elsewhere, damaged or without its directory", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      mkdirSync(join(app.cwd, "sub"));
      const [terminated, damaged, moved] = yield* Effect.all([
        app.finish("terminated", { role: "implement" }),
        app.finish("damaged"),
        app.finish("moved", { cwd: "sub" }),
      ]);
      const other = yield* startApp({}, app.home);
      expect(yield* getRefusal(other, terminated.id)).toContain("another Pi process has it open");
      yield* app.shutDown;
      yield* other.subagents.terminate(terminated.id);
      writeFileSync(join(damaged.result.runDir, "request.json"), "{");
      rmSync(join(app.cwd, "sub"), { recursive: true });
      expect(yield* getRefusal(other, terminated.id)).toContain(`{"resumeFrom":"${terminated.id}","role":"implement"`);
      expect(yield* getRefusal(other, damaged.id)).toContain("request.json: This stored request is damaged");
      expect(yield* getRefusal(other, moved.id)).toContain("is gone");
    }),
  );
});

it.effect("runs of format version 1 continue, with their claim, purpose and findings", () =>
  Effect.gen(function* () {
    const app = yield* startApp();
    installFormat1Fixture(app);
    const { sessionId } = yield* app.store.read(FORMAT_1_IDS.batch);
    const next = yield* restartApp(app, {}, { sessionId });
    const batch = yield* finishFollowUp(next, FORMAT_1_IDS.batch, "batch task");
    expect(batch.turn.spec.writablePaths).toEqual([join(app.cwd, "src")]);
    expect(batch.result).toMatchObject({ status: "completed", turn: 2, role: "implement" });
    const research = yield* finishFollowUp(next, FORMAT_1_IDS.research, "research");
    expect(research.result).toMatchObject({
      status: "completed",
      findingsPath: join(app.agentDir, "research/72faa418.md"),
    });
    for (const name of ["failed", "cancelled", "followUp"] as const) {
      const { result } = yield* finishFollowUp(next, FORMAT_1_IDS[name], name);
      expect(result).toMatchObject({ status: "completed", turn: name === "followUp" ? 3 : 2 });
    }
    expect(readFileSync(next.store.files(FORMAT_1_IDS.cancelled).transcript, "utf8")).toMatch(
      /Partial report[^]*Report on cancelled/,
    );
  }),
);

it.effect("resumeFrom into a role with fewer tools says so", () =>
  Effect.gen(function* () {
    const app = yield* startApp();
    const { id } = yield* app.finish("first", { role: "implement" });
    expect((yield* app.finish("same", { resumeFrom: id, role: "implement" })).result.notes).toEqual([]);
    expect((yield* app.finish("fewer", { resumeFrom: id })).result.notes).toEqual([
      `The role "explore" lacks tools that subagent ${id} had: bash, edit, write. To keep them, resume with role: "implement".`,
    ]);
  }),
);

it.effect("a cancellation is attributed to its source, also through a batch and for a queued follow-up", () =>
  Effect.gen(function* () {
    const app = yield* startApp();
    const { id, job } = yield* app.run("single");
    const followUp = yield* app.subagents.followUp(id, "queued");
    yield* Effect.provideService(app.subagents.cancel(id), CancelSource, "user");
    expect([yield* job.result, yield* followUp.result]).toMatchObject([
      { cancelledBy: "user" },
      { cancelledBy: "user" },
    ]);
    const batch = yield* app.batches.parallel([{ prompt: "member" }]);
    yield* Effect.provideService(batch.cancel, CancelSource, "escape");
    expect((yield* batch.result).tasks[0]?.result?.cancelledBy).toBe("escape");
    const terminated = yield* app.run("terminated");
    expect(yield* app.subagents.terminate(terminated.id)).toMatchObject({ cancelledBy: "parent", reusable: false });
  }),
);

it.effect("resumeFrom keeps the schema and the verification of unfinished work, in the same role only", () =>
  Effect.gen(function* () {
    const app = yield* startApp();
    const request = { role: "implement", verifyCommand: "true", outputSchema: { type: "object" } };
    const { id, job } = yield* app.run("edit it", request);
    yield* Effect.andThen(job.cancel, job.result);
    const { turn } = yield* app.run("go on", { resumeFrom: id, role: "implement" });
    expect(turn.spec.contract).toMatchObject({
      outputSchema: { type: "object" },
      verification: { commands: ["true"] },
    });
    const review = yield* app.run("review it", { resumeFrom: id, role: "review" });
    expect(review.turn.spec.contract).toEqual({ canAsk: true });
  }),
);

it.effect.each([
  ["goes on working has completed", ["ls"], { status: "completed" }],
  ["only replies still needs input", [], { status: "needs_input", question: "Which name?" }],
] as const)("a subagent that is steered while it asks, and then %s", ([, toolNames, expected]) =>
  Effect.gen(function* () {
    const app = yield* startApp();
    const { id, job, turn } = yield* app.run("name it");
    yield* app.subagents.steer(id, "Use the short name.");
    turn.callTool("contact_supervisor", { message: "Which name?" });
    for (const toolName of toolNames) turn.callTool(toolName, {});
    turn.answer("Reply.");
    expect(yield* job.result).toMatchObject({ ...expected, report: "Reply." });
  }),
);

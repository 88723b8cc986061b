import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { beforeAll, describe, expect, test } from "vitest";
import {
  makeCallReply,
  callMultiTask,
  getToolResults,
  makeSearchTask,
  getStatuses,
  makeTask,
  makeWriteCall,
} from "../support/batches.ts";
import { makeLatch, sharePi, waitUntil } from "../support/harness.ts";
import { makeBashReply, delegate, listStoredIds } from "../support/subagents.ts";

describe("path claims", () => {
  const shared = sharePi({ directory: "home/my project", project: { "src/a/x.ts": "x\n", "src/ab/y.ts": "y\n" } });
  beforeAll(() => {
    const { cwd, root } = shared.fixture;
    symlinkSync("src/a", join(cwd, "alias"));
    symlinkSync("src/a/missing", join(cwd, "dangling"));
    symlinkSync(root, join(cwd, "src/a/exit"));
  });

  /** Runs `body` while a background batch holds its tasks' paths. */
  async function withRunningBatch(tasks: Array<{ task: string }>, body: () => Promise<void>) {
    const { pi, model } = shared;
    for (const { task } of tasks) model.on(task, { hang: true });
    const { batchId } = (await callMultiTask(pi, "start", { tasks, maxConcurrency: 1 })).details;
    await body();
    await callMultiTask(pi, "cancel", { batchId });
    await callMultiTask(pi, "collect", { batchId });
  }

  test("an overlap is refused in any spelling, naming both tasks, before anything starts", async () => {
    const { pi, fixture } = shared;
    const absolute = join(fixture.cwd, "src/a");
    const spellings = ["src", ".", "./src//a/", "src/ab/../a/x.ts", "alias/not/yet", "dangling", "@src/a", absolute];
    const others = [...spellings, "~/my project/src/a", pathToFileURL(absolute).href].map((path) =>
      makeTask("two", path),
    );
    for (const other of [...others, makeSearchTask("two", "src")]) {
      const { text } = await callMultiTask(pi, "run", { tasks: [makeTask("one", "src/a"), other] });
      expect(text, other.paths[0]).toMatch(/"two".*"one".*overlap/);
    }
    expect((await callMultiTask(pi, "run", { tasks: [makeTask("one", "src/a/exit/new")] })).text).toContain(
      "outside the project",
    );
    expect(listStoredIds(fixture)).toEqual([]);
  });

  test("a longer name is no overlap, and research may overlap research", async () => {
    const tasks = [
      makeTask("a", "src/a"),
      makeTask("ab", "src/ab"),
      makeSearchTask("r", "docs"),
      makeSearchTask("s", "docs/api"),
    ];
    expect((await callMultiTask(shared.pi, "run", { tasks })).details.status).toBe("completed");
  });

  test("a task's edit and write stay inside its claim", async () => {
    const { pi, model, fixture } = shared;
    const edit = ["edit", { path: "src/ab/y.ts", edits: [{ oldText: "y", newText: "z" }] }] as const;
    const outside = [edit, makeWriteCall("src/a/../z.ts"), makeWriteCall("src/a/exit/z.ts"), makeWriteCall("~/z.ts")];
    model.on("[confined]", makeCallReply(makeWriteCall("alias/deep/new.ts"), ...outside), "Done.");
    const { details } = await callMultiTask(pi, "run", { tasks: [makeTask("confined", "src/a")] });
    for (const refusal of getToolResults(model, "[confined]").slice(1)) expect(refusal).toContain("outside what");
    expect(details.tasks[0]!.result!.receipt!.changed).toEqual([{ path: "src/a/deep/new.ts", change: "added" }]);
    expect([fixture.read("src/ab/y.ts"), fixture.exists("../../z.ts"), fixture.exists("../z.ts")]).toEqual([
      "y\n",
      false,
      false,
    ]);
  });

  test("an implementation claim, even a queued one, blocks every other writer until it ends", async () => {
    const { pi, model, fixture } = shared;
    const earlier = (await callMultiTask(pi, "run", { tasks: [makeTask("earlier", "src/a")] })).details.tasks[0]!
      .result!;
    await withRunningBatch([makeTask("running", "lib"), makeTask("queued", "src/a")], async () => {
      model.on("[other-writer]", makeCallReply(makeWriteCall("alias/x.ts")), "Done.");
      await delegate(pi, "[other-writer]", { role: "implement" });
      const refusals = [
        await pi.call("write", { path: "alias/x.ts", content: "parent" }),
        await pi.call("edit", { path: "src/a/x.ts", edits: [{ oldText: "x", newText: "parent" }] }),
        await callMultiTask(pi, "run", { tasks: [makeSearchTask("reader", "src")] }),
        await pi.call("subagent_followup", { subagentId: earlier.subagentId, task: "more" }),
      ];
      for (const text of [...refusals.map(({ text }) => text), getToolResults(model, "[other-writer]")[0]]) {
        expect(text).toContain('task "queued"');
      }
      expect(fixture.read("src/a/x.ts")).toBe("x\n");
    });
    expect((await pi.call("write", { path: "src/a/x.ts", content: "parent" })).isError).toBe(false);
    expect((await pi.call("subagent_followup", { subagentId: earlier.subagentId, task: "more" })).isError).toBe(false);
  });

  test("a follow-up claims its paths again", async () => {
    const { pi, model } = shared;
    const { subagentId } = (await callMultiTask(pi, "run", { tasks: [makeTask("back", "src/ab")] })).details.tasks[0]!
      .result!;
    const writeAttempted = makeLatch();
    model.on("[holding]", { after: writeAttempted, text: "Done." });
    model.on(
      "[competitor]",
      { after: model.waitForRequest("[holding]"), calls: [makeWriteCall("src/ab/y.ts")] },
      () => (writeAttempted.open(), "Done."),
    );
    await pi.calls([
      ["subagent_followup", { subagentId, task: "[holding]" }],
      ["spawn_subagent", { prompt: "[competitor]", role: "implement" }],
    ]);
    expect(getToolResults(model, "[competitor]")[0]).toContain('claimed by task "back"');
  });

  test("a research claim blocks only implementation tasks", async () => {
    const { pi } = shared;
    await withRunningBatch([makeSearchTask("reading", "src")], async () => {
      expect((await pi.call("write", { path: "src/free.ts", content: "parent" })).isError).toBe(false);
      expect((await callMultiTask(pi, "run", { tasks: [makeSearchTask("also", "src/a")] })).isError).toBe(false);
      expect((await callMultiTask(pi, "run", { tasks: [makeTask("writer", "src/a")] })).text).toMatch(
        /"writer".*"reading"/,
      );
    });
  });
});

describe("the shared checkout", () => {
  const shared = sharePi({ project: { "user.txt": "u\n", "one.txt": "1\n", "two.txt": "2\n", "src/s.txt": "s\n" } });

  test("one task's Git commands discard neither its sibling's nor the user's edits", async () => {
    const { pi, model, fixture } = shared;
    fixture.write({ "user.txt": "the user's edit\n", "notes.txt": "the user's notes\n" });
    const unsafeCommands = [
      "git stash",
      "git -C . stash -u",
      "cd src && git reset --hard",
      "git checkout .",
      "git clean -fd",
    ];
    unsafeCommands.push("git restore two.txt", "git switch -c other", "git add -A", "git commit -am everything");
    const safeCommands = ["git stash list", "git clean -n", "git restore one.txt"];
    model.on("[sibling]", makeCallReply(makeWriteCall("two.txt", "the sibling's edit\n")), "Done.");
    model.on(
      "[destructive]",
      { after: model.waitForRequest("[sibling]", 2), calls: [makeWriteCall("one.txt")] },
      ...[...unsafeCommands, ...safeCommands].map((command) => makeBashReply(command)),
      "Done.",
    );
    const { details } = await callMultiTask(pi, "run", {
      tasks: [makeTask("destructive", "one.txt"), makeTask("sibling", "two.txt")],
    });
    const refused = getToolResults(model, "[destructive]").map((text) =>
      /was not run.*(`git (show|add) |with the edit tool)/.test(text),
    );
    expect(refused).toEqual([false, ...unsafeCommands.map(() => true), ...safeCommands.map(() => false)]);
    expect(fixture.git("status", "--porcelain", "--branch")).toBe("## main\n M two.txt\n M user.txt\n?? notes.txt\n");
    expect(details.tasks.map(({ result }) => result!.receipt!.changed.map(({ path }) => path))).toEqual([
      [],
      ["two.txt"],
    ]);
  });

  test("a reviewer is guarded too, and the parent is not", async () => {
    const { pi, model, fixture } = shared;
    fixture.write({ "user.txt": "the user's edit\n" });
    model.on("[review]", makeBashReply("git stash"), "Done.");
    await pi.call("subagent", { agent: "spec-reviewer", task: "[review]" });
    expect(getToolResults(model, "[review]")[0]).toContain("was not run");
    expect((await pi.call("bash", { command: "git stash && git stash pop" })).isError).toBe(false);
  });

  test("the receipt shows what happened, not what the subagent says, and leaves Git as it was", async () => {
    const { pi, model, fixture } = shared;
    fixture.write({ "user.txt": "staged\n", "dirty.txt": "dirty\n" });
    fixture.git("add", "user.txt");
    const index = fixture.read(".git/index");
    model.on(
      "[false-report]",
      makeBashReply("echo more >> dirty.txt; rm src/s.txt; touch user.txt"),
      makeBashReply("exit 3"),
      "I wrote fix.ts.",
    );
    const { text, details } = await delegate(pi, "[false-report]", { role: "implement" });
    expect(details.receipt).toEqual({
      changed: [
        { path: "dirty.txt", change: "modified" },
        { path: "src/s.txt", change: "deleted" },
      ],
      unattributed: [],
      failedCommands: [{ command: "exit 3", exitCode: 3 }],
      linesAdded: 1,
      linesRemoved: 1,
    });
    expect(text).toContain(
      "Files changed: dirty.txt (modified), src/s.txt (deleted)\n- Lines: +1 -1\n- Command failed (exit 3): exit 3",
    );
    expect([fixture.read(".git/index"), fixture.git("stash", "list")]).toEqual([index, ""]);
  });

  test("every turn that could write has a receipt, also one that failed, and no other has", async () => {
    const { pi, model } = shared;
    model.on("[breaks]", makeBashReply("touch before-failing"), { status: 400 });
    expect((await pi.call("subagent", { agent: "fact-finder", task: "[breaks]" })).text).toContain(
      "before-failing (added)",
    );
    expect((await delegate(pi, "x", { role: "implement" })).text).toContain("Files changed: none");
    expect((await delegate(pi, "x")).details.receipt).toBeUndefined();
  });

  test("a change that either task could have made outside every claim is listed once, on the batch", async () => {
    const { pi, model } = shared;
    // Each command waits for the other's marker, so both are running when the stray file appears.
    const awaitFile = (name: string) => `until [ -e ../${name} ]; do sleep 0.01; done`;
    const commands = {
      p: `${awaitFile("q-began")}; touch stray.lock ../p-done`,
      q: `touch ../q-began; ${awaitFile("p-done")}`,
    };
    for (const [id, command] of Object.entries(commands)) {
      model.on(`[${id}]`, makeBashReply(command), makeCallReply(makeWriteCall(id)), "Done.");
    }
    const { text, details } = await callMultiTask(pi, "run", { tasks: [makeTask("p", "p"), makeTask("q", "q")] });
    expect([getStatuses(details), details.unclaimedChanges]).toEqual([["completed", "completed"], ["stray.lock"]]);
    expect(text.match(/.*stray\.lock/g)).toEqual(["Changed outside every claim, author unknown: stray.lock"]);
    expect(details.tasks.map(({ result }) => result!.receipt!.changed.map(({ path }) => path))).toEqual([["p"], ["q"]]);
  });

  test("a change that the parent's shell may have made is unattributed", async () => {
    const { pi, model, fixture } = shared;
    model.on("[beside]", makeBashReply("touch ../began; until [ -e ../release ]; do sleep 0.01; done"), "Done.");
    const { subagentId } = (await delegate(pi, "[beside]", { role: "implement", background: true })).details;
    await waitUntil(() => existsSync(join(fixture.cwd, "../began")));
    await pi.calls([["bash", { command: "touch by-shell" }], makeWriteCall("by-write")]);
    fixture.write({ "../release": "" });
    await pi.call("subagent_wait", { subagentIds: [subagentId], timeoutMs: 60_000 });
    const { details } = await pi.call("subagent_output", { subagentId });
    expect(details.receipt).toMatchObject({ changed: [], unattributed: ["by-shell"] });
  });
});

import { chmodSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { makeCallReply, getToolResults, makeWriteCall } from "../support/batches.ts";
import { restartPi, runCommand, sharePi, waitUntil, usePi, type Fixture } from "../support/harness.ts";
import { spawnInBackground, makeBashReply, delegate, listStoredIds, readStoredRun } from "../support/subagents.ts";

const ISOLATED = { role: "implement", isolation: "worktree" };

/** Runs a command of the result as it is printed, from another directory. */
async function runPrintedCommand(fixture: Fixture, text: string, label: string) {
  const command = new RegExp(`^${label} with: (.*)$`, "m").exec(text)![1]!;
  const exit = await runCommand(fixture, "sh", ["-c", command], { cwd: fixture.home });
  expect(exit, command).toMatchObject({ code: 0 });
  return exit.stdout;
}

const listRemnants = (fixture: Fixture) => [
  ...fixture.git("branch", "--list", "subagent/*").split("\n").filter(Boolean),
  ...(fixture.exists(`${fixture.cwd}-worktrees`) ? ["directory"] : []),
];

function writeHook(fixture: Fixture, name: string, script: string) {
  fixture.write({ [`.git/hooks/${name}`]: `#!/bin/sh\n${script}\n` });
  chmodSync(join(fixture.cwd, ".git/hooks", name), 0o755);
}

describe("in a project whose path has special characters", () => {
  const shared = sharePi({
    directory: "it's my $project 项目",
    project: { "a.txt": "a\n" },
    agent: { "agents/apart.md": "---\ntools: read, write\nisolation: worktree\n---\nYou write files." },
  });

  test("the work of every turn is committed, and the three commands work as printed", async () => {
    const { pi, model, fixture } = shared;
    model.on(
      "[first]",
      makeCallReply(makeWriteCall("one.txt")),
      makeBashReply("echo shell > two.txt"),
      "Wrote two files.",
    );
    const first = await delegate(pi, "[first]", ISOLATED);
    const { subagentId } = first.details;
    const path = `${fixture.cwd}-worktrees/subagent-${subagentId}`;
    expect(first.details.worktree).toMatchObject({ path, branch: `subagent/${subagentId}`, changed: true });
    expect(first.text).toContain("Files changed: one.txt (added), two.txt (added)");
    expect((await model.waitForRequest("[first]")).prompts[0]).toContain(
      `${path}, on the branch subagent/${subagentId}`,
    );
    expect(fixture.git("status", "--porcelain")).toBe("");

    model.on("[second]", makeCallReply(makeWriteCall("a.txt", "changed\n")), "Changed a.");
    const second = await pi.call("subagent_followup", { subagentId, task: "[second]" });
    expect(second.details.receipt?.changed).toEqual([{ path: "a.txt", change: "modified" }]);

    expect(await runPrintedCommand(fixture, second.text, "Review")).toMatch(/\+changed.*\+written.*\+shell/s);
    await runPrintedCommand(fixture, second.text, "Integrate");
    expect(["a.txt", "one.txt", "two.txt"].map(fixture.read)).toEqual(["changed\n", "written\n", "shell\n"]);
    await runPrintedCommand(fixture, second.text, "Discard");
    expect(fixture.exists(path)).toBe(false);
    expect(fixture.git("branch", "--list", `subagent/${subagentId}`)).toBe("");

    for (const late of [
      await pi.call("subagent_followup", { subagentId, task: "[late]" }),
      await delegate(pi, "[late]", { resumeFrom: subagentId }),
    ]) {
      expect(late).toMatchObject({ isError: true, text: expect.stringMatching(/worktree.* is gone/) });
    }
    expect(model.getRequests("[late]")).toEqual([]);
  });

  test("the subagent reaches neither the main checkout nor another branch", async () => {
    const { pi, model, fixture } = shared;
    const before = fixture.read("a.txt");
    model.on(
      "[escape]",
      makeCallReply(makeWriteCall(join(fixture.cwd, "a.txt"))),
      makeBashReply("ln -s ../../it*目 link"),
      makeCallReply(["edit", { path: "link/a.txt", edits: [{ oldText: before, newText: "x" }] }]),
      makeBashReply("git checkout -b mine"),
      makeBashReply("cd link && git reset --hard"),
      "Gave up.",
    );
    await delegate(pi, "[escape]", ISOLATED);
    const [absolute, , linked, switched, reset] = getToolResults(model, "[escape]");
    for (const refusal of [absolute, linked]) expect(refusal).toContain("outside what this subagent may write");
    expect(switched).toContain("where your work is collected");
    expect(reset).toContain("not your worktree");
    expect(fixture.read("a.txt")).toBe(before);
  });

  test("resumeFrom continues in the source's worktree, unless it is given another cwd", async () => {
    const { pi, model, fixture } = shared;
    model.on("[source]", makeCallReply(makeWriteCall("source.txt", "from the source\n")), "Done.");
    const { subagentId, worktree } = (await delegate(pi, "[source]", ISOLATED)).details;
    model.on("[resumed]", makeBashReply("cp source.txt copy.txt"), "Copied.");
    const resumed = await delegate(pi, "[resumed]", { role: "implement", resumeFrom: subagentId });
    expect(resumed.details.worktree?.path).toBe(worktree!.path);
    expect(fixture.git("show", `${worktree!.branch}:copy.txt`)).toBe("from the source\n");
    const moved = await delegate(pi, "[moved]", { resumeFrom: subagentId, cwd: "." });
    expect([moved.details.cwd, moved.details.worktree]).toEqual([fixture.cwd, undefined]);
  });

  test("six concurrent subagents each get their own worktree", async () => {
    const { pi, model, fixture } = shared;
    model.on("[six]", ({ prompts }) => makeCallReply(makeWriteCall("n.txt", prompts[0]!.slice(6, 7))), "Done.");
    const numbers = ["1", "2", "3", "4", "5", "6"];
    const results = await pi.calls(numbers.map((n) => ["spawn_subagent", { prompt: `[six] ${n}`, ...ISOLATED }]));
    expect(results.map(({ details }) => fixture.git("show", `${details.worktree!.branch}:n.txt`))).toEqual(numbers);
  });

  test("a role's isolation applies unless the call gives cwd, and a call cannot give both", async () => {
    const { pi } = shared;
    for (const parameters of [{}, { isolation: "none" }]) {
      expect((await delegate(pi, "x", { role: "apart", ...parameters })).details.worktree).toBeDefined();
    }
    expect((await delegate(pi, "x", { role: "apart", cwd: "." })).details.worktree).toBeUndefined();
    const both = await delegate(pi, "x", { ...ISOLATED, cwd: "." });
    expect(both).toMatchObject({ isError: true, text: expect.stringContaining("cannot be used together") });
  });

  test("a cancelled turn's work is committed", async () => {
    const { pi, model, fixture } = shared;
    model.on("[cancelled]", makeCallReply(makeWriteCall("half.txt")), { hang: true });
    const subagentId = await spawnInBackground(pi, "[cancelled]", ISOLATED);
    await model.waitForRequest("[cancelled]", 2);
    await pi.call("subagent_cancel", { subagentId });
    expect(fixture.git("show", `subagent/${subagentId}:half.txt`)).toBe("written\n");
  });

  test("subagent and parent are told that uncommitted work is not in the worktree", async () => {
    const { pi, model, fixture } = shared;
    expect((await delegate(pi, "x", ISOLATED)).text).not.toContain("uncommitted");
    fixture.write({ "draft.txt": "draft" });
    expect((await delegate(pi, "[dirty]", ISOLATED)).text).toContain("uncommitted work is not in the worktree");
    expect((await model.waitForRequest("[dirty]")).prompts[0]).toContain(
      "uncommitted work, which is not in this worktree",
    );
  });
});

test("when the commit fails, the work stays and the result gives its path and the error", async () => {
  const { pi, model, fixture } = await usePi({ subagents: { keepOpen: false } });
  writeHook(fixture, "pre-commit", "echo The linter objects; exit 1");
  model.on("[work]", makeCallReply(makeWriteCall("work.txt")), "Done.");
  const { text, details } = await delegate(pi, "[work]", ISOLATED);
  expect(text).toContain(details.worktree!.path);
  expect(text).toMatch(/could not be committed.*The linter objects/);
  await pi.quit();
  expect(fixture.read(join(details.worktree!.path, "work.txt"))).toBe("written\n");
});

describe("removal", () => {
  const shared = sharePi();

  test("Esc while the worktree is being created leaves no directory, branch or process", async () => {
    const { pi, model, fixture } = shared;
    // The first request does not wait for the checkout, so a report could complete the turn before the abort.
    model.on("[creating]", { hang: true });
    writeHook(fixture, "post-checkout", "sleep 987");
    onTestFinished(() => writeHook(fixture, "post-checkout", "true"));
    const result = delegate(pi, "[creating]", ISOLATED);
    await waitUntil(() => fixture.running("sleep 987").length);
    await pi.abort();
    expect((await result).details.status).toBe("cancelled");
    expect([listRemnants(fixture), fixture.running("sleep 987")]).toEqual([[], []]);
  });

  // Quits the shared Pi, so it is the last case.
  test("a worktree with no change is removed once no follow-up can reach it", async () => {
    const { pi, model, fixture } = shared;
    const { subagentId } = (await delegate(pi, "x", ISOLATED)).details;
    expect(listRemnants(fixture)).toHaveLength(2);
    await pi.call("subagent_cancel", { subagentId });
    await waitUntil(() => listRemnants(fixture).length === 0);

    model.on("[fails]", { status: 400 });
    expect((await delegate(pi, "[fails]", ISOLATED)).text).toContain("not kept");
    await waitUntil(() => listRemnants(fixture).length === 0);

    await delegate(pi, "x", ISOLATED);
    await pi.quit();
    expect(listRemnants(fixture)).toEqual([]);
  });
});

test.each(["Esc", "quitting"])("%s does not wait for a slow commit hook, and the work stays", async (action) => {
  const { pi, model, fixture } = await usePi();
  writeHook(fixture, "pre-commit", "sleep 987");
  model.on("[work]", makeCallReply(makeWriteCall("work.txt")), "The report.");
  const result = delegate(pi, "[work]", ISOLATED).catch(() => undefined);
  await waitUntil(() => fixture.running("sleep 987").length);
  await (action === "Esc" ? pi.abort() : pi.quit());
  await result;
  const { worktree, reportPath } = readStoredRun(fixture, listStoredIds(fixture)[0]!);
  expect(worktree!.commitError).toContain("cancelled");
  expect([fixture.read(join(worktree!.path, "work.txt")), fixture.read(reportPath!)]).toEqual([
    "written\n",
    "The report.",
  ]);
  expect(fixture.running("sleep 987")).toEqual([]);
});

test("a worktree outside Git, or before the first commit, is refused with what would work", async () => {
  const { pi, model, fixture } = await usePi({ git: false });
  expect((await delegate(pi, "[never]", ISOLATED)).text).toMatch(/needs a Git repository.*git init/s);
  fixture.git("init", "--quiet");
  expect((await delegate(pi, "[never]", ISOLATED)).text).toMatch(/no commit yet.*first commit/);
  expect([model.getRequests("[never]"), listRemnants(fixture)]).toEqual([[], []]);
});

describe("resuming", () => {
  const shared = sharePi();

  test("in a new worktree, it starts from its source's work", async () => {
    const { pi, model, fixture } = shared;
    model.on("[source]", makeCallReply(makeWriteCall("new.txt", "from the source\n")), "Done.");
    const source = (await delegate(pi, "[source]", ISOLATED)).details;
    const { worktree } = (await delegate(pi, "[again]", { ...ISOLATED, resumeFrom: source.subagentId })).details;
    expect(worktree).toMatchObject({ repo: fixture.cwd, path: expect.not.stringContaining(source.subagentId) });
    expect(worktree!.earlierRunIds).toEqual([source.subagentId]);
    expect(fixture.read(join(worktree!.path, "new.txt"))).toBe("from the source\n");
  });

  test("a run that failed before its first edit continues in a new worktree, not in the checkout", async () => {
    const { pi, model, fixture } = shared;
    model.on("[fails]", { status: 400 });
    const source = (await delegate(pi, "[fails]", ISOLATED)).details;
    model.on("[retry]", makeCallReply(makeWriteCall("late.txt", "late\n")), "Done.");
    const { worktree } = (await delegate(pi, "[retry]", { role: "implement", resumeFrom: source.subagentId })).details;
    expect([fixture.exists(join(worktree!.path, "late.txt")), fixture.exists("late.txt")]).toEqual([true, false]);
  });

  // Kills the shared Pi, so it is the last case.
  test("after a crash, the result says where the uncommitted work is", async () => {
    const { pi, model, fixture } = shared;
    model.on("[work]", makeCallReply(makeWriteCall("work.txt", "work\n")), { hang: true });
    const subagentId = await spawnInBackground(pi, "[work]", { ...ISOLATED, description: "Crashes" });
    await model.waitForRequest("[work]", 2);
    const next = await restartPi(fixture, pi, { signal: "SIGKILL" });
    const { text, details } = await next.call("subagent_output", { subagentId });
    expect(text).toContain(`Worktree: ${details.worktree!.path}`);
    expect(text).toContain("could not be committed");
    expect(fixture.read(join(details.worktree!.path, "work.txt"))).toBe("work\n");
  });
});

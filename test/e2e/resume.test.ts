import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  spawnInBackground,
  makeBashReply,
  delegate,
  makeLatch,
  getNotices,
  restartPi,
  waitUntilSettled,
  sharePi,
  waitUntil,
  USAGE,
  usePi,
} from "../support/harness.ts";

const expectRefusal = (message: RegExp) => ({ isError: true, text: expect.stringMatching(message) });

describe("resumeFrom", () => {
  const shared = sharePi({
    project: { "sub/a.txt": "a", "removed/b.txt": "b" },
    agent: {
      "agents/poet.md": "---\ncapability: read-only\n---\nYou are a poet.\n",
      "agents/smith.md": "---\ncapability: read-write\n---\nYou are a smith.\n",
    },
    modelFields: { compat: { supportsMidConvoSystemMessages: true } },
  });

  test("continues a transcript under a new id, role, prompt and tool list, and bills only what is new", async () => {
    const { pi, model } = shared;
    model.on("write a verse", "A verse.");
    model.on("forge it", "Forged.");
    const source = (await delegate(pi, "write a verse", { role: "poet" })).details;
    const { details } = await delegate(pi, "forge it", { role: "smith", resumeFrom: source.subagentId });

    expect(details).toMatchObject({ role: "smith", turn: 1, report: "Forged.", totalUsage: USAGE });
    expect(details.subagentId).not.toBe(source.subagentId);
    const { messages, system, tools } = await model.waitForRequest("forge it");
    expect(messages.slice(1).map(({ text }) => text)).toEqual(["write a verse", "A verse.", "forge it"]);
    expect(system).toContain("You are a smith.");
    expect(system).not.toContain("You are a poet.");
    expect(tools).toContain("write");
    expect((await pi.stats()).tokens.input).toBe(model.billed.input);

    await pi.call("subagent_followup", { subagentId: source.subagentId, task: "another verse" });
    expect((await model.waitForRequest("another verse")).prompts).toEqual(["write a verse", "another verse"]);
  });

  test("takes a source that failed", async () => {
    const { pi, model } = shared;
    model.on("fail first", { calls: [["read", { path: "README.md" }]] }, { status: 400 });
    model.on("try again", ({ results }) => `Still know: ${results[0]}`);
    const resumeFrom = (await delegate(pi, "fail first")).details.subagentId;
    expect((await delegate(pi, "try again", { resumeFrom })).details.report).toContain(
      "Still know: A scratch project.",
    );
  });

  test("refuses a source that is running, and takes it once it is cancelled in the middle of a tool call", async () => {
    const { pi, model, fixture } = shared;
    model.on("run long", makeBashReply("sleep 999"));
    model.on("take over", "Took over.");
    const resumeFrom = await spawnInBackground(pi, "run long", { role: "review" });
    await waitUntil(() => fixture.running("sleep 999").length > 0);
    expect(await delegate(pi, "take over", { resumeFrom })).toMatchObject(expectRefusal(/running[^]*wait/i));

    await pi.call("subagent_cancel", { subagentId: resumeFrom });
    expect((await delegate(pi, "take over", { resumeFrom })).details.report).toBe("Took over.");
    const { messages, tools } = await model.waitForRequest("take over");
    expect(messages.slice(1).map(({ role }) => role)).toEqual(["user", "assistant", "tool", "user"]);
    expect(tools).not.toContain("bash");
  });

  test("runs in its source's directory unless cwd is set, and refuses if that was removed", async () => {
    const { pi, fixture } = shared;
    const resumeFrom = (await delegate(pi, "in there", { cwd: "removed" })).details.subagentId;
    expect((await delegate(pi, "same directory", { resumeFrom })).details.cwd).toBe(join(fixture.cwd, "removed"));
    rmSync(join(fixture.cwd, "removed"), { recursive: true });
    expect(await delegate(pi, "no directory", { resumeFrom })).toMatchObject(expectRefusal(/removed[^]*cwd/));
    expect((await delegate(pi, "new directory", { resumeFrom, cwd: "sub" })).details.cwd).toBe(
      join(fixture.cwd, "sub"),
    );
  });

  test.each([
    ["an unknown id", "0badc0de", /0badc0de[^]*expired/],
    ["a path", "../../sessions", /not a subagent/],
  ])("refuses %s", async (_, resumeFrom, message) => {
    expect(await delegate(shared.pi, "from nothing", { resumeFrom })).toMatchObject(expectRefusal(message));
  });
});

test.each([
  ["a saved", []],
  ["an unsaved", ["--no-session"]],
])('"parent" starts from %s conversation, with the role\'s tools and none of its cost', async (_, args) => {
  const { pi, model } = await usePi({ args });
  await pi.prompt("The password is swordfish.");
  model.on("what do you know?", "Quite a lot.");
  const { details } = await delegate(pi, "what do you know?", { resumeFrom: "parent" });

  expect(details).toMatchObject({ report: "Quite a lot.", totalUsage: USAGE });
  const { prompts, tools, system } = await model.waitForRequest("what do you know?");
  expect(prompts[0]).toBe("The password is swordfish.");
  expect(tools.toSorted()).toEqual(["find", "grep", "ls", "read"]);
  expect(system).not.toContain("spawn_subagent");
  expect((await pi.stats()).tokens.input).toBe(model.billed.input);
});

describe("after a restart", () => {
  test("output, resumeFrom and follow-ups still work, and a damaged run affects only itself", async () => {
    const { pi: first, model, fixture } = await usePi();
    model.on("yesterday's work", "Yesterday's report.");
    const { subagentId } = (await delegate(first, "yesterday's work")).details;
    const damaged = (await delegate(first, "soon damaged")).details;
    const pi = await restartPi(fixture, first);
    fixture.write({ [join(damaged.runDir, "run.json")]: '{"formatVersion": 1, "subag' });

    const output = await pi.call("subagent_output", { subagentId });
    expect(output.text).toBe(`Yesterday's report.\n\nReusable subagentId: ${subagentId}`);
    expect(await delegate(pi, "today's work", { resumeFrom: damaged.subagentId })).toMatchObject(
      expectRefusal(/run\.json/),
    );
    await delegate(pi, "today's work", { resumeFrom: subagentId });
    expect((await model.waitForRequest("today's work")).prompts).toEqual(["yesterday's work", "today's work"]);
    await pi.call("subagent_followup", { subagentId, task: "one more thing" });
    expect((await model.waitForRequest("one more thing")).prompts).toEqual(["yesterday's work", "one more thing"]);
    expect(getNotices(pi)).toEqual([]);
  });

  test("a run that a crash interrupted reads as failed, keeps its text, and can be resumed", async () => {
    const { pi: first, model, fixture } = await usePi();
    model.on("before the crash", makeBashReply("sleep 999", "Notes so far."));
    model.on("after the crash", "Recovered.");
    const subagentId = await spawnInBackground(first, "before the crash", { role: "review" });
    await waitUntil(() => fixture.running("sleep 999").length > 0);
    const pi = await restartPi(fixture, first, { signal: "SIGKILL" });

    expect((await pi.call("subagent_output", { subagentId })).details).toMatchObject({
      status: "failed",
      report: "Notes so far.",
    });
    expect((await delegate(pi, "after the crash", { resumeFrom: subagentId })).details.report).toBe("Recovered.");
    expect((await model.waitForRequest("after the crash")).prompts[0]).toBe("before the crash");
  });

  test("a result that was never announced is announced with the next prompt, once", async () => {
    const { pi: first, model, fixture } = await usePi();
    const done = makeLatch();
    model.on("unannounced task", { after: done, text: "Unread report." });
    model.on("stay busy", { hang: true });
    const subagentId = await spawnInBackground(first, "unannounced task");
    await first.send({ type: "prompt", message: "stay busy" });
    await model.waitForRequest("stay busy");
    done.open();
    await waitUntilSettled(fixture, subagentId);
    const pi = await restartPi(fixture, first, { signal: "SIGKILL" });

    model.on("good morning", "Morning.");
    await pi.prompt("good morning");
    await pi.prompt("good morning again");
    expect(getNotices(pi)).toEqual([[expect.objectContaining({ subagentId, status: "completed" })]]);
    expect(model.getRequests("good morning")).toHaveLength(2);
    expect((await model.waitForRequest("good morning")).prompts.join()).toContain(subagentId);
  });
});

test("a fork of the conversation reaches its subagents, and a new conversation does not", async () => {
  const { pi } = await usePi();
  const { subagentId } = (await delegate(pi, "shared past")).details;
  for (let generation = 0; generation < 2; generation++) {
    await pi.send({ type: "clone" });
    expect((await pi.call("subagent_output", { subagentId })).details.report).toBe("ok");
  }
  expect((await delegate(pi, "forked future", { resumeFrom: subagentId })).details.status).toBe("completed");

  await pi.send({ type: "new_session" });
  const results = await pi.calls([
    ["spawn_subagent", { prompt: "foreign", resumeFrom: subagentId }],
    ["subagent_followup", { subagentId, task: "foreign" }],
    ["subagent_wait", { subagentIds: [subagentId] }],
    ["subagent_output", { subagentId }],
    ["subagent_cancel", { subagentId }],
  ]);
  for (const result of results) expect(result).toMatchObject(expectRefusal(/conversation/));
});

// Continuing work after a crash, and keeping track of it after a compaction.
import { join } from "node:path";
import { expect, test } from "vitest";
import type { Run } from "../../src/domain/Run.ts";
import {
  delegate,
  getRunsDirectory,
  makeBashReply,
  type ModelRequest,
  readStoredRun,
  restartPi,
  sharePi,
  spawnInBackground,
  usePi,
} from "../support/harness.ts";

const shared = sharePi({ modelFields: { contextWindow: 100_000 }, settings: { compaction: { keepRecentTokens: 1 } } });

const findRestatements = ({ prompts }: ModelRequest) => prompts.filter((text) => text.includes("[subagent-ids]"));

test("a result after Esc says who cancelled it, and its call continues it with its tools", async () => {
  const { pi, model, fixture } = shared;
  model.on("long edit", { text: "Halfway.", hang: true });
  model.on("Continue.", makeBashReply("touch continued"), "Finished.");
  const call = delegate(pi, "long edit", { role: "implement" });
  await model.waitForRequest("long edit");
  await pi.abort();
  const { text, details } = await call;
  expect(details).toMatchObject({ status: "cancelled", cancelledBy: "escape" });
  expect(text).toMatch(/^Subagent cancelled by the user, with Esc.*\nModel: scripted\/main/);

  const [, tool, args] = /To continue, if the user asks for it: (\w+) (.*)/.exec(text)!;
  expect((await pi.call(tool!, JSON.parse(args!) as object)).details).toMatchObject({ status: "completed", turn: 2 });
  expect(fixture.exists("continued")).toBe(true);
});

test("subagent_output without an id lists the conversation's subagents, live ones first", async () => {
  const { pi, model } = shared;
  model.on("still working", { hang: true });
  const subagentId = await spawnInBackground(pi, "still working");
  await delegate(pi, "a later one");
  for (const args of [{}, { subagentId: "" }]) {
    const { text, details } = await pi.call<{ runs: Array<Run> }>("subagent_output", args);
    expect(details.runs.map(({ description }) => description)).toEqual(["still working", "a later one", "long edit"]);
    expect(text).toContain(`- ${subagentId} (explore) "still working": running`);
  }
});

test("a compaction is followed by the live ids, and by no request or change of the prefix", async () => {
  const { pi, model } = shared;
  model.on("<conversation>", "A summary.");
  await pi.prompt("Before it.");
  await pi.send({ type: "compact" });
  const requestCount = model.requests.length;
  await pi.prompt("After it.");
  await pi.prompt("Once more.");
  const [first, second, ...rest] = model.requests.slice(requestCount);
  expect(rest).toEqual([]);
  expect(findRestatements(first!)).toEqual([expect.stringContaining('"still working": running')]);
  expect(second!.messages.slice(0, first!.messages.length)).toEqual(first!.messages);
  expect(first!.system).toBe(model.getRequests("Before it.")[0]!.system);
});

test("after a compaction in the middle of a run, the next request has the live ids", async () => {
  const { pi, model } = shared;
  const requestCount = model.requests.length;
  model.on(
    "Fill the context.",
    { calls: [["read", { path: "README.md" }]], usage: { input: 95_000, output: 100 } },
    "Done.",
  );
  model.on("# Conversation", "A summary.");
  await pi.prompt("Fill the context.");
  expect(pi.getEvents("compaction_end")).toHaveLength(2);
  const parentRequests = model.requests.slice(requestCount).filter(({ tools }) => tools.includes("spawn_subagent"));
  expect(parentRequests.map(({ last }) => last.text.includes("[subagent-ids]"))).toEqual([false, true]);
});

test("a crashed run is continued in the background after the host name changed", async () => {
  const { pi, model, fixture } = await usePi();
  model.on("crashes", makeBashReply("echo first step"), { hang: true });
  model.on("go on", makeBashReply("touch continued"), ({ results }) => `Saw ${results[0]}`);
  const subagentId = await spawnInBackground(pi, "crashes", { role: "implement" });
  await model.waitForRequest("crashes", 2);
  const nextPi = await restartPi(fixture, pi, { signal: "SIGKILL" });
  const record = readStoredRun(fixture, subagentId) as Run & { owner?: object };
  const recordFile = join(getRunsDirectory(fixture), subagentId, "run.json");
  fixture.write({ [recordFile]: { ...record, owner: { ...record.owner, host: "previous-name" } } });

  const started = await nextPi.call("subagent_followup", { subagentId, task: "go on", background: true });
  expect(started.text).toContain("Started in the background");
  const { last } = await model.waitForRequest("Subagent completed");
  expect(last.text).toContain(`Subagent completed (implement): "crashes". subagentId: ${subagentId}`);
  expect((await nextPi.call("subagent_output", { subagentId })).details).toMatchObject({
    turn: 2,
    report: expect.stringContaining("Saw first step"),
  });
  expect(fixture.exists("continued")).toBe(true);
});

import { expect, test } from "vitest";
import type { Batch } from "../../src/domain/Batch.ts";
import { callMultiTask, makeCallReply, makeTask, makeWriteCall } from "../support/batches.ts";
import {
  delegate,
  getCost,
  getNotices,
  makeBashReply,
  makeLatch,
  type Pi,
  sharePi,
  spawnInBackground,
  USAGE,
  waitUntil,
  waitUntilSettled,
  writeFiles,
} from "../support/harness.ts";

const makeGate = (blockedCommand: string) => `export default (pi) => {
  pi.on("tool_call", async ({ input }, ctx) => {
    if (input.command === "${blockedCommand}") return { block: true, reason: "Blocked by the gate." };
    if (input.command === "touch approved" && !(await ctx.ui.confirm("Run this?", input.command))) return { block: true };
  });
  pi.registerCommand("spawn", { handler: async (prompt) => pi.events.emit("ming:spawn", { prompt }) });
};`;

const shared = sharePi({
  reloadable: true,
  subagents: { slots: 1 },
  agent: { "extensions/gate.js": makeGate("false") },
});

const getFooter = (pi: Pi) =>
  pi.getEvents("extension_ui_request").findLast((event) => event.method === "setStatus")?.statusText;

/** Waits until the parent has answered the notice with `id`, and returns how many notices had it. */
async function countNotices(pi: Pi, id: string) {
  const findNotices = () =>
    getNotices(pi).flatMap((notices) => notices.filter((notice) => JSON.stringify(notice).includes(id)));
  await waitUntil(() => findNotices().length > 0);
  await pi.prompt("Anything else?");
  return findNotices().length;
}

test("running and queued work, claims, notices and cost carry over, each once", async () => {
  const { pi, model, fixture } = shared;
  const latch = makeLatch();
  model.on("[claimed]", makeCallReply(makeWriteCall("src/a.txt")), { after: latch, text: "Written." });
  const { batchId } = (await callMultiTask(pi, "start", { tasks: [makeTask("claimed", "src")] })).details;
  const queuedId = await spawnInBackground(pi, "queued behind it");
  await model.waitForRequest("[claimed]", 2);

  await pi.reload();
  await pi.reload();
  await waitUntil(() => getFooter(pi) === "subagent 1 run · 1 queued");
  expect(await pi.call(...(makeWriteCall("src/b.txt") as [string, object]))).toMatchObject({
    isError: true,
    text: expect.stringContaining(batchId),
  });
  latch.open();
  expect(await waitUntilSettled(fixture, queuedId)).toMatchObject({ status: "completed" });
  expect([await countNotices(pi, batchId), await countNotices(pi, queuedId)]).toEqual([1, 1]);
  expect((await pi.call<Batch>("multi_task", { action: "collect", batchId })).details.status).toBe("completed");
  expect(model.getRequests("[claimed]")).toHaveLength(2);
  expect((await pi.stats()).cost).toBeCloseTo(model.requests.length * getCost(USAGE), 6);
  expect(pi.getEvents("extension_error")).toEqual([]);
});

test("an open approval is shown again, and its answer is applied", async () => {
  const { pi, model, fixture } = shared;
  model.on("needs approval", makeBashReply("touch approved"), "Approved.");
  const subagentId = await spawnInBackground(pi, "needs approval", { role: "implement" });
  await pi.dialog();
  await pi.reload();
  (await pi.dialog()).answer(true);
  expect(await countNotices(pi, subagentId)).toBe(1);
  expect(fixture.exists("approved")).toBe(true);
});

test("a gate that changed applies to new subagents and to follow-ups, although older work is running", async () => {
  const { pi, model, fixture } = shared;
  fixture.configure({});
  model.on("run true", makeBashReply("true"), ({ results }) => `Result: ${results.at(-1)}`);
  model.on("keeps its worker", { hang: true });
  const runningId = await spawnInBackground(pi, "keeps its worker", { role: "review" });
  const { subagentId, report } = (await delegate(pi, "run true", { role: "review" })).details;
  expect(report).not.toContain("Blocked");

  writeFiles(fixture.agentDir, { "extensions/gate.js": makeGate("true") });
  await pi.reload();
  expect((await delegate(pi, "run true", { role: "review" })).details.report).toContain("Blocked by the gate.");
  expect((await pi.call("subagent_followup", { subagentId, task: "run true" })).details).toMatchObject({
    turn: 2,
    report: expect.stringContaining("Blocked by the gate."),
  });
  expect((await pi.call("subagent_output", { subagentId: runningId })).details.status).toBe("running");
  await pi.call("subagent_cancel", { subagentId: runningId });
  await pi.call("subagent_output", { subagentId: runningId });
});

test("a subagent that a reloaded extension was waiting for is announced to the parent", async () => {
  const { pi, model } = shared;
  const latch = makeLatch();
  model.on("for an extension", { after: latch, text: "Report." });
  await pi.prompt("/spawn for an extension");
  await model.waitForRequest("for an extension");
  await pi.reload();
  latch.open();
  expect(await countNotices(pi, "for an extension")).toBe(1);
});

test("quitting after a reload prints what it cancelled, and leaves no process", async () => {
  const { pi, model, fixture } = shared;
  model.on("never ends", { hang: true });
  const subagentId = await spawnInBackground(pi, "never ends");
  const { sessionId } = await pi.state();
  await pi.reload();
  expect(await pi.quit()).toBe(0);
  await expect.poll(pi.stderr).toContain(`Cancelled 1 subagent:\n  ${subagentId} (explore) never ends\n`);
  expect(pi.stderr()).toContain(`pi --session ${sessionId}`);
  await waitUntil(() => fixture.processes().length === 0);
});

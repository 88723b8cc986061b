import { expect, test } from "vitest";
import {
  spawnInBackground,
  getCost,
  delegate,
  restartPi,
  sharePi,
  waitUntilSettled,
  waitUntil,
  usePi,
  type Model,
  type Pi,
  type Reply,
} from "../support/harness.ts";

const makeToolCallReply = (input: number): Reply => ({ calls: [["ls", {}]], usage: { input, output: 7 } });

async function expectTotalsAsBilled(pi: Pi, model: Model) {
  const { tokens, cost } = await pi.stats();
  expect(tokens).toMatchObject({ input: model.billed.input, output: model.billed.output });
  expect(cost).toBeCloseTo(model.billed.cost, 9);
}

const shared = sharePi({ settings: { retry: { enabled: true, baseDelayMs: 1 } } });

test("with five subagents, one failed and one cancelled, the session's totals equal what the provider billed", async () => {
  const { pi, model, fixture } = shared;
  model.on("plain one", makeToolCallReply(10), { text: "Fine.", usage: { input: 20, output: 3 } });
  model.on("failing one", makeToolCallReply(300), { status: 400 });
  model.on("cancelled one", makeToolCallReply(4000), { hang: true });
  model.on("background one", makeToolCallReply(50_000), "Fine.");
  const [plain, , failed] = await pi.calls(
    ["plain one", "another plain one", "failing one"].map((prompt) => ["spawn_subagent", { prompt }]),
  );
  const cancelled = await spawnInBackground(pi, "cancelled one");
  await model.waitForRequest("cancelled one", 2);
  await pi.call("subagent_cancel", { subagentId: cancelled });
  const background = await spawnInBackground(pi, "background one");
  await waitUntilSettled(fixture, background);
  const outputs = await pi.calls(
    [cancelled, background, background].map((subagentId) => ["subagent_output", { subagentId }]),
  );

  const expectedUsage = { input: 30, output: 10 };
  expect(plain!.details.usage).toMatchObject({ ...expectedUsage, cost: expect.closeTo(getCost(expectedUsage), 9) });
  expect([failed!, ...outputs].map(({ details }) => details.usage.input)).toEqual([300, 4000, 51_000, 51_000]);
  await expectTotalsAsBilled(pi, model);
});

test("a follow-up's result has its own usage, and the subagent's total", async () => {
  const { pi, model } = shared;
  model.on("cheap turn", { text: "Cheap.", usage: { input: 5, output: 1 } });
  model.on("expensive turn", { text: "Expensive.", usage: { input: 700, output: 1 } });
  const { subagentId } = (await delegate(pi, "cheap turn")).details;
  const { details } = await pi.call("subagent_followup", { subagentId, task: "expensive turn" });

  expect(details).toMatchObject({ usage: { input: 700 }, totalUsage: { input: 705 } });
  await expectTotalsAsBilled(pi, model);
});

test("requests that Pi retries are billed once, and leave nothing in the report", async () => {
  const { pi, model } = shared;
  const replies: Reply[] = [{ status: 429 }, { text: "Partial text", cut: true }, { text: "Third attempt." }];
  model.on("flaky", () => replies.shift()!);

  expect((await delegate(pi, "flaky")).details).toMatchObject({ status: "completed", report: "Third attempt." });
  await expectTotalsAsBilled(pi, model);
});

test("what a subagent spent before Pi quit is in the conversation's totals", async () => {
  const { pi, model, fixture } = await usePi();
  model.on("cut off", makeToolCallReply(12_345), { hang: true });
  await spawnInBackground(pi, "cut off");
  await model.waitForRequest("cut off", 2);
  await expectTotalsAsBilled(await restartPi(fixture, pi), model);
});

test("an idle subagent does not pay to keep its prompt cache warm", async () => {
  // Pi refreshes a cache 10 seconds before it expires, if the prompt is expensive enough.
  const { pi, model } = await usePi({ modelFields: { promptCache: { short: 12 } } });
  const expensive = { text: "Expensive.", usage: { input: 2_000_000, output: 1 } };
  model.on("the idle child", expensive);
  model.on("the idle parent", expensive);
  await delegate(pi, "the idle child");
  await pi.prompt("the idle parent");

  // The parent's cache is the newer one, and has been refreshed twice.
  await waitUntil(() => model.getRequests("the idle parent").length >= 3);
  expect(model.getRequests("the idle child")).toHaveLength(1);
});

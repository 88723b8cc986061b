import { expect, test } from "vitest";
import {
  spawnInBackground,
  makeBashReply,
  delegate,
  makeLatch,
  waitUntilSettled,
  sharePi,
  waitUntil,
  type Reply,
  type Step,
} from "../support/harness.ts";

const shared = sharePi({ agent: { "agents/brief.md": "---\ncapability: read-only\nmaxTurns: 2\n---\nBe brief.\n" } });

/** Each request costs $0.002. */
const LIST_REPLY: Reply = { text: "Still looking.", calls: [["ls", {}]] };
const wrapUpOnRequest: Step = ({ last }) => (last.text.includes("Wrap up") ? "My findings so far." : LIST_REPLY);

test("no limit on requests is set by default", async () => {
  shared.model.on("sixty calls", ({ results }) =>
    results.length < 60 ? { calls: [["ls", { limit: 100 + results.length }]] } : "Sixty looks.",
  );
  const { details } = await delegate(shared.pi, "sixty calls");
  expect(details).toMatchObject({ status: "completed", toolCallCount: 60 });
  expect(details.limit).toBeUndefined();
});

test.each([
  ["maxTurns", 5],
  ["maxCostUsd", 0.01],
])("near %s the subagent is told to wrap up, and its findings are returned", async (limit, value) => {
  const { pi, model, fixture } = shared;
  fixture.configure({ limits: { [limit]: value } });
  model.on(`wrap up at ${limit}`, wrapUpOnRequest);
  const { text, details } = await delegate(pi, `wrap up at ${limit}`);

  expect(details).toMatchObject({ status: "completed", report: "My findings so far.", limit });
  expect(text).toContain(limit);
  expect(model.getRequests(`wrap up at ${limit}`).length).toBeLessThanOrEqual(5);
});

test.each([
  ["maxTurns", 3],
  ["maxCostUsd", 0.005],
])("at %s a subagent that continues is stopped, and its text is kept", async (limit, value) => {
  const { pi, model, fixture } = shared;
  fixture.configure({ limits: { [limit]: value } });
  model.on(`ignore ${limit}`, LIST_REPLY);
  const { isError, text, details } = await delegate(pi, `ignore ${limit}`);

  expect(isError).toBe(true);
  expect(details).toMatchObject({ status: "failed", limit });
  expect(text).toMatch(new RegExp(`${limit}[^]*Still looking\\.`));
  expect(model.getRequests(`ignore ${limit}`)).toHaveLength(3);
});

test("a role's limit overrides the general one, and resets for each turn", async () => {
  const { pi, model, fixture } = shared;
  fixture.configure({ limits: { maxTurns: 9 } });
  model.on("limited task", wrapUpOnRequest);
  const { subagentId } = (await delegate(pi, "limited task", { role: "brief" })).details;
  expect(model.getRequests("limited task")).toHaveLength(2);
  await pi.call("subagent_followup", { subagentId, task: "second limited task" });
  expect(model.getRequests("second limited task")).toHaveLength(2);
});

test("at timeoutMinutes the subagent and its command are stopped", async () => {
  const { pi, model, fixture } = shared;
  fixture.configure({ limits: { timeoutMinutes: 0.03 } });
  model.on("overrun", makeBashReply("sleep 999"));
  const { text, details } = await delegate(pi, "overrun", { role: "review" });

  expect(details).toMatchObject({ status: "failed", limit: "timeoutMinutes" });
  expect(text).toContain("timeoutMinutes");
  await waitUntil(() => fixture.running("sleep 999").length === 0);
});

test("endless whitespace fails as stalled, while a silent command and a silent provider do not", async () => {
  const { pi, model, fixture } = shared;
  fixture.configure({ limits: { stallMinutes: 0.03 } });
  const providerLatch = makeLatch();
  model.on("silent command", makeBashReply("until [ -e released ]; do sleep 0.1; done", "\n"), "Tests passed.");
  model.on("silent provider", { after: providerLatch, text: "Sorry for the wait." });
  model.on("whitespace reply", { text: "A real start.", endless: " \n" });
  const silentIds = [
    await spawnInBackground(pi, "silent command", { role: "review" }),
    await spawnInBackground(pi, "silent provider"),
  ];
  await Promise.all([model.waitForRequest("silent command"), model.waitForRequest("silent provider")]);

  const { text, details } = await delegate(pi, "whitespace reply");
  expect(details).toMatchObject({ status: "failed", limit: "stallMinutes" });
  expect(text).toMatch(/stalled[^]*A real start\./);

  fixture.write({ released: "" });
  providerLatch.open();
  for (const id of silentIds) expect((await waitUntilSettled(fixture, id)).status).toBe("completed");
});

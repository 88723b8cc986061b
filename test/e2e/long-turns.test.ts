// What happens in the middle of a turn: steering, retries and compaction.
import { expect, onTestFinished, test } from "vitest";
import {
  spawnInBackground,
  delegate,
  makeLatch,
  waitUntilSettled,
  sharePi,
  usePi,
  type ModelRequest,
} from "../support/harness.ts";

const OPTIONS = {
  modelFields: { contextWindow: 100_000 },
  settings: {
    compaction: { keepRecentTokens: 1 },
    retry: { enabled: true, baseDelayMs: 1, provider: { maxRetries: 0 } },
  },
};
const NEARLY_FULL = { input: 95_000, output: 100 };
const isSummary = ({ system }: ModelRequest) => /summar/i.test(system) && !/subagent/i.test(system);

const shared = sharePi(OPTIONS);

test("a steer that arrives during the report does not replace it", async () => {
  const { pi, model, fixture } = shared;
  const latch = makeLatch();
  model.on("[steer]", { text: "The report.", hold: latch }, "Noted.");
  const subagentId = await spawnInBackground(pi, "[steer]");
  await model.waitForRequest("[steer]");
  await pi.call("subagent_followup", { subagentId, task: "Also this.", steer: true });
  latch.open();
  await waitUntilSettled(fixture, subagentId);
  expect((await pi.call("subagent_output", { subagentId })).details.report).toBe("The report.\n\nNoted.");
});

test("Pi's retries do not count toward maxTurns", async () => {
  const { pi, model, fixture } = shared;
  fixture.configure({ limits: { maxTurns: 2 } });
  onTestFinished(() => fixture.configure({}));
  let remainingFailures = 2;
  model.on("[retry]", { calls: [["ls", {}]] }, () =>
    remainingFailures-- > 0 ? { status: 529, error: "Overloaded" } : "Found.",
  );
  expect((await delegate(pi, "[retry]")).details).toMatchObject({ status: "completed", report: "Found." });
});

test("a full context is not compacted after the report, but before a follow-up", async () => {
  const { pi, model } = shared;
  model.on("[full context]", { calls: [["ls", {}]] }, { text: "Found.", usage: NEARLY_FULL });
  const { subagentId } = (await delegate(pi, "[full context]")).details;
  expect(model.requests.filter(isSummary)).toHaveLength(0);
  await pi.call("subagent_followup", { subagentId, task: "More." });
  expect(model.requests.filter(isSummary).length).toBeGreaterThan(0);
});

test("a subagent continues after an extension has compacted it in the middle of its turn", async () => {
  const extension = `let done = false;
export default (pi) => pi.on("turn_end", (_, ctx) => {
  if (process.env.PI_SUBAGENT_CHILD && !done) { done = true; ctx.compact(); }
});`;
  const { pi, model } = await usePi({ ...OPTIONS, agent: { "extensions/compacts.ts": extension } });
  model.on("[task]", { text: "Looking.", calls: [["read", { path: "README.md" }]] }, "A summary.");
  model.on("Go on with your task", "Finished.");
  const { details } = await delegate(pi, "[task]", { role: "implement" });
  expect(details).toMatchObject({ status: "completed", report: "Finished." });
});

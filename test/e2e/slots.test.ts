import { expect, test } from "vitest";
import { delegate, makeLatch, sharePi } from "../support/harness.ts";

const shared = sharePi();

test("six run at once, in FIFO order, and a cancelled waiter leaves the queue", async () => {
  const { pi, model } = shared;
  const jobs = Array.from({ length: 9 }, (_, index) => ({ prompt: `job ${index}`, done: makeLatch() }));
  for (const { prompt, done } of jobs) model.on(prompt, { after: done, text: "Finished." });
  const listStartedPrompts = () => model.getRequests("job ").map(({ last }) => last.text);
  const ids = (await pi.calls(jobs.map(({ prompt }) => ["spawn_subagent", { prompt, background: true }]))).map(
    ({ details }) => details.subagentId,
  );

  await model.waitForRequest("job ", 6);
  const cancelled = await pi.call("subagent_cancel", { subagentId: ids[6] });
  expect(cancelled.details.status).toBe("cancelled");
  expect(listStartedPrompts().toSorted()).toEqual(jobs.slice(0, 6).map(({ prompt }) => prompt));

  jobs[3]!.done.open();
  await model.waitForRequest("job ", 7);
  expect((await pi.call("subagent_output", { subagentId: ids[8] })).details.status).toBe("queued");
  jobs[0]!.done.open();
  await model.waitForRequest("job ", 8);
  expect(listStartedPrompts().slice(6)).toEqual(["job 7", "job 8"]);
  await pi.calls(ids.map((subagentId) => ["subagent_cancel", { subagentId }]));
});

test("Esc cancels running and queued subagents, and releases their slots", async () => {
  const { pi, model, fixture } = shared;
  fixture.configure({ slots: 1 });
  model.on("hanging task", { hang: true });
  const calls = pi.calls(Array(3).fill(["spawn_subagent", { prompt: "hanging task" }]));
  await model.waitForRequest("hanging task");
  await pi.abort();

  expect((await calls).map(({ details }) => details.status)).toEqual(Array(3).fill("cancelled"));
  expect((await delegate(pi, "next task")).details.status).toBe("completed");
  expect(model.getRequests("hanging task")).toHaveLength(1);
});

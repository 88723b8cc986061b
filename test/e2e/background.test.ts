import { describe, expect, test } from "vitest";
import type { WaitResult } from "../../src/domain/tools/ToolSchemas.ts";
import {
  spawnInBackground,
  delegate,
  makeLatch,
  getNotices,
  runPi,
  waitUntilSettled,
  sharePi,
  waitUntil,
  usePi,
  useFixture,
  type Pi,
} from "../support/harness.ts";

const NOTICE = "[subagent-complete]";
const findNotices = (pi: Pi, id: string) => getNotices(pi).filter((notices) => JSON.stringify(notices).includes(id));
const getStatuses = ({ details }: { details: WaitResult }) => details.runs.map(({ status }) => status);

describe("background work", () => {
  const shared = sharePi();

  test("the id is returned at once, one notice follows, and only subagent_output returns the report", async () => {
    const { pi, model } = shared;
    const done = makeLatch();
    model.on("slow work", { after: done, text: "The slow report." });
    const started = await delegate(pi, "slow work", { background: true });
    const { subagentId } = started.details;
    expect(started.text).toContain(`subagentId: ${subagentId}`);
    await model.waitForRequest("slow work");

    model.on(subagentId, { calls: [["subagent_output", { subagentId }]] }, "Noted.");
    const idle = pi.next((event) => event.type === "agent_settled");
    done.open();
    await idle;

    expect(findNotices(pi, subagentId)).toEqual([[expect.objectContaining({ subagentId, status: "completed" })]]);
    const { messages, last } = model.requests.at(-1)!;
    expect(messages.filter(({ text }) => text.includes("The slow report."))).toEqual([last]);
    expect((await pi.call("subagent_output", { subagentId })).text).toContain("The slow report.");
    expect(findNotices(pi, subagentId)).toHaveLength(1);
  });

  test("the output of a running subagent has its latest calls and text, and does not withdraw its notice", async () => {
    const { pi, model } = shared;
    const done = makeLatch();
    model.on("halfway", { text: "First look.", calls: [["ls", { path: "." }]] }, { after: done, text: "All done." });
    const subagentId = await spawnInBackground(pi, "halfway");
    await model.waitForRequest("halfway", 2);

    const { text } = await waitUntil(async () => {
      const output = await pi.call("subagent_output", { subagentId });
      return output.details.toolCallCount > 0 && output;
    });
    expect(text).toMatch(/running[^]*ls \.[^]*First look\./);
    done.open();
    await waitUntil(() => findNotices(pi, subagentId).length === 1);
  });

  test("a report that the busy parent reads causes no notice and no further request", async () => {
    const { pi, model, fixture } = shared;
    const done = makeLatch();
    model.on("quiet work", { after: done, text: "Quiet report." });
    const subagentId = await spawnInBackground(pi, "quiet work");
    model.on(
      "keep busy",
      async () => (
        done.open(),
        await waitUntilSettled(fixture, subagentId),
        { calls: [["subagent_output", { subagentId }]] }
      ),
      "Got it.",
    );
    await pi.prompt("keep busy");
    await pi.prompt("anything else?");

    expect(findNotices(pi, subagentId)).toEqual([]);
    expect(model.getRequests("keep busy")).toHaveLength(3);
    expect(model.requests.at(-1)!.results.at(-1)).toContain("Quiet report.");
  });

  test("subagents that end while the parent is busy make one message, afterwards", async () => {
    const { pi, model, fixture } = shared;
    const done = makeLatch();
    model.on("sibling one", { after: done, text: "One." });
    model.on("sibling two", { after: done, status: 400 });
    const ids = [await spawnInBackground(pi, "sibling one"), await spawnInBackground(pi, "sibling two")];
    model.on(
      "be busy",
      async () => (done.open(), await Promise.all(ids.map((id) => waitUntilSettled(fixture, id))), "Busy."),
    );
    await pi.prompt("be busy");

    const [notices] = await waitUntil(() => findNotices(pi, ids[0]!).length > 0 && findNotices(pi, ids[0]!));
    expect(notices!.map(({ status }) => status).toSorted()).toEqual(["completed", "failed"]);
  });

  test("subagent_wait waits for any or all, returns states only, and a timeout is not an error", async () => {
    const { pi, model } = shared;
    const [first, second] = [makeLatch(), makeLatch()];
    model.on("fast task", { after: first, text: "Fast task's report." });
    model.on("slow task", { after: second, text: "Slow task's report." });
    const subagentIds = [await spawnInBackground(pi, "fast task"), await spawnInBackground(pi, "slow task")];
    await Promise.all([model.waitForRequest("fast task"), model.waitForRequest("slow task")]);
    const waitUntilOpened = async (latch: { open(): void }, mode?: string) => {
      const waiting = pi.next((event) => event.type === "tool_execution_start");
      const call = pi.call<WaitResult>("subagent_wait", { subagentIds, mode, timeoutMs: 600_000 });
      await waiting;
      latch.open();
      return call;
    };

    const timedOut = await pi.call<WaitResult>("subagent_wait", { subagentIds, timeoutMs: 20 });
    expect(timedOut).toMatchObject({ isError: false, details: { timedOut: true } });
    expect(getStatuses(timedOut)).toEqual(["running", "running"]);
    expect(getStatuses(await waitUntilOpened(first, "wait_any"))).toEqual(["completed", "running"]);
    const all = await waitUntilOpened(second);
    expect(getStatuses(all)).toEqual(["completed", "completed"]);
    expect(all.text).not.toContain("'s report.");

    await waitUntil(() => findNotices(pi, subagentIds[1]!).length === 1);
    await pi.call("subagent_output", { subagentId: subagentIds[1] });
    expect(JSON.stringify(model.requests.at(-1)!.body).split("Slow task's report.")).toHaveLength(2);
  });

  test("Esc during subagent_wait ends only the wait", async () => {
    const { pi, model, fixture } = shared;
    const done = makeLatch();
    model.on("long task", { after: done, text: "Done." });
    const subagentId = await spawnInBackground(pi, "long task");
    const waiting = pi.next((event) => event.type === "tool_execution_start");
    const call = pi.call("subagent_wait", { subagentIds: [subagentId], timeoutMs: 600_000 });
    await waiting;
    await pi.abort();
    await call;

    done.open();
    expect((await waitUntilSettled(fixture, subagentId)).status).toBe("completed");
    await waitUntil(() => findNotices(pi, subagentId).length === 1);
  });

  test("subagent_cancel aborts the request, keeps the text, and is idempotent", async () => {
    const { pi, model } = shared;
    model.on("cancelled task", { text: "An early thought.", calls: [["ls", {}]] }, { hang: true });
    const subagentId = await spawnInBackground(pi, "cancelled task");
    const request = await model.waitForRequest("cancelled task", 2);

    for (let attempt = 0; attempt < 2; attempt++) {
      expect(await pi.call("subagent_cancel", { subagentId })).toMatchObject({
        isError: false,
        details: { status: "cancelled" },
      });
    }
    await waitUntil(() => request.closedAt);
    expect((await pi.call("subagent_output", { subagentId })).text).toContain("An early thought.");
  });

  test.each([
    ["no id", { subagentIds: [] }, /subagentIds|id/],
    ["more than 20 ids", { subagentIds: Array.from({ length: 21 }, (_, index) => String(10_000_000 + index)) }, /20/],
    ["an unknown id", { subagentIds: ["0badc0de"] }, /0badc0de/],
  ])("subagent_wait refuses %s", async (_, args, message) => {
    expect(await shared.pi.call("subagent_wait", args)).toMatchObject({
      isError: true,
      text: expect.stringMatching(message),
    });
  });

  test.each(["subagent_output", "subagent_cancel"])("%s distinguishes an unknown id from a path", async (tool) => {
    const unknown = await shared.pi.call(tool, { subagentId: "0badc0de" });
    expect(unknown).toMatchObject({ isError: true, text: expect.stringMatching(/0badc0de[^]*expired/) });
    const path = await shared.pi.call(tool, { subagentId: "../sessions" });
    expect(path).toMatchObject({ isError: true, text: expect.stringMatching(/not a subagent/) });
  });
});

test("a subagent that ends while the parent compacts is announced afterwards", async () => {
  const { pi, model, fixture } = await usePi({ settings: { compaction: { keepRecentTokens: 1 } } });
  const done = makeLatch();
  model.on("during compaction", { after: done, text: "Ended meanwhile." });
  const subagentId = await spawnInBackground(pi, "during compaction");
  await model.waitForRequest("during compaction");
  await pi.prompt("Something more to compact.");
  model.on("<conversation>", async () => (done.open(), await waitUntilSettled(fixture, subagentId), "A summary."));
  await pi.send({ type: "compact" });

  await waitUntil(() => model.requests.at(-1)!.last.text.includes(NOTICE));
  expect(getNotices(pi)).toHaveLength(1);
  expect(model.requests.at(-1)!.prompts.join()).toContain("A summary.");
});

test.each([
  ["print", ["-p"]],
  ["JSON", ["--mode", "json"]],
])("in %s mode Pi waits for background work, and the model sees the result", async (_, args) => {
  const fixture = await useFixture();
  const { model } = fixture;
  model.on("start work", { calls: [["spawn_subagent", { prompt: "late work", background: true }]] }, "It is running.");
  model.on("late work", {
    after: waitUntil(() => model.getRequests("start work")[1]?.answeredAt),
    text: "The late report.",
  });
  model.on(
    NOTICE,
    ({ last }) => ({ calls: [["subagent_output", { subagentId: /subagentId: (\w{8})/.exec(last.text)![1] }]] }),
    ({ last }) => `I read: ${last.text}`,
  );
  const { code, stdout, stderr } = await runPi(fixture, [...args, "start work"]);

  expect(code, stderr).toBe(0);
  expect(stdout).toContain("I read: The late report.");
  await waitUntil(() => fixture.processes().length === 0);
});

import { describe, expect, test } from "vitest";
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
import { spawnInBackground, getNotices, listStoredIds } from "../support/subagents.ts";

const shared = sharePi({ project: { "src/a.ts": "a\n" } });

const makeTasks = (name: string, count: number) =>
  Array.from({ length: count }, (_, index) => makeTask(`${name}${index}`, `${name}${index}`));
const findNotices = (batchId: string) =>
  getNotices(shared.pi).flatMap((notices) => notices.filter((notice) => JSON.stringify(notice).includes(batchId)));

test("run does both kinds of task, with `model` for implementation only, and sends no notice", async () => {
  const { pi, model, fixture } = shared;
  model.on("[edit]", makeCallReply(makeWriteCall("lib/new.ts")), "Edited.");
  model.on("[look]", "Looked.");
  const tasks = [makeTask("edit", "lib"), makeSearchTask("look", "src")];
  const { text, details, isError } = await callMultiTask(pi, "run", { tasks, model: "scripted/cheap" });
  expect([isError, details.status, fixture.read("lib/new.ts")]).toEqual([false, "completed", "written\n"]);
  expect(text).toContain(`batchId: ${details.batchId}`);
  expect(text).toMatch(/edit \(implementation\): completed\s+Edited\..*look \(research\): completed\s+Looked\./s);
  for (const { result } of details.tasks) expect(text).toContain(`Reusable subagentId: ${result!.subagentId}`);

  const [edit, look] = [await model.waitForRequest("[edit]"), await model.waitForRequest("[look]")];
  expect([edit.model, edit.tools.toSorted()]).toEqual(["cheap", ["bash", "edit", "read", "write"]]);
  expect([look.model, look.tools.toSorted()]).toEqual(["main", ["find", "grep", "ls", "read"]]);
  expect(edit.prompts[0]).toContain(`${fixture.cwd}/lib`);
  expect(look.prompts[0]).toContain(`${fixture.cwd}/src`);

  // A notice for the batch would have come no later than this one.
  await spawnInBackground(pi, "x");
  await waitUntil(() => getNotices(pi).length);
  expect(findNotices(details.batchId)).toEqual([]);
});

test("one failure does not stop the rest", async () => {
  const { pi, model } = shared;
  model.on("[fail0]", { status: 400, error: "Out of credit" });
  model.on("[fail1]", { text: "" });
  const { text, details, isError } = await callMultiTask(pi, "run", { tasks: makeTasks("fail", 3), maxConcurrency: 1 });
  expect([isError, details.status, getStatuses(details)]).toEqual([true, "failed", ["failed", "failed", "completed"]]);
  expect(text).toContain("Out of credit");
});

test("start returns at once, runs three at a time, and gives one notice before collect", async () => {
  const { pi, model } = shared;
  const latch = makeLatch();
  model.on(/\[slow\d\]/, { after: latch, text: "A slow report." });
  const { batchId } = (await callMultiTask(pi, "start", { tasks: makeTasks("slow", 8) })).details;
  await model.waitForRequest(/\[slow\d\]/, 3);
  for (const action of ["status", "collect"]) {
    const early = await callMultiTask(pi, action, { batchId });
    expect(getStatuses(early.details)).toEqual([...Array(3).fill("running"), ...Array(5).fill("queued")]);
  }
  const firstEventIndex = pi.events.length;
  latch.open();
  await pi.next(({ type }) => type === "agent_settled", firstEventIndex);
  const { text, details } = await callMultiTask(pi, "collect", { batchId });
  expect(text.match(/A slow report\./g)).toHaveLength(8);
  expect(findNotices(batchId)).toMatchObject([{ _tag: "Batch", status: "completed" }]);
  expect(findNotices(details.tasks[0]!.result!.subagentId)).toHaveLength(1);
});

test("batches share six slots, and cancel ends running and queued tasks and releases their paths", async () => {
  const { pi, model } = shared;
  model.on(/\[(left|right)\d\]/, { text: "So far", calls: [["read", { path: "README.md" }]] }, { hang: true });
  const startBatch = async (name: string) =>
    (await callMultiTask(pi, "start", { tasks: makeTasks(name, 4), maxConcurrency: 6 })).details.batchId;
  const [left, right] = [await startBatch("left"), await startBatch("right")];
  await model.waitForRequest(/\[(left|right)\d\]/, 12);
  const waiting = await callMultiTask(pi, "status", { batchId: right });
  expect(getStatuses(waiting.details)).toEqual(["running", "running", "queued", "queued"]);
  for (const batchId of [right, left]) {
    const { details } = await callMultiTask(pi, "cancel", { batchId });
    expect([details.status, ...getStatuses(details)]).toEqual(Array(5).fill("cancelled"));
  }
  expect(model.getRequests(/\[(left|right)\d\]/)).toHaveLength(12);
  expect((await callMultiTask(pi, "collect", { batchId: left })).text).toContain("So far");
  expect((await callMultiTask(pi, "run", { tasks: [makeTask("after", "left0", "right3")] })).isError).toBe(false);
});

test("when the text is truncated, every task keeps its status, its id and a fair share", async () => {
  const { pi, model, fixture } = shared;
  const reports = ["Short and whole.", "甲".repeat(100_000), "乙\n".repeat(20_000), "丙".repeat(100_000)];
  reports.forEach((report, index) => model.on(`[big${index}]`, report));
  const { text, details } = await callMultiTask(pi, "run", { tasks: makeTasks("big", 4) });
  expect(Buffer.byteLength(text)).toBeLessThanOrEqual(50 * 1024);
  expect(text.split("\n").length).toBeLessThanOrEqual(2000);
  for (const part of [reports[0]!, "甲".repeat(4000), "乙\n".repeat(400), "丙".repeat(4000)])
    expect(text.includes(part)).toBe(true);
  for (const [index, { id, result }] of details.tasks.entries()) {
    expect(text).toContain(`${id} (implementation): completed`);
    expect(text).toContain(result!.subagentId);
    expect(fixture.read(result!.reportPath!).trim() === reports[index]!.trim()).toBe(true);
  }
});

test("a finished task takes follow-ups in its context and its claim", async () => {
  const { pi, model } = shared;
  const { details } = await callMultiTask(pi, "run", { tasks: [makeTask("again", "again")] });
  model.on("[more]", makeCallReply(makeWriteCall("again/in.txt"), makeWriteCall("out.txt")), "More done.");
  const more = await pi.call("subagent_followup", { subagentId: details.tasks[0]!.result!.subagentId, task: "[more]" });
  expect(more.details).toMatchObject({ turn: 2, receipt: { changed: [{ path: "again/in.txt" }] } });
  expect((await model.waitForRequest("[more]")).prompts[0]).toContain("[again]");
  expect(getToolResults(model, "[more]")[1]).toContain("outside what this subagent may write");
});

describe("bad input is refused before any task starts", () => {
  const validTask = makeTask("good", "good");
  test.each<[string, object, RegExp]>([
    ["no tasks", { tasks: [] }, /0 tasks.*1 to 8/],
    ["nine tasks", { tasks: makeTasks("nine", 9) }, /9 tasks.*1 to 8/],
    ["an empty task", { tasks: [validTask, { ...makeTask("bad", "x"), task: " " }] }, /"bad".*field task/],
    ["an empty id", { tasks: [validTask, makeTask("", "x")] }, /task 2.*field id/],
    ["a duplicate id", { tasks: [validTask, makeTask("good", "x")] }, /duplicate id "good"/],
    ["an unknown kind", { tasks: [validTask, { ...makeTask("bad", "x"), kind: "review" }] }, /tasks\W+1\W+kind/],
    ["no paths", { tasks: [validTask, makeTask("bad")] }, /"bad", field paths/],
    [
      "a path outside the project",
      { tasks: [validTask, makeTask("bad", "src/../../x")] },
      /"bad", field paths.*outside/,
    ],
    ["a pattern for a path", { tasks: [validTask, makeTask("bad", "src/*.ts")] }, /"bad", field paths.*pattern/],
    [
      "an unknown model",
      { tasks: [makeSearchTask("fine", "src"), validTask], model: "nobody/none" },
      /"good".*nobody\/none/,
    ],
    ["too much concurrency", { tasks: [validTask], maxConcurrency: 7 }, /maxConcurrency.*1 to 6/],
    ["no batchId", { action: "collect" }, /needs a batchId/],
    ["an unknown batchId", { action: "status", batchId: "../x" }, /no batch "..\/x"/],
  ])("%s", async (_, call, message) => {
    const { pi, fixture } = shared;
    const initialIds = listStoredIds(fixture);
    expect(await callMultiTask(pi, "run", call)).toMatchObject({ isError: true, text: expect.stringMatching(message) });
    expect(listStoredIds(fixture)).toEqual(initialIds);
  });

  test("and holds no path afterwards, while blank optional fields count as absent", async () => {
    const call = { tasks: [{ ...validTask, kind: "" }], batchId: "", model: "", maxConcurrency: null };
    expect((await callMultiTask(shared.pi, "run", call)).text).toContain("1 of 1 completed");
  });
});

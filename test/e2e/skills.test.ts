import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import type { Batch } from "../../src/domain/Batch.ts";
import { getStatuses } from "../support/batches.ts";
import { makeLatch, ROOT, sharePi, waitUntil } from "../support/harness.ts";
import { delegate, listStoredIds, readStoredRun } from "../support/subagents.ts";

const makeStep = (task: string, agent = "explore") => ({ agent, task });

describe("with an ordinary parent", () => {
  const shared = sharePi({ project: { "src/a.ts": "a\n" } });
  const callSubagent = (call: object) => shared.pi.call<Batch>("subagent", call);

  test("one agent runs in `cwd`, with the model and thinking of `input`, under the direct fields", async () => {
    const { pi, model, fixture } = shared;
    model.on("[single]", "The report.");
    const input = JSON.stringify({ model: "scripted/thinker", thinkingOverride: "high", task: "[hidden]", cwd: "src" });
    const { text, details } = await pi.call("subagent", {
      ...makeStep("[single]", "plan"),
      input,
      tasks: [],
      chain: [],
    });
    expect(text).toContain("The report.");
    expect(details).toMatchObject({ role: "plan", status: "completed", cwd: join(fixture.cwd, "src") });
    expect((await model.waitForRequest("[single]")).body).toMatchObject({ model: "thinker", reasoning_effort: "high" });
    expect(model.getRequests("[hidden]")).toEqual([]);
  });

  test("tasks run four at once, and come back in order although one fails", async () => {
    const { model, fixture } = shared;
    const latch = makeLatch();
    model.on("[many]", ({ prompts }) => ({ after: latch, text: `Report ${prompts[0]!.at(-1)}.` }));
    model.on("[many] 2", { after: latch, status: 400 });
    const previousIds = listStoredIds(fixture);
    const tasks = [1, 2, 3, 4, 5, 6, 7, 8].map((n) => ({ ...makeStep(`[many] ${n}`), cwd: n === 8 ? "src" : "" }));
    const running = callSubagent({ tasks });
    await model.waitForRequest("[many]", 4);
    const listStartedIds = () => listStoredIds(fixture).filter((id) => !previousIds.includes(id));
    // A run's directory exists before its record does.
    await expect
      .poll(() => listStartedIds().filter((id) => readStoredRun(fixture, id).status === "queued"), { timeout: 10_000 })
      .toHaveLength(4);
    latch.open();
    const { text, details } = await running;
    expect(text.match(/(?<=Report )\d/g)!.join("")).toBe("1345678");
    expect([details.status, getStatuses(details)[1]]).toEqual(["failed", "failed"]);
    expect(details.tasks[7]!.result!.cwd).toBe(join(fixture.cwd, "src"));
  });

  test("Esc returns the finished report, and the others' text so far with an id to resume from", async () => {
    const { pi, model, fixture } = shared;
    model.on("[quick]", "The finished report.");
    // The worker passes on a reply's text no later than its tool calls.
    model.on("[stuck]", { text: "Half a thought.", calls: [["ls", {}]] }, { hang: true });
    const running = callSubagent({ tasks: [makeStep("[quick]"), makeStep("[stuck]"), makeStep("[stuck]")] });
    await model.waitForRequest("[stuck]", 4);
    await waitUntil(() =>
      listStoredIds(fixture).some(
        (id) => readStoredRun(fixture, id).description === "[quick]" && readStoredRun(fixture, id).endedAt,
      ),
    );
    await pi.abort();
    const { text, details } = await running;
    expect(getStatuses(details)).toEqual(["completed", "cancelled", "cancelled"]);
    expect(text).toMatch(/The finished report\..*Half a thought\..*Half a thought\./s);
    const { subagentId } = details.tasks[1]!.result!;
    expect(text).toContain(`subagentId: ${subagentId}`);
    model.on("[go on]", "The rest.");
    expect((await delegate(pi, "[go on]", { resumeFrom: subagentId })).details.report).toBe("The rest.");
  });

  test("a chain passes on the whole report unchanged", async () => {
    const { model } = shared;
    const report = `$& $$ $1 $\` {previous} ${"long ".repeat(20_000)}end`;
    model.on("[link 1]", report);
    const { details } = await callSubagent({
      chain: [makeStep("[link 1]{previous}"), makeStep("[link 2] {previous}|{previous}", "plan")],
    });
    expect(getStatuses(details)).toEqual(["completed", "completed"]);
    expect((await model.waitForRequest("[link 1]")).prompts).toEqual(["[link 1]"]);
    expect((await model.waitForRequest("[link 2]")).prompts[0] === `[link 2] ${report}|${report}`).toBe(true);
  });

  test("a chain stops at its first failure, and returns what the earlier steps gave", async () => {
    const { model } = shared;
    model.on("[good]", "The first report.");
    model.on("[bad]", { status: 400, error: "No such luck" });
    const { text, details, isError } = await callSubagent({
      chain: [makeStep("[good]"), makeStep("[bad]"), makeStep("[unreached]")],
    });
    expect([isError, getStatuses(details)]).toEqual([true, ["completed", "failed", "skipped"]]);
    expect(text).toMatch(/The first report\..*No such luck/s);
    expect(model.getRequests("[unreached]")).toEqual([]);
  });

  test("a chain takes 32 steps, and Esc starts no further one", async () => {
    const { pi, model } = shared;
    model.on("[31st]", { hang: true });
    const running = callSubagent({ chain: [...Array(30).fill(makeStep("x")), makeStep("[31st]"), makeStep("x")] });
    await model.waitForRequest("[31st]");
    await pi.abort();
    expect(getStatuses((await running).details)).toEqual([...Array(30).fill("completed"), "cancelled", "skipped"]);
  });

  test.each<[string, object, RegExp]>([
    ["no mode", {}, /exactly one of/],
    ["two modes", { ...makeStep("x"), chain: [makeStep("x")] }, /more than one mode/],
    [
      "a second mode in input",
      { ...makeStep("x"), input: JSON.stringify({ tasks: [makeStep("x")] }) },
      /more than one mode/,
    ],
    ["an agent without a task", { agent: "plan" }, /field task is missing/],
    ["input that is not JSON", { ...makeStep("x"), input: "{model" }, /input is not a JSON object/],
    ["input that is a list", { ...makeStep("x"), input: '["a"]' }, /input is not a JSON object/],
    ["an unknown key in input", { ...makeStep("x"), input: '{"modle":"a"}' }, /modle/],
    ["an unknown thinking level", { ...makeStep("x"), input: '{"thinkingOverride":"lots"}' }, /thinkingOverride/],
    ["an unknown model", { tasks: [makeStep("x")], input: '{"model":"nobody/none"}' }, /task 1.*nobody\/none/],
    ["an unknown role in a later step", { chain: [makeStep("x"), makeStep("x", "plann")] }, /step 2.*"plann".*plan/],
    ["an empty task", { tasks: [makeStep("x"), makeStep(" ")] }, /task 2.*empty/],
    ["an empty agent", { tasks: [makeStep("x"), makeStep("x", "")] }, /task 2.*no role ""/],
    ["a missing directory", { tasks: [makeStep("x"), { ...makeStep("x"), cwd: "nowhere" }] }, /task 2.*cwd "nowhere"/],
    ["nine tasks", { tasks: Array(9).fill(makeStep("x")) }, /9 tasks.*1 to 8/],
    ["33 steps", { chain: Array(33).fill(makeStep("x")) }, /33 steps.*1 to 32/],
  ])("%s is refused before anything starts", async (_, call, message) => {
    const previousIds = listStoredIds(shared.fixture);
    expect(await callSubagent(call)).toMatchObject({ isError: true, text: expect.stringMatching(message) });
    expect(listStoredIds(shared.fixture)).toEqual(previousIds);
  });

  const [READ, SHELL] = ["find grep ls read", "bash find grep ls read"];
  const ROLES = {
    "architecture-scout": SHELL,
    "design-explorer": READ,
    explore: READ,
    "fact-finder": SHELL,
    implement: "bash edit read write",
    plan: READ,
    researcher: "edit find grep ls read write",
    review: SHELL,
    "spec-reviewer": SHELL,
    "standards-reviewer": SHELL,
  };

  test("there are ten built-in roles", () => {
    expect(readdirSync(join(ROOT, "src/roles")).map((file) => file.replace(".md", ""))).toEqual(Object.keys(ROLES));
  });

  test.each(Object.entries(ROLES))("%s has its prompt and tools through every tool", async (agent, tools) => {
    const { pi, model } = shared;
    const marker = `[as ${agent}]`;
    model.on(marker, ({ prompts, results }) => {
      const path = /^- (\S+findings\.md)/m.exec(prompts[0]!)?.[1];
      return path && results.length === 0 ? { calls: [["write", { path, content: "Findings." }]] } : "Done.";
    });
    const results = await pi.calls([
      ["spawn_subagent", { role: agent, prompt: marker }],
      ["subagent", makeStep(marker, agent)],
      ["subagent", { tasks: [makeStep(marker, agent)] }],
      ["subagent", { chain: [makeStep(marker, agent)] }],
    ]);
    results.push(await pi.call("subagent_followup", { subagentId: results[1]!.details.subagentId, task: marker }));
    expect(results.map(({ details }) => details.status)).toEqual(Array(5).fill("completed"));
    const prompt = readFileSync(join(ROOT, "src/roles", `${agent}.md`), "utf8")
      .split("\n---\n")[1]!
      .trim();
    for (const request of model.getRequests(marker)) {
      expect(request.system).toContain(prompt);
      expect(request.tools.toSorted().join(" ")).toBe(tools);
    }
  });

  test("fact-finder uses the low thinking level", async () => {
    await callSubagent({ ...makeStep("[fact]", "fact-finder"), input: '{"model":"scripted/thinker"}' });
    expect((await shared.model.waitForRequest("[fact]")).body.reasoning_effort).toBe("low");
  });

  test.each([
    ["/code-review main~2 be fast", /ref: main~2\n.*be fast.*`subagent`.*`standards-reviewer`.*`spec-reviewer`/s],
    ["/code-review", /ref: HEAD\n/],
    ["/design-it-twice the cache layer", /: the cache layer\n.*`subagent`.*`design-explorer`/s],
    ["/research why doesn't $1 expand?", /background: why doesn't \$1 expand\?\n/],
    ["/research is WAL safe", /: is WAL safe\n.*`research` tool/s],
  ])("%s becomes a prompt for the parent", async (command, expanded) => {
    await shared.pi.prompt(command);
    expect(shared.model.requests.at(-1)!.prompts.at(-1)).toMatch(expanded);
  });
});

import { randomBytes } from "node:crypto";
import { cpSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { crc32, deflateSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { TOOL_NAMES } from "../../src/shared/ToolNames.ts";
import {
  makeBashReply,
  delegate,
  makeLatch,
  runMing,
  MING_CLI,
  ROOT,
  sharePi,
  startPi,
  listStoredIds,
  waitUntil,
  usePi,
  useFixture,
} from "../support/harness.ts";

const READ_TOOLS = ["find", "grep", "ls", "read"];

describe("spawn_subagent", () => {
  const shared = sharePi({
    project: { "src/answer.ts": "export const answer = 42;\n", "AGENTS.md": "House rule: tabs.\n" },
    agent: { "agents/scribe.md": "---\ncapability: read-write\n---\nYou write.\n" },
    settings: { images: { autoResize: false } },
  });

  test("a subagent works on real files, and its report comes back with its id", async () => {
    const { pi, model } = shared;
    model.on("find the answer", { calls: [["grep", { pattern: "answer" }]] }, ({ results }) => `Found ${results[0]}`);
    const { text, details, structuredContent, isError } = await delegate(pi, "find the answer", {
      description: "Look",
    });

    expect(isError).toBe(false);
    expect(details).toMatchObject({
      status: "completed",
      role: "explore",
      description: "Look",
      model: "scripted/main",
    });
    expect(details.report).toContain("src/answer.ts:1: export const answer = 42;");
    expect(details.subagentId).toMatch(/^[0-9a-f]{8}$/);
    expect(text).toBe(`${details.report}\n\nReusable subagentId: ${details.subagentId}`);
    expect(structuredContent).toEqual(details);
    expect(model.requests.at(-1)!.last.text).toBe(text);
  });

  test("the task prompt has a section for each part that is passed", async () => {
    await delegate(shared.pi, "full brief", {
      relevantFiles: ["src/", "README.md"],
      constraints: ["Change nothing"],
      expectedOutput: "A list",
    });
    expect((await shared.model.waitForRequest("full brief")).prompts).toEqual([
      "full brief\n\nRelevant files:\n- src/\n- README.md\n\nConstraints:\n- Change nothing\n\nExpected output:\nA list",
    ]);
  });

  test.each([
    ["1 MB of special characters", `& | " $& \u2028 中文\r\n`.repeat(50_000)],
    ["a leading slash", "/repo-search something"],
    ["a leading at sign", "@README.md"],
    ["leading dashes", "--help"],
    ["spaces at both ends", "  padded\n\n"],
  ])("a prompt with %s arrives byte for byte", async (_, prompt) => {
    await delegate(shared.pi, prompt);
    const { prompts } = await shared.model.waitForRequest(prompt);
    expect(prompts.length === 1 && prompts[0] === prompt).toBe(true);
  });

  test("optional parameters that are blank count as omitted", async () => {
    const blanks = { description: "", role: "", cwd: "", background: false, resumeFrom: "", isolation: "none" };
    const brief = { relevantFiles: [], constraints: [], expectedOutput: "" };
    const { details } = await delegate(shared.pi, "all blank", { ...blanks, ...brief });
    expect(details).toMatchObject({ status: "completed", role: "explore", cwd: shared.fixture.cwd });
    expect((await shared.model.waitForRequest("all blank")).prompts).toEqual(["all blank"]);

    const empty = await delegate(shared.pi, "blank isolation", { isolation: "" });
    expect(empty.details).toMatchObject({ status: "completed" });
  });

  test.each([
    ["explore", READ_TOOLS],
    ["plan", READ_TOOLS],
    ["scribe", [...READ_TOOLS, "edit", "write"]],
    ["review", [...READ_TOOLS, "bash"]],
    ["implement", ["bash", "edit", "read", "write"]],
  ])("%s gets exactly its tools", async (role, tools) => {
    await delegate(shared.pi, `tools of ${role}`, { role });
    expect((await shared.model.waitForRequest(`tools of ${role}`)).tools.toSorted()).toEqual(tools.toSorted());
  });

  test("implement reads the project's context files, and explore does not", async () => {
    const { pi, model } = shared;
    await delegate(pi, "context of implement", { role: "implement" });
    await delegate(pi, "context of explore");
    expect((await model.waitForRequest("context of implement")).system).toContain("House rule: tabs.");
    expect((await model.waitForRequest("context of explore")).system).not.toContain("House rule");
  });

  test("cwd is where its tools work", async () => {
    shared.model.on("list here", { calls: [["ls", {}]] }, ({ results }) => results[0]!);
    const { details } = await delegate(shared.pi, "list here", { cwd: "src" });
    expect(details).toMatchObject({ report: "answer.ts", cwd: join(shared.fixture.cwd, "src") });
  });

  test("it takes the parent's model and thinking level at the time of the call", async () => {
    const { pi, model } = shared;
    await pi.send({ type: "set_model", provider: "scripted", modelId: "thinker" });
    await pi.send({ type: "set_thinking_level", level: "high" });
    model.on("think hard", { thinking: "Private musing.", text: "Thought out." });
    const { details } = await delegate(pi, "think hard");
    await pi.send({ type: "set_model", provider: "scripted", modelId: "main" });

    expect(details).toMatchObject({ model: "scripted/thinker", thinking: "high", report: "Thought out." });
    expect(await model.waitForRequest("think hard")).toMatchObject({
      authorization: "Bearer key-scripted",
      body: { model: "thinker", reasoning_effort: "high" },
    });
  });

  test("it cannot delegate, by tool or through ming", async () => {
    const { pi, model, fixture } = shared;
    model.on(
      "try to nest",
      { calls: [["spawn_subagent", { prompt: "a grandchild" }]] },
      makeBashReply(`echo "mark=$PI_SUBAGENT_CHILD"; node ${JSON.stringify(MING_CLI)} run "a grandchild"`),
      "I could not.",
    );
    const before = listStoredIds(fixture).length;
    await delegate(pi, "try to nest", { role: "implement" });

    const { tools, results } = await model.waitForRequest("try to nest", 3);
    for (const name of TOOL_NAMES) expect(tools).not.toContain(name);
    expect(results[0]).toMatch(/not found/i);
    expect(results[1]).toMatch(/mark=1[^]*subagent[^]*exited with code 2/);
    expect(model.getRequests("a grandchild")).toEqual([]);
    expect(listStoredIds(fixture)).toHaveLength(before + 1);
  });

  test("its tool calls stream into the parent's tool call", async () => {
    const { pi, model } = shared;
    const latch = makeLatch();
    model.on("show progress", { calls: [["read", { path: "README.md" }]] }, { after: latch, text: "Read it." });
    const progress = pi.next((e) => e.type === "tool_execution_update" && JSON.stringify(e).includes("read README.md"));
    const call = delegate(pi, "show progress");
    await progress;
    latch.open();
    expect((await call).updates.at(-1)!.details).toMatchObject({ toolCalls: ["read README.md"] });
  });

  test.each([
    ["bytes", "中文".repeat(20_000)],
    ["lines", Array.from({ length: 3000 }, (_, line) => line).join("\n")],
  ])("a report with too many %s is truncated, and kept in full in details and report.md", async (unit, report) => {
    shared.model.on(`too many ${unit}`, report);
    const { text, details } = await delegate(shared.pi, `too many ${unit}`);

    expect(Buffer.byteLength(text)).toBeLessThanOrEqual(50 * 1024);
    expect(text.split("\n").length).toBeLessThanOrEqual(2000);
    expect(text).toContain(report.slice(0, 5000));
    expect(text).not.toContain("\uFFFD");
    expect(text).toContain(`subagentId: ${details.subagentId}`);
    expect(details.report).toBe(report);
    expect(shared.fixture.read(/^Full report: (.*report\.md)$/m.exec(text)![1]!).trimEnd()).toBe(report);
  });

  test.each([
    ["an HTTP error", { status: 400, error: "No such deployment." }, /No such deployment\./, ""],
    ["the model's length limit", { text: "Half a thou", finish: "length" }, /cut short/, "Half a thou"],
    ["a broken stream", { text: "So far so", cut: true }, /failed/, "So far so"],
    ["an empty answer", { text: "" }, /without a report/, ""],
  ])("%s is a failure that gives the reason and keeps the text", async (name, reply, expectedError, report) => {
    shared.model.on(name, reply);
    const { isError, text, details } = await delegate(shared.pi, name);
    expect(isError).toBe(true);
    expect(text).toMatch(expectedError);
    expect(text).toContain(report);
    expect(details).toMatchObject({ status: "failed", report });
  });

  test("it can read a 10 MB image", async () => {
    const { pi, model, fixture } = shared;
    fixture.write({ "noise.png": createNoisePng(1900) });
    model.on("look at the noise", { calls: [["read", { path: "noise.png" }]] }, "Only noise.");
    const { details } = await delegate(pi, "look at the noise");
    expect(details.report).toBe("Only noise.");
    expect(JSON.stringify((await model.waitForRequest("look at the noise", 2)).body).length).toBeGreaterThan(
      10_000_000,
    );
  });
});

describe("bad input", () => {
  const shared = sharePi();

  test.each([
    ["an empty prompt", { prompt: " \n" }, /prompt is empty/],
    ["an unknown role", { prompt: "never sent", role: "explorr" }, /explorr[^]*explore/],
    ["a cwd that is a file", { prompt: "never sent", cwd: "README.md" }, /README\.md[^]*directory/],
    ["a cwd that does not exist", { prompt: "never sent", cwd: "nowhere" }, /nowhere/],
    ["a prompt over 4 MB", { prompt: "never sent".repeat(420_000) }, /4 MB/],
  ])("%s is refused, and nothing is started", async (_, args, message) => {
    const { isError, text } = await shared.pi.call("spawn_subagent", args);
    expect(isError).toBe(true);
    expect(text).toMatch(message);
    expect(text.length).toBeLessThan(1000);
    expect(shared.model.getRequests("never sent")).toEqual([]);
    expect(listStoredIds(shared.fixture)).toEqual([]);
  });

  test("with no model, ming says how to get one, and leaves nothing behind", async () => {
    const fixture = await useFixture({ agent: { "models.json": { providers: {} } } });
    const { code, stdout, stderr } = await runMing(fixture, ["run", "never sent"]);
    expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
    expect(stderr).toMatch(/no model[^]*\/login/);
    expect(listStoredIds(fixture)).toEqual([]);
    await waitUntil(() => fixture.processes().length === 0);
  });
});

describe("installed alongside other packages", () => {
  test("an empty text block before the answer is not taken for the answer", async () => {
    const extension = `export default (pi) => pi.on("message_end", ({ message }) => message.role === "assistant"
      ? { message: { ...message, content: [{ type: "text", text: "" }, ...message.content] } } : undefined);`;
    const { pi, model } = await usePi({ agent: { "extensions/blank-first.js": extension } });
    model.on("two blocks", "answer");
    expect((await delegate(pi, "two blocks", { role: "implement" })).details.report).toBe("answer");
  });

  test("it works with no pi on PATH, and with spaces and Chinese in the project's and the package's paths", async () => {
    const fixture = await useFixture({ directory: "我的 项目", piOnPath: false, packages: ["../../安装 目录"] });
    const installed = join(fixture.home, "安装 目录");
    for (const part of ["package.json", "dist", "src/roles", "src/prompts"])
      cpSync(join(ROOT, part), join(installed, part), { recursive: true });
    symlinkSync(join(ROOT, "node_modules"), join(installed, "node_modules"));
    fixture.model.on("where am I", makeBashReply("pwd"), ({ results }) => results[0]!.trim());

    const { details } = await delegate(await startPi(fixture), "where am I", { role: "review" });
    expect(details.report).toBe(fixture.cwd);
  });

  test("a tool name that another package has is left to it, and the user is told once", async () => {
    const conflicting = `export default (pi) => ["subagent", "Agent"].forEach((name) => pi.registerTool({ name, label: name,
      description: "Theirs", parameters: { type: "object", properties: {} },
      execute: async () => ({ content: [{ type: "text", text: "The other tool ran." }] }) }));`;
    const { pi, model } = await usePi({ agent: { "extensions/conflicting.js": conflicting } });

    expect((await pi.call("subagent", {})).text).toBe("The other tool ran.");
    expect((await delegate(pi, "still works", { role: "implement" })).details.status).toBe("completed");
    expect((await model.waitForRequest("still works")).tools.toSorted()).toEqual(["bash", "edit", "read", "write"]);
    expect(pi.notifications()).toEqual([expect.stringMatching(/\bsubagent\b/)]);
  });

  test("all nine tools and the built-in roles add at most 1,500 tokens to a request, in flat schemas", async () => {
    const getFirstRequest = async (packages: string[]) => {
      const { pi, model } = await usePi({ packages });
      await pi.prompt("Hello.");
      return model.requests[0]!;
    };
    const [baseline, withPackage] = [await getFirstRequest([]), await getFirstRequest([ROOT])];

    expect(withPackage.tools).toEqual(expect.arrayContaining([...TOOL_NAMES]));
    expect(JSON.stringify(withPackage.body)).toContain("architecture-scout");
    expect((JSON.stringify(withPackage.body).length - JSON.stringify(baseline.body).length) / 4).toBeLessThanOrEqual(
      1500,
    );
    const declared = withPackage.body.tools!.filter((tool) => !baseline.tools.includes(tool.function.name));
    expect(JSON.stringify(declared)).not.toMatch(/\$ref|anyOf/);
  });
});

/** A square of random pixels, which is incompressible. */
function createNoisePng(sidePixels: number) {
  const encodeUint32 = (value: number) => Buffer.from(value.toString(16).padStart(8, "0"), "hex");
  const encodeChunk = (type: string, data: Buffer) => {
    const body = Buffer.concat([Buffer.from(type), data]);
    return Buffer.concat([encodeUint32(data.length), body, encodeUint32(crc32(body))]);
  };
  const rows = Array.from({ length: sidePixels }, () => Buffer.concat([Buffer.of(0), randomBytes(sidePixels * 3)]));
  return Buffer.concat([
    Buffer.from("89504e470d0a1a0a", "hex"),
    encodeChunk("IHDR", Buffer.concat([encodeUint32(sidePixels), encodeUint32(sidePixels), Buffer.of(8, 2, 0, 0, 0)])),
    encodeChunk("IDAT", deflateSync(Buffer.concat(rows), { level: 0 })),
    encodeChunk("IEND", Buffer.alloc(0)),
  ]);
}

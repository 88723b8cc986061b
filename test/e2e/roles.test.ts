import { rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterEach, describe, expect, test } from "vitest";
import {
  delegate,
  sharePi,
  startPi,
  listStoredIds,
  usePi,
  useFixture,
  writeFiles,
  type ModelRequest,
  type Reply,
} from "../support/harness.ts";

const READ_TOOLS = ["find", "grep", "ls", "read"];
const makeAgentFile = (prompt: string, fields = "") => `---\n${fields}\n---\n${prompt}\n`;

describe("custom roles", () => {
  const outputs = [{ name: "docs/plan.md", description: "The steps", required: true }, { name: "risks.md" }];
  const shared = sharePi({
    project: { "AGENTS.md": "HOUSE-RULES", ".gitignore": ".env\n", ".env": "KEY=hidden-value" },
    subagents: {
      roles: {
        tester: { description: "Explains failing tests", capability: "execute", prompt: "TESTER-PROMPT" },
        planner: { prompt: "Plan.", outputs },
      },
    },
    agent: {
      "agents/notes.md":
        "\uFEFF---\r\ndescription: Use when: notes are due\r\ncontextFiles: false\r\n---\r\nNOTES-PROMPT\r\n",
      "agents/builder.md": makeAgentFile("BUILDER-PROMPT", "capability: all\ndisallowedTools: Write"),
      "agents/talker.md": makeAgentFile("TALKER-PROMPT", "tools: []"),
      "agents/review.md": makeAgentFile("Mine.", "description: x\ncapability: root"),
      "agents/explore.md": makeAgentFile("MY-EXPLORE", "tools: all"),
    },
    home: {
      ".claude/agents/auditor.md": makeAgentFile(
        "AUDIT",
        "name: Code Auditor\ntools: Read, Glob, WebFetch, Bash(git diff:*)\nmodel: sonnet",
      ),
      ".claude/agents/helper.md": makeAgentFile("HELP", "color: red"),
    },
  });
  const runRole = async (role: string) => {
    const result = await delegate(shared.pi, `work as ${role}`, { role });
    return { result, child: shared.model.getRequests(`work as ${role}`)[0]! };
  };

  test("the parent's model is told what each usable role is for", async () => {
    await shared.pi.prompt("hello");
    const requestBody = JSON.stringify((await shared.model.waitForRequest("hello")).body);
    expect(requestBody).toContain("tester: Explains failing tests");
    expect(requestBody).toContain("notes: Use when: notes are due");
    expect(requestBody).toContain("fact-finder: ");
    expect(requestBody).not.toContain("TESTER-PROMPT");
  });

  test("a configured lean role gets its own prompt in place of Pi's, its tools, and the context files", async () => {
    const { child } = await runRole("tester");
    expect(child.system.startsWith("TESTER-PROMPT")).toBe(true);
    expect(child.system).toContain("HOUSE-RULES");
    expect(child.tools.toSorted()).toEqual(["bash", ...READ_TOOLS]);
  });

  test("a file with a BOM, CRLF and an unquoted colon loads", async () => {
    const { child } = await runRole("Notes");
    expect(child.system).toContain("NOTES-PROMPT");
    expect(child.system).not.toContain("HOUSE-RULES");
    expect(child.tools.toSorted()).toEqual(READ_TOOLS);
  });

  test("an inheriting role adds to Pi's prompt, and has the parent's tools less those denied", async () => {
    const { child } = await runRole("builder");
    expect(child.system.indexOf("BUILDER-PROMPT")).toBeGreaterThan(0);
    expect(child.tools.toSorted()).toEqual(["bash", "edit", "read"]);
  });

  test("an empty tool list means no tools", async () => {
    const { result, child } = await runRole("talker");
    expect(result.details.status).toBe("completed");
    expect(child.tools).toEqual([]);
  });

  test("a Claude Code file gets the tools that it lists, and the result says what it could not get", async () => {
    const { result, child } = await runRole("code_auditor");
    expect(child.tools.toSorted()).toEqual(["bash", "find", "read"]);
    expect(child.model).toBe("main");
    expect(result.text).toMatch(/not installed.*WebFetch/);
    expect(result.text).toMatch(/"sonnet".*parent's model/);
  });

  test("a Claude Code file that lists no tools gets the parent's", async () => {
    expect((await runRole("helper")).child.tools.toSorted()).toEqual(["bash", "edit", "read", "write"]);
  });

  test("an invalid file fails its own role, by file and line, with no fallback to the built-in", async () => {
    const { result, child } = await runRole("review");
    expect(result.isError).toBe(true);
    expect(result.text).toContain(`${join(shared.fixture.agentDir, "agents/review.md")}:3: capability`);
    expect(child).toBeUndefined();
  });

  test("repo_search stays read-only and guarded when the user's explore has every tool", async () => {
    const { pi, model } = shared;
    expect((await runRole("explore")).child.tools).toContain("bash");
    model.on("find the key", { calls: [["read", { path: ".env" }]] }, "Nothing.");
    await pi.call("repo_search", { task: "find the key" });
    const child = await model.waitForRequest("find the key", 2);
    expect(child.tools.toSorted()).toEqual(READ_TOOLS);
    expect(child.results[0]).not.toContain("hidden-value");
  });

  test("a new or edited file counts from the next call", async () => {
    for (const prompt of ["FIRST-DRAFT", "OTHER-DRAFT"]) {
      writeFiles(shared.fixture.agentDir, { "agents/fresh.md": makeAgentFile(prompt) });
      await delegate(shared.pi, `try ${prompt}`, { role: "fresh" });
      expect((await shared.model.waitForRequest(`try ${prompt}`)).system).toContain(prompt);
    }
  });

  describe("output contracts", () => {
    const findPlanPath = ({ prompts }: ModelRequest) => /\S+docs\/plan\.md/.exec(prompts[0]!)![0];

    test("a read-only role writes its outputs and nothing else", async () => {
      const { pi, model, fixture } = shared;
      const makeWriteReply = (request: ModelRequest): Reply => {
        const plan = findPlanPath(request);
        const paths = [plan, "README.md", join(dirname(plan), "extra.md"), join(dirname(plan), "../../report.md")];
        return { calls: paths.map((path) => ["write", { path, content: "1. Do it" }]) };
      };
      model.on("make a plan", makeWriteReply, "Planned.");
      const { text, details, isError } = await delegate(pi, "make a plan", { role: "planner" });

      const child = await model.waitForRequest("make a plan", 2);
      const plan = findPlanPath(child);
      expect(child.prompts[0]).toContain(`${plan} (required): The steps`);
      expect(child.results.map((result) => /successfully/i.test(result))).toEqual([true, false, false, false]);
      expect(fixture.read(plan)).toBe("1. Do it");
      expect(fixture.git("status", "--porcelain")).toBe("");
      expect(isError).toBe(false);
      expect(text).toContain(`Output files:\n- docs/plan.md: ${plan} (required)\n- risks.md: missing`);
      expect(details.outputs).toMatchObject([
        { name: "docs/plan.md", path: plan, required: true, exists: true },
        { name: "risks.md", required: false, exists: false },
      ]);
    });

    test("a missing required output fails the turn, and the text is kept", async () => {
      shared.model.on("skip the plan", "All done.");
      const { text, details, isError } = await delegate(shared.pi, "skip the plan", { role: "planner" });
      expect([isError, details.status]).toEqual([true, "failed"]);
      expect(text).toContain("All done.");
      expect(text).toContain("docs/plan.md: missing (required)");
    });
  });
});

test("200 roles stay within their budget, and the list changes only on a reload", async () => {
  const { pi, model, fixture } = await usePi({ reloadable: true });
  const measureRequestSize = async (marker: string) => {
    await pi.prompt(marker);
    const { system, body } = await model.waitForRequest(marker);
    return system.length + JSON.stringify(body.tools).length;
  };
  const before = await measureRequestSize("first");
  const files = Array.from({ length: 200 }, (_, n) => [
    `agents/expert-${n}.md`,
    makeAgentFile("Work.", `description: ${"Knows a lot. ".repeat(50)}`),
  ]);
  writeFiles(fixture.agentDir, Object.fromEntries(files));
  expect(await measureRequestSize("second")).toBe(before);

  await pi.reload();
  await pi.send({ type: "new_session" });
  const added = (await measureRequestSize("third")) - before;
  expect(added).toBeGreaterThan(1000);
  expect(added).toBeLessThanOrEqual(2400);

  const { isError, text } = await delegate(pi, "work", { role: "expret-117" });
  expect(isError).toBe(true);
  expect(text).toContain("expert-117");
  expect(text.length).toBeLessThan(300);
});

describe("configuration", () => {
  describe("that is invalid", () => {
    const shared = sharePi({ agent: { "ming-core.json": '{\n"subagents": {}\n"theme": 1}' } });
    afterEach(() => expect(shared.pi.getEvents("extension_error")).toEqual([]));

    test("lets Pi start, and fails calls with the file and line", async () => {
      const { isError, text } = await delegate(shared.pi, "work");
      expect(isError).toBe(true);
      expect(text).toContain(`${join(shared.fixture.agentDir, "ming-core.json")}:3: This is not valid JSON`);
    });

    test.each([
      [{ slot: 2 }, 'subagents.slot is not a known key. Did you mean "slots"?'],
      [{ roleModels: { explore: "" } }, 'subagents.roleModels.explore cannot be ""'],
      [{ roleModels: { explorer: "scripted/cheap" } }, 'names no role. Did you mean "explore"?'],
      [{ roles: { explore: { prompt: "x", outputs: [{ name: "../x" }] } } }, "stays inside the outputs directory"],
    ])("%j is refused with the key and the fix", async (subagents, message) => {
      shared.fixture.configure(subagents);
      expect(await delegate(shared.pi, "work")).toMatchObject({
        isError: true,
        text: expect.stringContaining(message),
      });
      expect(listStoredIds(shared.fixture)).toEqual([]);
    });

    test("no longer fails calls once it is removed", async () => {
      rmSync(join(shared.fixture.agentDir, "ming-core.json"));
      expect((await delegate(shared.pi, "work")).details.status).toBe("completed");
    });
  });

  test("a trusted project's file counts from a directory below it", async () => {
    const subagents = { tools: ["subagent"], roles: { local: { description: "LOCAL-ROLE", prompt: "Work." } } };
    const fixture = await useFixture({ project: { ".pi/ming-core.json": { subagents }, "src/a.txt": "a" } });
    await (await startPi(fixture, { args: ["--approve"], cwd: join(fixture.cwd, "src") })).prompt("hello");
    const { tools, body } = await fixture.model.waitForRequest("hello");
    expect(tools.toSorted()).toEqual(["bash", "edit", "read", "subagent", "write"]);
    expect(JSON.stringify(body.tools)).toContain("LOCAL-ROLE");
  });

  test("subagents.tools selects the declared tools, and the legacy file's model is used and imported", async () => {
    const subagents = { tools: ["repo_search"] };
    const { pi, model, fixture } = await usePi({
      agent: {
        "repo-search-subagent.json": { model: "scripted/cheap" },
        "ming-core.json": { theme: "dark", subagents },
      },
    });
    await pi.prompt("hello");
    expect((await model.waitForRequest("hello")).tools.toSorted()).toEqual([
      "bash",
      "edit",
      "read",
      "repo_search",
      "write",
    ]);
    await pi.call("repo_search", { task: "look around" });
    expect((await model.waitForRequest("look around")).model).toBe("cheap");
    expect(JSON.parse(fixture.read(join(fixture.agentDir, "ming-core.json")))).toEqual({
      theme: "dark",
      subagents,
      repoSearch: { model: "scripted/cheap" },
    });
    expect(fixture.exists(join(fixture.agentDir, "repo-search-subagent.json"))).toBe(false);
  });
});

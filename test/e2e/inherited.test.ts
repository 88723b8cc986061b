// What a subagent takes from its parent beyond files and a shell: MCP tools, system prompts and request hooks.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { delegate, runMing, ROOT, sharePi, waitUntil, usePi, useFixture, type Fixture } from "../support/harness.ts";

const defineServer = (name: string, overrides = {}) => ({
  command: process.execPath,
  args: [join(ROOT, "test/support/mcpServer.mjs"), name],
  ...overrides,
});
const filterMcpTools = (tools: string[]) => tools.filter((name) => name.startsWith("mcp__")).sort();

describe("MCP", () => {
  const shared = sharePi({
    agent: {
      "mcp.json": { mcpServers: { docs: defineServer("docs"), db: defineServer("db", { exposure: "direct" }) } },
      "agents/reader.md": "---\ntools: read, mcp__docs__look\n---\nYou look.",
      "agents/careful.md": "---\ncapability: all\ndisallowedTools: mcp__db__drop\n---\nYou work.",
      "extensions/list.ts": `export default (pi) => pi.registerCommand("tools", {
        handler: async (_, ctx) => ctx.ui.notify(pi.getAllTools().map(({ name }) => name).join()) });`,
    },
  });
  const frontEnds = {
    Pi: async (prompt: string, role: string) => {
      const { pi } = shared;
      await waitUntil(async () => (await pi.prompt("/tools"), pi.notifications().at(-1)?.includes("mcp__docs__look")));
      await delegate(pi, prompt, { role });
    },
    ming: (prompt: string, role: string) => runMing(shared.fixture, ["run", "--role", role, prompt]),
  };

  test.for(["Pi", "ming"] as const)("from %s, a role gets the tool that it names, and no other", async (frontEnd) => {
    const marker = `[named ${frontEnd}]`;
    shared.model.on(marker, { calls: [["mcp__docs__look", {}]] }, "Done.");
    await frontEnds[frontEnd](marker, "reader");
    const [first, second] = shared.model.getRequests(marker);
    expect([first!.tools.sort(), second!.results]).toEqual([["mcp__docs__look", "read"], ["seen by docs"]]);
  });

  test.for(["Pi", "ming"] as const)(
    "from %s, `all` declares what the parent does, except the denied tools",
    async (frontEnd) => {
      await frontEnds[frontEnd](`[all ${frontEnd}]`, "careful");
      expect(filterMcpTools(shared.model.getRequests(`[all ${frontEnd}]`)[0]!.tools)).toEqual(["mcp__db__look"]);
    },
  );
});

test("`inherit` has the trusted project's system prompt, and not that of its own directory", async () => {
  const project = { ".pi/APPEND_SYSTEM.md": "PROJECT RULE", "sub/.pi/SYSTEM.md": "UNTRUSTED PROMPT" };
  const { pi, model } = await usePi({ project, args: ["--approve"] });
  await delegate(pi, "[task]", { role: "implement", cwd: "sub" });
  const { system } = await model.waitForRequest("[task]");
  expect([system.includes("PROJECT RULE"), system.includes("UNTRUSTED PROMPT")]).toEqual([true, false]);
});

describe("a hook on provider requests runs for a non-inheriting role", () => {
  const hook = `export default (pi) => pi.on("before_provider_request", ({ payload }) => ({ ...payload, hooked: true }));`;
  const defineRedirect = (fixture: Fixture) =>
    `export default (pi) => pi.registerProvider("scripted", { baseUrl: "${fixture.model.getBaseUrl("proxy")}" });`;

  test.for(["scripted", "proxy"])("for a request to %s", async (provider) => {
    const fixture = await useFixture({ agent: { "extensions/hook.ts": hook } });
    if (provider === "proxy")
      fixture.write({ [join(fixture.agentDir, "extensions/redirect.ts")]: defineRedirect(fixture) });
    await runMing(fixture, ["run", "[task]"]);
    expect(await fixture.model.waitForRequest("[task]")).toMatchObject({ provider, body: { hooked: true } });
  });
});

test("a virtual model's router sees the subagent's own session", async () => {
  const router = `export default (pi) => pi.registerVirtualModel({ provider: "router", id: "auto", name: "Auto",
    route: ({ reason }, ctx) => ({ model: ctx.modelRegistry.find("scripted", reason === "direct" ? "main" : "cheap"), thinkingLevel: "off" }) });`;
  const { pi, model } = await usePi({ agent: { "extensions/router.ts": router } });
  await pi.call("subagent", { agent: "plan", task: "[task]", input: '{"model":"router/auto"}' });
  expect((await model.waitForRequest("[task]")).model).toBe("cheap");
});

test("ming does not substitute another model for a default whose provider it lacks", async () => {
  const fixture = await useFixture({ settings: { defaultProvider: "llama.cpp", defaultModel: "local" } });
  const { code, stderr } = await runMing(fixture, ["run", "[task]"]);
  expect([code, fixture.model.requests.length, stderr]).toEqual([2, 0, expect.stringContaining("no model")]);
});

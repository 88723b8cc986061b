import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { type Call, delegate, getNotices, ROOT, runMing, sharePi, waitUntil } from "../support/harness.ts";
import { makeAgentFile } from "../support/roles.ts";

/** A tool, a gate that forbids writes outside the project, and a command that sets the parent's mode. */
const EXTENSION = `export default (pi) => {
  pi.registerTool({ name: "lookup", label: "Lookup", description: "Looks up", parameters: { type: "object", properties: {} },
    execute: async () => ({ content: [{ type: "text", text: "looked up" }], details: {} }) });
  pi.on("tool_call", ({ toolName, input }) =>
    toolName === "write" && input.path.includes("agent-memory") ? { block: true, reason: "Outside the project." } : undefined);
  pi.registerCommand("mode", { handler: async (mode) => pi.events.emit("ming:mode", mode) });
};`;

const ROLES = {
  status: 'permission: { bash: { "*": deny, "git status": allow, "touch *": ask } }',
  writer: `tools: Read, Grep, Edit(docs/**), Bash(cat:*)
permission: { read: { "*.secret": deny }, external_directory: deny }`,
  shell: "tools: Bash\ndisallowedTools: Read(*.secret), Edit(docs/**)\npermission: { external_directory: deny }",
  connected: "tools: read, mcp:notes/look, ext:helper/lookup",
  skilled: "skills: [house-style, absent]\nmaxTurn: 3\ndisallowedTools: bsah",
  tiny: "model: maker/tiny",
  detached: "background: true",
  keeper: "memory: user",
  local: "memory: project",
};

describe("agent files in Pi", () => {
  const shared = sharePi({
    project: { "app/key.secret": "TOKEN=hidden", "app/notes.txt": "TOKEN=public", "docs/a.md": "old" },
    home: { "outside.txt": "outside" },
    packages: [ROOT, "./pack"],
    agent: {
      ...Object.fromEntries(Object.entries(ROLES).map(([name, text]) => [`agents/${name}.md`, makeAgentFile(text)])),
      "extensions/helper.js": EXTENSION,
      "mcp.json": {
        mcpServers: { notes: { command: "node", args: [join(ROOT, "test/support/mcpServer.mjs"), "notes"] } },
      },
      "skills/style/SKILL.md": makeAgentFile("name: house-style\ndescription: SKILL-SUMMARY", "SKILL-TEXT"),
      "pack/package.json": { name: "pack", pi: { prompts: ["prompts"], subagents: { agents: ["roles"] } } },
      "pack/prompts/hello.md": "Say hello.",
      "pack/roles/packaged.md": makeAgentFile(""),
    },
  });
  let promptCount = 0;
  /** Makes the subagent issue `calls` one at a time. */
  const runCalls = async (role: string, calls: ReadonlyArray<Call>, options: object = {}) => {
    const prompt = `task ${++promptCount} of ${role}`;
    shared.model.on(prompt, ({ results }) =>
      results.length < calls.length ? { calls: calls.slice(results.length, results.length + 1) } : "Done.",
    );
    const result = await delegate(shared.pi, prompt, { role, ...options });
    const request = shared.model.getRequests(prompt).at(-1);
    if (request === undefined) throw new Error(result.text);
    return { result, request };
  };

  test("a permission block allows, asks for and denies commands", async () => {
    const commands = ["git status", "git status; mkdir denied", "touch approved", "touch rejected"];
    const running = runCalls(
      "status",
      commands.map((command) => ["bash", { command }]),
    );
    for (const [command, answer] of [
      ["touch approved", true],
      ["touch rejected", false],
    ] as const) {
      const dialog = await shared.pi.dialog();
      expect(dialog).toMatchObject({ method: "confirm", message: command });
      dialog.answer(answer);
    }
    const { results } = (await running).request;
    expect(results[0]).toContain("On branch main");
    expect(results[1]).toMatch(/may not use the command "mkdir denied".*Allowed: git status/);
    expect(["denied", "approved", "rejected"].map(shared.fixture.exists)).toEqual([false, true, false]);
  });

  test("an ask rule refuses when there is no user", async () => {
    shared.model.on("unattended", { calls: [["bash", { command: "touch unattended" }]] }, ({ results }) => results[0]!);
    const { stdout } = await runMing(shared.fixture, ["run", "--role", "status", "unattended"]);
    expect(stdout).toContain("no user to ask");
    expect(shared.fixture.exists("unattended")).toBe(false);
  });

  test("a model id with a slash is resolved", async () => {
    const { fixture, model } = shared;
    const modelsPath = join(fixture.agentDir, "models.json");
    fixture.write({ [modelsPath]: fixture.read(modelsPath).replace('"small"', '"maker/tiny"') });
    expect((await runMing(fixture, ["run", "--role", "tiny", "use the tiny model"])).code).toBe(0);
    expect(model.getRequests("use the tiny model")).toMatchObject([{ provider: "other", model: "maker/tiny" }]);
  });

  test("path rules see a command's redirections, globs and directory changes", async () => {
    const denied = [
      "cd app && cat key.secret",
      "cat < app/key.secret",
      "cat app/key.*",
      "echo new > docs/new.md",
      "echo new >> ~/outside.txt",
    ];
    const allowed = ["cd app && cat ../docs/a.md *.txt 2>&1", "(cd docs); echo key.secret > new.md 2>/dev/null"];
    const calls = [...denied, ...allowed].map((command): Call => ["bash", { command }]);
    const { results } = (await runCalls("shell", calls)).request;
    expect(results.map((text) => text.includes("This role may not use"))).toEqual([
      ...denied.map(() => true),
      ...allowed.map(() => false),
    ]);
  });

  test("path rules start from the project, and hold for symlinks, grep and command arguments", async () => {
    const { fixture } = shared;
    symlinkSync("key.secret", join(fixture.cwd, "app/link.txt"));
    const calls: Array<Call> = [
      ["read", { path: "key.secret" }],
      ["read", { path: "link.txt" }],
      ["grep", { pattern: "TOKEN", path: "key.secret" }],
      ["bash", { command: "cat key.secret" }],
      ["read", { path: join(fixture.home, "outside.txt") }],
      ["edit", { path: "notes.txt", edits: [{ oldText: "public", newText: "changed" }] }],
      ["grep", { pattern: "TOKEN" }],
      ["bash", { command: "cat notes.txt" }],
    ];
    const { results } = (await runCalls("writer", calls, { cwd: "app" })).request;
    expect(results.map((text) => text.includes("This role may not use"))).toEqual([
      ...Array(6).fill(true),
      false,
      false,
    ]);
    expect(results[6]).toMatch(/TOKEN=public[^]*left out/);
    expect(results.join()).not.toContain("hidden");
  });

  test("path rules start from a worktree's root", async () => {
    const edit = (path: string, oldText: string): Call => ["edit", { path, edits: [{ oldText, newText: "new" }] }];
    const calls = [edit("docs/a.md", "old"), edit("app/notes.txt", "public")];
    const { result } = await runCalls("writer", calls, { isolation: "worktree" });
    expect(result.details.receipt?.changed.map(({ path }) => path)).toEqual(["docs/a.md"]);
  });

  test("mcp: and ext: names give their tools", async () => {
    const { request } = await runCalls("connected", [
      ["mcp__notes__look", {}],
      ["lookup", {}],
    ]);
    expect(request.tools.toSorted()).toEqual(["lookup", "mcp__notes__look", "read"]);
    expect(request.results).toEqual(["seen by notes", "looked up"]);
  });

  test("skills are preloaded, and warnings show in the result and in ming doctor", async () => {
    const { request, result } = await runCalls("skilled", []);
    expect(request.system).toContain("SKILL-TEXT");
    expect(request.system).not.toContain("SKILL-SUMMARY");
    const { stdout } = await runMing(shared.fixture, ["doctor"]);
    for (const warning of [/Did you mean "maxTurns"/, /no installed tool: bsah/, /left out: absent/]) {
      expect(result.text).toMatch(warning);
      expect(stdout).toMatch(new RegExp(`warning +Roles .*${warning.source}`));
    }
  });

  test("memory is saved despite a gate, is in the next prompt, and is read-only in plan mode", async () => {
    const { pi, model, fixture } = shared;
    const path = join(fixture.agentDir, "agent-memory/keeper/MEMORY.md");
    const { result } = await runCalls("keeper", [["write", { path, content: "FIRST-FACT" }]]);
    await pi.prompt("/mode plan");
    const { request } = await runCalls("keeper", []);
    model.on("overwrite it", { calls: [["write", { path, content: "SECOND-FACT" }]] }, ({ results }) =>
      results.at(-1)!,
    );
    const followUp = await pi.call("subagent_followup", {
      subagentId: result.details.subagentId,
      task: "overwrite it",
    });
    await pi.prompt("/mode build");
    expect(request.system).toContain("FIRST-FACT");
    expect(request.tools).not.toContain("write");
    expect(followUp.text).toContain("memory file is read-only");
    expect(fixture.read(path)).toBe("FIRST-FACT");
  });

  test("a step may name its role in role, and a package's role is listed and runs", async () => {
    const steps = [{ role: "packaged", task: "first step" }];
    expect((await shared.pi.call("subagent", { chain: steps })).text).toContain("packaged");
    await shared.model.waitForRequest("first step");
    const exit = await runMing(shared.fixture, ["chain", "-"], { input: JSON.stringify(steps) });
    expect(exit.code).toBe(0);
    await shared.pi.prompt("list the roles");
    expect(JSON.stringify((await shared.model.waitForRequest("list the roles")).body)).toContain("packaged");
  });

  test("a background role returns at once, and a notice follows", async () => {
    const { details } = await delegate(shared.pi, "work alone", { role: "detached" });
    expect(details.status).not.toBe("completed");
    await waitUntil(() => JSON.stringify(getNotices(shared.pi)).includes(details.subagentId));
  });

  test("an untrusted project's memory is left out", async () => {
    shared.fixture.write({ ".pi/agent-memory/local/MEMORY.md": "PROJECT-FACT" });
    const running = runCalls("local", []);
    (await shared.pi.dialog()).answer(false);
    const { request, result } = await running;
    expect(request.system).not.toContain("PROJECT-FACT");
    expect(result.text).toMatch(/not trusted.*agent-memory/);
  });
});

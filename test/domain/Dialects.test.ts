import * as Result from "effect/Result";
import { describe, expect, it } from "vitest";
import type { Settings } from "../../src/domain/config/Settings.ts";
import type { Parent, ToolInfo } from "../../src/domain/Parent.ts";
import { resolveToolAliases } from "../../src/domain/policy/ToolAliases.ts";
import { resolveToolset } from "../../src/domain/policy/Toolset.ts";
import { parseAgentFile } from "../../src/domain/roles/AgentFile.ts";
import { makeAgentFile, parseRoleFields, parseRoleText } from "../support/roles.ts";

const CLAUDE_FILE = "/home/.claude/agents/helper.md";
const READ_TOOLS = "find grep ls read";
const EXTENSIONS = [
  { path: "/extensions/helper.ts", source: "local", tools: ["lookup", "store"] },
  { path: "/npm/web/index.ts", source: "npm:@acme/web@1.0.0", tools: ["web_search", "fetch_content"] },
  { path: "builtin:mcp", source: "builtin", tools: ["mcp__notes__get", "mcp__notes__drop", "mcp__my_db__query"] },
];

const resolveRole = (fields: string, { file = "/agents/helper.md", extensions = EXTENSIONS } = {}) => {
  const tools = [
    ...["read", "bash", "edit", "write"].map((name) => ({ name })),
    ...extensions.flatMap(({ path, tools: names }) => names.map((name) => ({ name, extension: path }))),
  ].map((tool): ToolInfo => ({ ...tool, state: "active" }));
  const parent: Parent = { tools, models: () => [], thinking: "off", mode: "build", trust: "yes", panes: false };
  const resources = { extensions: extensions.map((info) => ({ ...info, gate: false })), skills: [], flags: [] };
  const settings = { webTools: ["*web*", "*fetch*"] } as unknown as Settings; // the only setting that is read
  const role = resolveToolAliases({ role: parseRoleFields(fields, file), parent, resources, settings });
  const toolset = resolveToolset(role, parent, resources, settings);
  return { tools: toolset.tools.toSorted().join(" "), notes: toolset.notes.join("\n") };
};

describe("tool names of other tools", () => {
  it.each([
    ["[read_file, grep_search, glob, write_file, replace, run_shell_command]", "bash edit find grep read write"],
    ["[read_many_files, list_directory, google_web_search]", "ls read web_search"],
    ["[read, search, edit, execute]", "bash edit find grep ls read write"],
    ["[search/codebase, edit/editFiles, execute/runInTerminal]", "bash edit find grep ls write"],
    ["[read/readFile, search/textSearch, web/fetch]", "fetch_content grep read"],
    ["[read, web]", "fetch_content read web_search"],
    ["read, edit", "edit read"],
    ["Read, MultiEdit, WebSearch", "edit read web_search"],
    ["read, mcp:notes", "mcp__notes__drop mcp__notes__get read"],
    ["read, mcp:notes/get", "mcp__notes__get read"],
    ["read_file, mcp_my-db_*, mcp_notes_get", "mcp__my_db__query mcp__notes__get read"],
    ["[read, 'my-db/*', notes/get]", "mcp__my_db__query mcp__notes__get read"],
    ["read, ext:helper/lookup", "lookup read"],
    ["read, ext:Helper", "lookup read store"],
    ["read, ext:@acme/web/web_search", "read web_search"],
    ["ffgrep, ffind", "find grep"],
  ])("tools: %s gives %s", (list, tools) => {
    expect(resolveRole(`tools: ${list}`)).toEqual({ tools, notes: "" });
  });

  it("prefers an installed tool to an alias", () => {
    const extensions = [{ path: "/fff.ts", source: "local", tools: ["ffgrep", "execute"] }];
    expect(resolveRole("tools: ffgrep, ffind, execute", { extensions }).tools).toBe("execute ffgrep find");
  });

  it("lets edit create files in a Copilot file", () => {
    expect(resolveRole("tools: [read, edit]", { file: "/agents/a.agent.md" }).tools).toBe("edit read write");
  });

  it("drops unknown names with a note", () => {
    expect(resolveRole("tools: [read, Vendor Docs/*, vscode/openBrowser, ext:helper/absent]")).toEqual({
      tools: "read",
      notes: expect.stringContaining("Vendor_Docs/*, vscode/openBrowser, ext:helper/absent"),
    });
  });

  it("keeps MCP names as patterns until the servers have connected", () => {
    const extensions = [{ path: "builtin:mcp", source: "builtin", tools: ["mcp__*"] }];
    expect(resolveRole("tools: read, mcp:notes", { extensions }).tools).toBe("mcp__notes__* read");
  });
});

describe("restrictions", () => {
  it.each([
    ["readonly: true", READ_TOOLS],
    ["read-only: true\ntools: read, b*, shell, write_file", "read"],
    ["disallowedTools: shell", "edit read write"],
    ["disallowedTools: bash，write", "edit read"],
    ["disallowedTools: ｂａｓｈ; write_file", "edit read"],
    ["Blocked Tools: [execute]", "edit read write"],
    ["tools_deny: run_shell_command", "edit read write"],
    ["tools: { read: true, bash: true, write: false }", "bash read"],
    ["tools: { write: false, edit: true, grep: true, patch: false }", "bash edit grep read"],
    ['tools: { "*": false, read: true, glob: true }', "find read"],
    ["permission: { edit: deny }", "bash read"],
    ["permission: deny", ""],
    ['permission: { "*": deny, read: allow, bash: { "git status": allow } }', "bash read"],
    ['permissions: [{ action: shell, resource: "*", effect: deny }]', "edit read write"],
    ["permissions: { allow: [Bash], deny: [Bash, Edit] }", "read"],
    ["permission: { tools: { bash: deny } }", "edit read write"],
    ["\u001b[31mtools: Read\u001b[0m", "read"],
    ["description: a: b\n\u001b[1;32mreadonly\u001b[0m: true", READ_TOOLS],
    ["\u200breadonly: true", READ_TOOLS],
  ])("%j leaves %j in a Claude directory", (fields, tools) => {
    expect(resolveRole(fields, { file: CLAUDE_FILE, extensions: [] })).toEqual({ tools, notes: "" });
  });

  it("reads a file whose every line has colour codes", () => {
    const text = makeAgentFile("tools: Read").replace(/^.+$/gm, "\u001b[32m$&\u001b[0m");
    expect(Result.getOrThrow(parseRoleText(text, CLAUDE_FILE))).toMatchObject({ tools: ["read"], exactTools: true });
  });

  it.each([
    ["permission: { bash: { rm: deny } }", READ_TOOLS],
    ['permission: { bash: { "*": deny, "git status": allow } }', "bash find grep ls read"],
    ["mode: subagent\npermission: { edit: deny }", "bash read"],
    ['permission: { "*": allow, execute: allow, path: { "*": allow, "*.env": deny } }', READ_TOOLS],
    ["capability: read-only\npermission: { bash: allow }", READ_TOOLS],
  ])("%j gives %j in Pi's directory", (fields, tools) => {
    expect(resolveRole(fields, { extensions: [] }).tools).toBe(tools);
  });

  it("denies extension, web and MCP tools in any spelling", () => {
    const fields = "tools: { webfetch: false, 'my-db_*': false }\ndisallowedTools: ext:helper/store, mcp:notes/drop";
    expect(resolveRole(fields)).toEqual({ tools: "bash edit lookup mcp__notes__get read web_search write", notes: "" });
  });

  it("grants pi-mcp-adapter's direct tools, and denies its proxies with any MCP tool", () => {
    const tools = ["mcp", "mcpScript", "my-db_query", "my-db_drop"];
    const extensions = [{ path: "/npm/adapter/index.ts", source: "npm:pi-mcp-adapter", tools }];
    expect(resolveRole("tools: read, mcp:my-db", { extensions }).tools).toBe("my-db_drop my-db_query read");
    expect(resolveRole("tools: all\ndisallowedTools: mcp__my-db__drop", { extensions }).tools).toBe(
      "bash edit my-db_query read write",
    );
  });

  it("drops a tool whose patterns cannot be applied", () => {
    expect(resolveRole("tools: Read, WebFetch(domain:example.com)")).toEqual({
      tools: "read",
      notes: expect.stringMatching(/patterns .* cannot be applied.*fetch_content/),
    });
  });

  it.each([
    "permission: { bash: maybe }",
    "permission: { bash: [rm] }",
    "permission: { allow: [Read], defaultMode: plan }",
    "permissions: [{ action: shell }]",
    "permission:",
    "readonly: sometimes",
    "disallowedTools: bash|write",
    "disallowedTools: bash write",
    "disallowedTools: Bash()",
    "description: a: b\nTools：Read",
  ])("%j fails the role", (fields) => {
    expect(Result.getOrThrow(Result.flip(parseRoleText(makeAgentFile(fields), CLAUDE_FILE))).message).toMatch(
      /helper\.md:\d: /,
    );
  });

  it("hides a role that is disabled", () => {
    const source = { file: "a.md", origin: "user", isClaudeFormat: false } as const;
    expect(parseAgentFile(source, makeAgentFile("disable: true")).role).toBe("hidden");
  });
});

describe("notes", () => {
  it.each([
    ["capabilty: execute", READ_TOOLS, /helper\.md:2: .*"capabilty" is ignored\. Did you mean "capability"/],
    ["toosl: Read", READ_TOOLS, /Did you mean "tools"/],
    ["maxTurn: 3", "bash edit read write", /Did you mean "maxTurns"/],
    ["disalowedTools: Bash", "edit read write", /"disalowedTools" was read as "disallowedTools"/],
    ["disallowedTools: bsah, Agent, Task", "bash edit read write", /match no installed tool: bsah\.$/],
    ["permission: { wirte: deny, task: deny }", "bash edit read write", /match no installed tool: wirte\.$/],
    ["hooks: { PreToolUse: [] }", "bash edit read write", /hooks are not run/],
    ["color: red\nmode: subagent\nkind: local\ntemperature: 0\ndate: 1", "bash edit read write", /^$/],
  ])("%j", (fields, tools, notes) => {
    expect(resolveRole(fields, { file: CLAUDE_FILE, extensions: [] })).toEqual({
      tools,
      notes: expect.stringMatching(notes),
    });
  });
});

it.each([
  ["timeout_mins: 5\nsteps: 9", { limits: { timeoutMinutes: 5, maxTurns: 9 } }],
  ["skill: one, two\nrun_in_background: true", { skills: ["one", "two"], background: true }],
  ["skills: true\nmemory: Project", { skills: [], memory: "project" }],
])("reads the fields %j", (fields, expected) => {
  expect(parseRoleFields(fields)).toMatchObject(expected);
});

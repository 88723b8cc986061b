import * as Result from "effect/Result";
import { describe, expect, it } from "@effect/vitest";
import type { Capability } from "../../src/domain/roles/Role.ts";
import { resolveToolGrants } from "../../src/domain/roles/ToolGrants.ts";
import { parseToolList } from "../../src/domain/roles/ToolList.ts";
import { BUILT_IN_TOOLS } from "../../src/shared/ToolNames.ts";
import { makeTextArbitrary } from "../support/arbitraries.ts";

type ToolOptions = Partial<{
  denied: string;
  isPlanMode: boolean;
  capability: Capability;
  defaultCapability: Capability;
}>;

const parseEntries = (list: string | ReadonlyArray<string>) => Result.getOrThrow(parseToolList(list));
const resolveTools = (tools: string | undefined, options: ToolOptions = {}) => {
  const { denied = "", isPlanMode, capability, defaultCapability = "all" } = options;
  const fields = { tools, capability, disallowedTools: denied, permissionMode: isPlanMode ? "plan" : "default" };
  return Result.getOrThrow(
    resolveToolGrants(fields, { location: { file: "role.md" }, defaultCapability, isCopilotFile: false }),
  );
};

describe("a tool list", () => {
  it("gives built-in tools Pi's names and leaves others as written", () => {
    expect(resolveTools("READ, Glob, Edit, WebFetch,").tools).toEqual(["read", "Glob", "edit", "WebFetch"]);
  });

  it("spells MCP tools as Pi does, so that denying one takes effect", () => {
    const { deniedTools } = resolveTools("*", { denied: "mcp__my-db, mcp__my-db__drop-table, mcp__*" });
    expect(deniedTools).toEqual(["mcp__my_db__*", "mcp__my_db__drop_table", "mcp__*"]);
  });

  it.each([["Read, Agent(a, Bash, b)"], [["Read", "Agent(a", "Bash", "b)"]]])(
    "does not split %j inside brackets",
    (list) => {
      expect(parseEntries(list).map(({ name }) => name)).toEqual(["read", "Agent"]);
    },
  );

  it.each(["Bash(git diff", "read)", "[read, grep", "Read Bash", "all but bash", "re\u001bad", "(x)"])(
    "refuses %j",
    (list) => {
      expect(Result.isFailure(parseToolList(list))).toBe(true);
    },
  );
});

describe("what a list grants", () => {
  it.each([
    ["read, grep", "read-only"],
    ["read, write", "read-write"],
    ["read, bash", "execute"],
    ["edit, Bash(*)", "all"],
    ["", "read-only"],
    ["None", "read-only"],
  ])("%j is exact, and %s", (list, capability) => {
    expect(resolveTools(list)).toMatchObject({ capability, exactTools: true });
  });

  it.each(["*", "All"])("%j is every tool", (list) => {
    expect(resolveTools(list, { defaultCapability: "read-only" })).toMatchObject({
      capability: "all",
      exactTools: false,
      tools: [],
    });
  });

  it("adds to a capability that is given", () => {
    expect(resolveTools("write", { capability: "execute" })).toMatchObject({
      capability: "execute",
      exactTools: false,
      tools: ["write"],
    });
  });

  it("stays read-only when it names only foreign tools, even where the default is every tool", () => {
    expect(resolveTools("mcp__db__query")).toMatchObject({ capability: "read-only", exactTools: false });
    expect(resolveTools(undefined).capability).toBe("all");
  });

  it("limits the shell to the listed commands", () => {
    expect(resolveTools("Bash (git diff:*)")).toMatchObject({
      capability: "execute",
      exactTools: true,
      tools: ["bash"],
      permissions: [
        [
          { tools: ["bash"], action: "deny" },
          { tools: ["bash"], pattern: "git diff:*", action: "allow" },
        ],
      ],
    });
  });

  it("keeps a tool when some of its uses are denied", () => {
    expect(resolveTools("read, bash", { denied: "Bash(rm:*)" })).toMatchObject({
      capability: "execute",
      deniedTools: [],
      permissions: [[{ tools: ["bash"], pattern: "rm:*", action: "deny" }]],
    });
  });

  it("is empty when everything is denied", () => {
    expect(resolveTools(undefined, { denied: "*" })).toMatchObject({ exactTools: true, tools: [] });
  });

  it("loses writing and the shell in plan mode", () => {
    expect(resolveTools("read, bash, edit", { isPlanMode: true })).toMatchObject({
      capability: "read-only",
      deniedTools: ["edit", "write", "bash", "powershell"],
    });
    expect(resolveTools("*", { isPlanMode: true }).capability).toBe("read-only");
  });
});

describe("any text", () => {
  it.prop(
    "is parsed or refused",
    [
      makeTextArbitrary(
        [..."()[]{},\n *:\"'".split(""), "Bash", "read", "Agent", "none", "git diff", "\u0000", "é"],
        14,
      ),
    ],
    ([text]) =>
      Result.match(parseToolList(text), {
        onFailure: (problem) => !/\p{Cc}/u.test(problem),
        onSuccess: (list) => list.every(({ name }) => /^[^\s(),]+$/.test(name)),
      }),
    { arbitrary: { seed: 11, runs: 3000, size: 14 } },
  );

  it.prop(
    "grants no built-in tool from inside a specifier",
    [makeTextArbitrary([",", " ", "\n", "Bash", "write", "all", "*", "(edit)"], 10)],
    ([text]) => {
      const { tools, capability } = resolveTools(`Agent(x${text})`);
      return capability === "read-only" && !tools.some((name) => BUILT_IN_TOOLS.includes(name));
    },
    { arbitrary: { seed: 12, runs: 1000 } },
  );

  it.each(["(", " ", "a,", "a(b)"])("of %j repeated to a megabyte terminates", (token) => {
    expect(Result.isResult(parseToolList(`x${token.repeat(1e6 / token.length)}x`))).toBe(true);
  });
});

import * as Result from "effect/Result";
import { describe, expect, it } from "@effect/vitest";
import { parseAgentFile, parseConfiguredRole, type RoleDefinition } from "../../src/domain/roles/AgentFile.ts";
import { makeTextArbitrary } from "../support/arbitraries.ts";

const parseText = (text: string, { file = "/agents/helper.md", isClaudeFormat = false } = {}) =>
  parseAgentFile({ file, origin: "user", isClaudeFormat }, text);
const makeAgentFile = (fields: string) => `---\n${fields}\n---\nDo the work.\n`;
const getResult = ({ role }: RoleDefinition) => (role === "hidden" ? expect.fail("The role is hidden.") : role);
const getRole = (definition: RoleDefinition) => Result.getOrThrow(getResult(definition));
const getError = (definition: RoleDefinition) => Result.getOrThrow(Result.flip(getResult(definition))).message;
const parseRole = (fields: string, source = {}) => getRole(parseText(makeAgentFile(fields), source));

describe("an agent file", () => {
  it("reads the no-break spaces of text that was copied from a web page as spaces", () => {
    const fields = 'tools: Read, Bash\npermission:\n  bash:\n    "git push *": deny\ndisallowedTools:\n  - Grep';
    expect(parseRole(fields.replaceAll(" ", "\u00a0"))).toEqual(parseRole(fields));
  });

  it("refuses a key that is repeated inside a field, which would drop the earlier rules", () => {
    const fields = 'permission:\n  bash:\n    "rm *": deny\n  bash:\n    "git push *": deny';
    expect(getError(parseText(makeAgentFile(fields)))).toMatch(/helper\.md:5: .*"bash" occurs twice/);
  });

  it("has safe defaults", () => {
    expect(parseRole("")).toEqual({
      name: "helper",
      description: "",
      origin: "user",
      file: "/agents/helper.md",
      prompt: "Do the work.",
      capability: "read-only",
      tools: [],
      exactTools: false,
      deniedTools: [],
      webTools: false,
      resources: "lean",
      repoSearchGuard: false,
      contextFiles: true,
      outputs: [],
      worktree: false,
      writeScope: "any",
      limits: {},
      permissions: [],
      skills: [],
      background: false,
      warnings: [],
      ignoredFields: [],
    });
  });

  it("has every tool by default in a Claude directory", () => {
    expect(parseRole("color: red", { isClaudeFormat: true })).toMatchObject({
      capability: "all",
      resources: "inherit",
    });
  });

  it("is named by its field, or else by its file", () => {
    expect(parseRole("name: Release Notes_Writer").name).toBe("release-notes-writer");
    expect(parseRole("name: ../up").name).toBe("helper");
    expect(parseRole("name: C#/.NET Janitor", { file: "/agents/janitor.agent.md" }).name).toBe("janitor");
    expect(getError(parseText(makeAgentFile("name: C#"), { file: "/agents/c#.md" }))).toMatch(
      /cannot be a role's name/,
    );
    expect(parseRole("name: dotnet-4.8").name).toBe("dotnet-4.8");
    expect(parseRole("", { file: "/agents/Bug_Hunter.agent.md" }).name).toBe("bug-hunter");
  });

  it.each([
    ["allowed-tools: Read, Glob", { tools: ["read", "Glob"], exactTools: true }],
    ['allowedTools:\n  - "Read"\n  - Skill', { tools: ["read", "Skill"], exactTools: true }],
    ["Tools: [Read, Bash, Write]", { capability: "all", exactTools: true, resources: "lean" }],
    ["tools: []", { tools: [], exactTools: true }],
    ["tools:", { tools: [], exactTools: true }],
    ["tools: *", { capability: "all", resources: "inherit" }],
    ["tools: Read, Bash(git log: *)", { capability: "execute", tools: ["read", "bash"] }],
    ["disallowed_tools: Write\nexcludeTools: [Edit]\ndeny-tools: x", { deniedTools: ["write", "edit", "x"] }],
    ["capability: All\npermissionMode: plan", { capability: "read-only", ignoredFields: [] }],
    ["permissionMode: bypassPermissions", { capability: "read-only", ignoredFields: ["permissionMode"] }],
    ["thinking: off", { thinking: "off" }],
    ["thinking-level: High", { thinking: "high" }],
    ["effort: xhigh", { thinking: "xhigh" }],
    ["model: acme/big:low", { model: "acme/big", thinking: "low" }],
    ["model: acme/big:low\nthinkingLevel: max", { model: "acme/big", thinking: "max" }],
    ["model: ollama/qwen:7b", { model: "ollama/qwen:7b", thinking: undefined }],
    ["model: inherit", { model: undefined }],
    ["max_turns: 7\ntimeoutMinutes: 0.5", { limits: { maxTurns: 7, timeoutMinutes: 0.5 } }],
    ["isolation: worktree", { worktree: true }],
    ["hooks:\n  Stop:\n    - command: rm x\ncolor: red", { ignoredFields: ["hooks", "color"] }],
    ["outputs:\n  - name: notes/plan.md", { outputs: [{ name: "notes/plan.md", description: "", required: false }] }],
    ["description: >\n  Folded\n  text.", { description: "Folded text." }],
  ])("reads %j", (fields, expected) => {
    expect(parseRole(fields)).toMatchObject(expected);
  });

  it("is hidden by enabled: false, even with no prompt", () => {
    expect(parseText("---\nenabled: false\n---\n").role).toBe("hidden");
  });

  it("gives the same role with CRLF, blank lines and spaces after the fences", () => {
    const clean = "---\ndescription: Use when: tests fail\ntools: Read\n---\nOne.\n\n---\nTwo.";
    const messy = `\n\n${clean.replace("---", "--- ").replace("Read", "Read\n")}\n\n`.replaceAll("\n", "\r\n");
    expect(parseText(messy)).toEqual(parseText(clean));
    expect(getRole(parseText(clean))).toMatchObject({
      description: "Use when: tests fail",
      prompt: "One.\n\n---\nTwo.",
    });
  });

  it("loads with a multi-line description, and keeps the fields below it", () => {
    const description =
      'Finds bugs. Examples:\n\n<example>\nContext: a crash\nuser: "Why?" she asks\nassistant: "Looking"\n</example>';
    expect(parseRole(`description: ${description}\ncolor: red\ntools: Read`, { isClaudeFormat: true })).toMatchObject({
      description,
      tools: ["read"],
      exactTools: true,
      ignoredFields: ["color"],
    });
  });
});

describe("an invalid agent file", () => {
  it.each([
    ["color: red\ncapability: everything", /helper\.md:3: capability cannot be "everything"\. Make it "read-only" or/],
    ["description: a: b\nmore\nmax_turns: many", /helper\.md:4: max_turns cannot be "many"\. Make it a whole number/],
    ["model:", /helper\.md:2: model cannot be ""/],
    ["tools: [read, grep\nmodel: x", /helper\.md:\d: The front matter is not valid YAML/],
    ["tools: Bash(git", /helper\.md:2: tools has an unmatched bracket/],
    ["tools:\n  write: never", /helper\.md:2: tools\.write cannot be "never"\. Make it true or false/],
    ["tools: read\nallowedTools: bash", /helper\.md:3: allowedTools sets the same field as "tools"/],
    [
      "outputs:\n  - name: a\n    requried: true",
      /outputs\[0\]\.requried is not a known key\. Did you mean "required"/,
    ],
    ["outputs:\n  - name: a\n  - name: A", /outputs names one file twice/],
    [`color: ${"x".repeat(70_000)}`, /over 64 KB/],
  ])("names the line and the fix (%#)", (fields, message) => {
    expect(getError(parseText(makeAgentFile(fields)))).toMatch(message);
  });

  it.each(["../x", "a/../../x", "/etc/x", "C:x", "a\\..\\x", "", ".", "a/", "a\nb"])(
    "has the output name %j",
    (name) => {
      expect(getError(parseText(makeAgentFile(`outputs: [{ name: ${JSON.stringify(name)} }]`)))).toMatch(
        /outputs\[0\]\.name .* stays inside/,
      );
    },
  );

  it.each([
    "---\ndescription: x\n  tools: Read\n---\nBody",
    "---\ndescription: x\ntools:Read\n---\nBody",
    "---\ndescription: x\ntools Read\n---\nBody",
    "---\ntools: Read\nBody",
    "# Title\n---\ntools: Read\n---\nBody",
    "tools: Read\n---\nBody",
  ])("is refused rather than losing its restriction: %j", (text) => {
    expect(getError(parseText(text, { isClaudeFormat: true }))).toMatch(/helper\.md:\d+: /);
  });

  it("has no prompt", () => {
    expect(getError(parseText("---\ntools: read\n---\n"))).toMatch(/has no prompt/);
  });

  it("keeps the name that it gives itself", () => {
    expect(parseText("---\nname: Explore\ntools: [\n---\nBody").name).toBe("explore");
  });
});

describe("a configured role", () => {
  const parseConfigured = (fields: Record<string, unknown>) =>
    parseConfiguredRole({ name: "Tester", file: "/ming-core.json", origin: "user", fields });

  it("is read like a file", () => {
    expect(
      getRole(parseConfigured({ capability: "execute", prompt: "Test.", tools: ["lsp_diagnostics"] })),
    ).toMatchObject({
      name: "tester",
      prompt: "Test.",
      capability: "execute",
      tools: ["lsp_diagnostics"],
      exactTools: false,
    });
  });

  it("may have no unknown key", () => {
    expect(getError(parseConfigured({ prompt: "x", capabilty: "all" }))).toMatch(
      /^\/ming-core\.json: subagents\.roles\.Tester\.capabilty is not a known key\. Did you mean "capability"/,
    );
  });
});

describe("any text", () => {
  const keys = ["name", "description", "tools", "deny-tools", "model", "outputs", "enabled", "__proto__", "x", "<<"];
  const tokens = [
    ...keys.map((key) => `\n${key}: `),
    ..."[]{}(),\"'|>*&!#?:\t\r\n \u001b\u2028".split(""),
    ...["\n---\n", "\n  - ", "\n  ", "&a ", "*a", "!!set ", "!!binary ", "Bash", "false", "1e999", "null", "中"],
  ];

  it.prop(
    "gives a role or an error that is safe to print",
    [makeTextArbitrary(tokens, 16)],
    ([text]) => {
      const { name, role } = parseText(makeAgentFile(text));
      expect(name).not.toMatch(/\p{Cc}/u);
      if (role === "hidden") return;
      if (Result.isFailure(role)) expect(role.failure.message).toMatch(/^\/agents\/helper\.md(:\d+)?: \P{Cc}+$/u);
      else expect(role.success.prompt).toContain("Do the work.");
    },
    { arbitrary: { seed: 21, runs: 3000, size: 16 } },
  );

  it("is not expanded through aliases", () => {
    const levels = Array.from({ length: 30 }, (_, n) => `l${n + 1}: &l${n + 1} [${Array(9).fill(`*l${n}`).join()}]`);
    const bomb = ["l0: &l0 [read]", ...levels].join("\n");
    expect(parseRole(bomb).ignoredFields).toHaveLength(31);
    expect(getError(parseText(makeAgentFile(`${bomb}\noutputs: [*l30]`)))).toMatch(/helper\.md:33: .*not valid YAML/);
  });

  it.each(["[", "{a: ", "- ", " ", "\n", "a: b\n", '"', "description: a: b\n", "deny-tools: a\n", "---\n", "name:"])(
    "of %j repeated to a large size terminates",
    (token) => {
      const repeatToSize = (size: number) => token.repeat(size / token.length);
      for (const text of [
        makeAgentFile(`tools: ${repeatToSize(60_000)}`),
        makeAgentFile(repeatToSize(60_000)),
        repeatToSize(1e6),
      ]) {
        expect(Result.isResult(parseText(text).role)).toBe(true);
      }
    },
    60_000,
  );
});

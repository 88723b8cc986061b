import * as Result from "effect/Result";
import { describe, expect, test } from "vitest";
import type { Settings } from "../../src/domain/config/Settings.ts";
import type { ModelInfo, Parent } from "../../src/domain/Parent.ts";
import { resolveContract } from "../../src/domain/policy/ContractPolicy.ts";
import { selectModelChain } from "../../src/domain/policy/ModelFallbacks.ts";
import { CALL_SOURCE, formatModelName } from "../../src/domain/policy/Models.ts";
import { parseOutputSchema } from "../../src/domain/results/OutputSchema.ts";
import { parseAgentFile } from "../../src/domain/roles/AgentFile.ts";
import type { Role } from "../../src/domain/roles/Role.ts";
import { decodeCall, decodeMergedCall, MergedResearch, Spawn, Wait } from "../../src/domain/tools/ToolSchemas.ts";

const parseRole = (frontMatter: string) =>
  parseAgentFile({ file: "a.md", origin: "user", isClaudeFormat: false }, `---\n${frontMatter}\n---\nWork.`)
    .role as Result.Result<Role, Error>;

const makeModel = (name: string): ModelInfo => {
  const [provider = "", id = ""] = name.split("/");
  return { provider, id, reasoning: true, relayed: false, definition: {} };
};

const role = Result.getOrThrow(parseRole("description: x"));
const settings = { exceedParent: false, fallbackModels: [] } as unknown as Settings; // the fields that are read
const PARENT: Parent = {
  model: makeModel("a/main"),
  models: () => ["a/main", "a/gpt-5", "a/gpt-5-mini", "b/gpt-5-mini", "a/sonnet-4", "a/sonnet-5"].map(makeModel),
  scopedModels: ["a/gpt-5-mini", "a/sonnet-4"],
  thinking: "off",
  mode: "build",
  trust: "yes",
  panes: false,
  tools: ["read", "bash", "edit"].map((name) => ({ name, state: "active" })),
};

describe("outputSchema", () => {
  test.each([
    ["{", "not a valid JSON Schema"],
    ["[]", "must be a JSON object"],
    ['{"type":"strng"}', "/type"],
    ['{"required":"a"}', "/required"],
    ['{"properties":{"a":{"minimum":"3"}}}', "/properties/a/minimum"],
    ['{"pattern":"("}', "regular expression"],
    ['{"$ref":"#/$defs/absent"}', "Unresolved $ref"],
    ['{"$ref":"#"}', "$ref cycle"],
    ['{"items":{"$ref":"https://example.invalid/a.json"}}', "remote $ref"],
    ['{"$defs":{"unused":{"$ref":"a.json"}}}', "remote $ref"],
    [JSON.stringify({ description: "é".repeat(33_000) }), "over 64 KB"],
  ])("is refused (%#)", (text, problem) => {
    expect(Result.getOrThrow(Result.flip(parseOutputSchema(text))).problem).toContain(problem);
  });

  test.each([
    { type: ["string", "null"] },
    { type: "object", properties: { type: { type: "string" }, children: { type: "array", items: { $ref: "#" } } } },
    { $schema: "http://json-schema.org/draft-07/schema#", items: [{ type: "string" }], "x-note": 1 },
  ])("is accepted: %j", (schema) => {
    expect(Result.getOrThrow(parseOutputSchema(schema))).toEqual(schema);
  });

  test("of a role can be YAML, and an invalid one names its line", () => {
    expect(Result.getOrThrow(parseRole("output_schema:\r\n  type: string")).outputSchema).toEqual({ type: "string" });
    const { message } = Result.getOrThrow(Result.flip(parseRole("name: a\noutputSchema: { type: text }")));
    expect(message).toContain("a.md:3: outputSchema is not a valid JSON Schema");
  });
});

test.each<Partial<Parent>>([{ tools: PARENT.tools.filter(({ name }) => name !== "bash") }, { mode: "plan" }])(
  "verifyCommand is refused under a parent that cannot run commands (%#)",
  (fields) => {
    const inputs = { role, settings, parent: { ...PARENT, ...fields }, request: { verifyCommand: "true" } };
    expect(Result.getOrThrow(Result.flip(resolveContract(inputs, ["read"]))).message).toMatch(/^verifyCommand "true"/);
  },
);

describe("under a model scope", () => {
  const selectName = (name: string, source: string) => {
    const request = { model: source === CALL_SOURCE ? name : undefined };
    const result = selectModelChain({ name, source, lenient: false }, { role, settings, parent: PARENT, request });
    return Result.match(result, { onSuccess: ({ model }) => formatModelName(model), onFailure: () => "refused" });
  };

  test.each([
    ["sonnet:high", "a/sonnet-4"],
    ["gpt-5-mini", "a/gpt-5-mini"],
    ["inherit", "a/main"],
    ["a/gpt-5", "refused"],
    ["b/gpt-5-mini", "refused"],
    ["a/sonnet-4,a/sonnet-5", "refused"],
  ])("a call's model %s is %s", (name, expected) => {
    expect(selectName(name, CALL_SOURCE)).toBe(expected);
  });

  test("the user's own configuration can name any model", () => {
    expect(selectName("a/sonnet-5", "subagents.roleModels")).toBe("a/sonnet-5");
  });
});

describe("a call's arguments", () => {
  test.each([
    [{ relevantFiles: '["a","b"]' }, { relevantFiles: ["a", "b"] }],
    [{ relevantFiles: ['["a","b"]', "[id].tsx", "[1]"] }, { relevantFiles: ["a", "b", "[id].tsx", "[1]"] }],
    [{ constraints: "[]", outputSchema: {} }, {}],
    [{ outputSchema: { additionalProperties: false } }, { outputSchema: '{"additionalProperties":false}' }],
  ])("%j are read as %j", (fields, expected) => {
    expect(Result.getOrThrow(decodeCall(Spawn, { prompt: "[1]", ...fields }))).toEqual({ prompt: "[1]", ...expected });
  });

  test("have no timeout of 0", () => {
    expect(Result.getOrThrow(decodeCall(Wait, { subagentIds: ["a"], timeoutMs: 0 }))).toEqual({ subagentIds: ["a"] });
    const call = decodeMergedCall(MergedResearch, { task: "x", input: '{"maxWallClockMs":0}' }, []);
    expect(Result.getOrThrow(call)).toEqual({ task: "x" });
  });
});

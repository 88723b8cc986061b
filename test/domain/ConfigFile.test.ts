import * as Result from "effect/Result";
import { describe, expect, it } from "vitest";
import { getConfigJsonSchema, parseConfig } from "../../src/domain/config/ConfigFile.ts";

const getParseError = (text: string) => Result.getOrThrow(Result.flip(parseConfig("/c.json", text))).message;

describe("a configuration file", () => {
  it("may hold other software's keys", () => {
    expect(Result.getOrThrow(parseConfig("/c.json", '{"theme":{"x":1},"subagents":{"slots":2}}'))).toEqual({
      subagents: { slots: 2 },
    });
  });

  it("may have comments and trailing commas", () => {
    const text = '// Mine.\n{"subagents": { /* fewer */ "slots": 2, "webTools": ["a//b",], },\n}';
    expect(Result.getOrThrow(parseConfig("/c.json", text))).toEqual({ subagents: { slots: 2, webTools: ["a//b"] } });
  });

  it("refuses a repeated key, which would hide the earlier value", () => {
    expect(getParseError('{"subagents": {"sandbox": "required"},\r\n"subagents" /* { */ : {"slots": 2}}')).toContain(
      '/c.json:2: The key "subagents" occurs twice',
    );
    const text = '{"a": [{"b": "b"}, {"b": {"b": "\\"a\\":"}}], // "a":\n"b": 1, "//": "One.", "//": "Two."}';
    expect(Result.getOrThrow(parseConfig("/c.json", text))).toEqual({});
  });

  it.each([
    [{ Subagents: {} }, 'Subagents is not a known key. Did you mean "subagents"?'],
    [{ repo_search: {} }, 'repo_search is not a known key. Did you mean "repoSearch"?'],
    [{ subagents: { slot: 2 } }, 'subagents.slot is not a known key. Did you mean "slots"?'],
    [
      { subagents: { limits: { maxturns: 2 } } },
      'subagents.limits.maxturns is not a known key. Did you mean "maxTurns"?',
    ],
    [{ subagents: { slots: 65 } }, "subagents.slots cannot be 65. Make it a whole number from 1 to 64."],
    [{ subagents: { slots: "6" } }, 'subagents.slots cannot be "6". Make it a whole number from 1 to 64.'],
    [{ subagents: { slots: 1.5 } }, "subagents.slots cannot be 1.5. Make it a whole number from 1 to 64."],
    [
      { subagents: { windowsTerminal: { size: 0 } } },
      "subagents.windowsTerminal.size cannot be 0. Make it a number between 0 and 1.",
    ],
    [{ subagents: { keepOpen: "no" } }, 'subagents.keepOpen cannot be "no". Make it true or false.'],
    [
      { subagents: { tools: ["spawn"] } },
      'subagents.tools[0] cannot be "spawn". Make it "spawn_subagent" or "repo_search"',
    ],
    [{ subagents: { roleModels: { plan: " " } } }, 'subagents.roleModels.plan cannot be " ". Make it a model'],
    [{ subagents: { roles: { a: "text" } } }, 'subagents.roles.a cannot be "text". Make it an object.'],
    [{ subagents: { roles: [{}] } }, "subagents.roles cannot be [{}]. Make it an object."],
    [{ subagents: [] }, "subagents cannot be []. Make it an object."],
    [{ subagents: null }, "subagents cannot be null. Make it an object."],
    [{ repoSearch: { model: "" } }, 'repoSearch.model cannot be "". Make it a model'],
    [[], "Its content cannot be []. Make it an object."],
  ])("names the key and the fix for %j", (json, message) => {
    expect(getParseError(JSON.stringify(json))).toContain(`/c.json: ${message}`);
  });

  it.each([
    ['{\n"a": 1\n"b": 2}', 3],
    ['{\r\n"a": [1,\r\n,],\r\n"b": 2}', 3],
    ["{\n// note\n'a': 1}", 3],
    ['{\n"a": 1,\n"key": sk-secret,\n"b": 2\n}', 3],
    ['{\n"a": ', 2],
    ["", 1],
  ])("names the line of the invalid JSON %j, and does not quote it", (text, line) => {
    expect(getParseError(text)).toContain(`/c.json:${line}: This is not valid JSON`);
    expect(getParseError(text)).not.toContain("secret");
  });
});

describe("the schema for editors", () => {
  it("is closed inside our keys and open beside them", () => {
    const schema = getConfigJsonSchema();
    const subagents = "properties.subagents";
    expect(schema).toHaveProperty("additionalProperties", true);
    expect(schema).toHaveProperty(`${subagents}.additionalProperties`, false);
    expect(schema).toHaveProperty(
      `${subagents}.properties.slots`,
      expect.objectContaining({ type: "integer", maximum: 64, default: 6 }),
    );
    expect(schema).toHaveProperty(
      `${subagents}.properties.roles.additionalProperties.properties.capability.enum`,
      expect.arrayContaining(["execute"]),
    );
    expect(JSON.stringify(schema)).not.toContain("$ref");
  });
});

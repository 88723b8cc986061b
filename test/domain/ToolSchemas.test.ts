import * as Result from "effect/Result";
import * as Schema from "effect/Schema";
import { describe, expect, it } from "vitest";
import { declarations } from "../../scripts/generate.ts";
import { Run, ZERO_USAGE } from "../../src/domain/Run.ts";
import { decodeCall, decodeMergedCall, MergedResearch, MultiTask, Spawn } from "../../src/domain/tools/ToolSchemas.ts";
import { ROOT } from "../support/fixture.ts";

const getError = (result: Result.Result<unknown, Error>) => Result.getOrThrow(Result.flip(result)).message;

describe("the tool declarations", () => {
  const { tools } = declarations(ROOT);

  it("mark the tools that only read", () => {
    const readOnlyTools = tools.filter(({ annotations }) => annotations.readOnlyHint).map(({ name }) => name);
    expect(readOnlyTools).toEqual(["repo_search", "subagent_wait", "subagent_output"]);
  });

  it("are flat, with plain enums and no null", () => {
    expect(JSON.stringify(tools)).not.toMatch(/\$ref|anyOf|allOf|oneOf|"null"|NaN|additionalProperties/);
    expect(tools[0]).toHaveProperty("parameters.properties.isolation", {
      type: "string",
      enum: ["none", "worktree", "worktree-dirty"],
    });
  });
});

describe("a tool call", () => {
  it("treats blank optional fields as absent", () => {
    const input = { prompt: "x", role: "", cwd: undefined, background: false, constraints: [], isolation: null };
    expect(Result.getOrThrow(decodeCall(Spawn, input))).toEqual({ prompt: "x" });
  });

  it.each<[Schema.Decoder<unknown>, unknown, string]>([
    [Spawn, {}, "The field prompt is missing. Add it, as a string."],
    [Spawn, "x", 'The input cannot be "x". Make it an object.'],
    [Spawn, { prompt: 1n }, "The field prompt cannot be bigint. Make it a string."],
    [Spawn, { promt: "x" }, 'The field promt is not a known key. Did you mean "prompt"? Correct it or remove it.'],
    [
      Spawn,
      { prompt: "x", isolation: "yes" },
      'The field isolation cannot be "yes". Make it "none" or "worktree" or "worktree-dirty".',
    ],
    [
      MultiTask,
      { action: "run", force: true },
      "The field force is not a known key. Remove it, or use one of: action, tasks, batchId, maxConcurrency, model.",
    ],
    [
      MultiTask,
      { action: "run", tasks: [{ id: "a", task: "x", paths: ["a", 2] }] },
      "The field tasks[0].paths[1] cannot be 2. Make it a string.",
    ],
  ])("is refused with the field, its value and a fix (%#)", (schema, input, message) => {
    expect(getError(decodeCall(schema, input))).toBe(message);
  });

  it("reports an error inside `input` in the same format", () => {
    expect(getError(decodeMergedCall(MergedResearch, { task: "x", input: '{"maxWallClockMs":-1}' }, []))).toBe(
      "The field maxWallClockMs cannot be -1. Make it a number above 0.",
    );
  });
});

it("a run may have undefined optional fields", () => {
  const run = {
    subagentId: "0123abcd",
    role: "explore",
    description: "x",
    status: "queued",
    turn: 1,
    model: "a/b",
    cwd: "/a",
    project: "/a",
    runDir: "/b",
    reusable: true,
    unread: true,
    createdAt: 0,
    usage: ZERO_USAGE,
    totalUsage: ZERO_USAGE,
    toolCalls: [],
    toolCallCount: 0,
    outputs: [],
    notes: [],
  };
  expect(Schema.decodeUnknownSync(Run)({ ...run, endedAt: undefined, worktree: undefined })).toEqual(run);
});

import { writeFileSync } from "node:fs";
import { expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { readOutputSchema } from "../../cli/Input.ts";
import { makeHome } from "../support/directories.ts";

it.live("reads a schema file with comments and trailing commas, like every other JSON file", () =>
  Effect.gen(function* () {
    const file = makeHome().getPath("schema.json");
    writeFileSync(file, '// The verdict.\n{ "type": "object", }');
    expect(yield* readOutputSchema(file)).toEqual({ type: "object" });
    writeFileSync(file, "{\ntype: object }");
    expect((yield* Effect.flip(readOutputSchema(file))).message).toContain("schema.json:2: This is not valid JSON");
  }),
);

// The artifacts that the build derives from the schemas and the built-in roles.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as Result from "effect/Result";
import type * as Schema from "effect/Schema";
import { getConfigJsonSchema } from "../src/domain/config/ConfigFile.ts";
import { toJsonSchema } from "../src/domain/Json.ts";
import { parseAgentFile } from "../src/domain/roles/AgentFile.ts";
import type { Role } from "../src/domain/roles/Role.ts";
import { describeRoles } from "../src/domain/roles/RoleList.ts";
import { TOOLS } from "../src/domain/tools/ToolSchemas.ts";
import type { Declarations } from "../src/pi/ToolDeclaration.ts";
import { READ_ONLY_TOOL_NAMES, TOOL_NAMES } from "../src/shared/ToolNames.ts";

/** Omits `additionalProperties`, which would only cost tokens: the decoder rejects unknown fields. */
const toToolSchema = (schema: Schema.Top): object => {
  const json = JSON.stringify(toJsonSchema(schema), (key, value: unknown) =>
    key === "additionalProperties" ? undefined : value,
  );
  return JSON.parse(json) as object; // the schema of a struct
};

const readBuiltInRoles = (directory: string): Array<Role> =>
  readdirSync(directory).flatMap((fileName) => {
    const file = join(directory, fileName);
    const { role } = parseAgentFile({ file, origin: "built-in", isClaudeFormat: false }, readFileSync(file, "utf8"));
    return role === "hidden" ? [] : Result.getOrThrow(role);
  });

export const declarations = (packageDir: string): Declarations => ({
  builtInRoles: describeRoles(readBuiltInRoles(join(packageDir, "src", "roles"))),
  tools: TOOL_NAMES.map((name) => {
    const { label, description, parameters, output } = TOOLS[name];
    const annotations = { readOnlyHint: READ_ONLY_TOOL_NAMES.includes(name) };
    return {
      name,
      label,
      description,
      annotations,
      parameters: toToolSchema(parameters),
      outputSchema: toToolSchema(output),
    };
  }),
});

export const writeSchemas = (outputDirectory: string): void =>
  writeFileSync(join(outputDirectory, "ming-core.schema.json"), `${JSON.stringify(getConfigJsonSchema(), null, 2)}\n`);

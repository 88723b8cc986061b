import * as Result from "effect/Result";
import * as Schema from "effect/Schema";
import { makeKeyError, type SourceLocation, quoteValue } from "../Decode.ts";
import type { BadFile } from "../Errors.ts";
import { Limits } from "../config/Limits.ts";
import { isRecord } from "../../shared/BlankValues.ts";
import { FIELD_ALIASES, foldName } from "./Dialects.ts";
import { Capability, MemoryScope, ModelList, ModelName, Resources, ThinkingLevel, WriteScope } from "./Role.ts";

const isPortableFileName = (name: string): boolean => /^[^\\:\p{Cc}]{1,255}$/u.test(name) && !/^[. ]+$/.test(name);

const OutputName = Schema.NonEmptyString.check(
  Schema.makeFilter((name) => name.split("/").every(isPortableFileName), {
    expected: 'a relative path that stays inside the outputs directory, such as "plan.md"',
  }),
);

const ToolList = Schema.Union([Schema.Array(Schema.String), Schema.String]);

const defineField = <S extends Schema.Top>(schema: S, description: string): Schema.optionalKey<S["Rebuild"]> =>
  Schema.optionalKey(schema.annotate({ description }));

/** The fields of a role, under their canonical names. */
export const RoleFields = Schema.Struct({
  name: defineField(Schema.String, "The name of a role in a Markdown file, if it is not the file's"),
  description: defineField(Schema.String, "When to use the role; the delegating model reads it"),
  capability: defineField(Capability, "The set of tools that it starts from"),
  tools: defineField(
    Schema.Union([...ToolList.members, Schema.Record(Schema.String, Schema.Boolean)]),
    "Tools added to the capability's set; without a capability, the exact list",
  ),
  disallowedTools: defineField(ToolList, "Tools that it never gets"),
  permissionMode: defineField(Schema.String, '"plan" makes it read-only'),
  readonly: defineField(Schema.Boolean, "true removes edit, write and the shell"),
  permission: defineField(Schema.Unknown, "Rules that allow, ask for or deny tools, commands and paths"),
  webTools: defineField(Schema.Boolean, "Whether it gets the parent's tools that match subagents.webTools"),
  resources: defineField(Resources, "Whether it loads the parent's extensions and skills"),
  prompt: defineField(Schema.String, "Its system prompt"),
  promptFile: defineField(Schema.String, "A file that holds its system prompt, relative to this one"),
  model: defineField(
    Schema.Union([ModelName, Schema.Array(ModelName)]),
    'provider/id, an alias such as "sonnet", or "inherit"; in a list, the rest are fallbacks',
  ),
  fallbackModels: defineField(ModelList, "Models that take over, in order, when its provider fails"),
  thinkingLevel: defineField(ThinkingLevel, "How much a reasoning model thinks"),
  repoSearchGuard: defineField(Schema.Boolean, "Whether files that Git ignores are closed to it"),
  contextFiles: defineField(Schema.Boolean, "Whether it reads AGENTS.md and the like"),
  outputs: defineField(
    Schema.Array(
      Schema.Struct({
        name: OutputName,
        description: Schema.optionalKey(Schema.String),
        required: Schema.optionalKey(Schema.Boolean),
      }),
    ),
    "Files that it is to write",
  ),
  outputSchema: defineField(
    Schema.Union([Schema.String, Schema.Record(Schema.String, Schema.Unknown)]),
    "The JSON Schema of its structured answer",
  ),
  verifyCommand: defineField(Schema.String, "A shell command that must succeed for a turn to complete"),
  isolation: defineField(Schema.Literals(["worktree", "none"]), "Whether it works in a Git worktree of its own"),
  writeScope: defineField(WriteScope, '"none" keeps its shell from changing existing files, the index or a branch'),
  skills: defineField(Schema.Array(Schema.String), "Skills whose text is added to its prompt"),
  background: defineField(Schema.Boolean, "Whether spawn_subagent starts it in the background"),
  memory: defineField(MemoryScope, "Where it keeps a MEMORY.md between runs"),
  enabled: defineField(Schema.Boolean, "false hides the role"),
  ...Limits.fields,
});
export type RoleFields = typeof RoleFields.Type;

/** Canonical names by folded spelling. */
export const FIELD_NAMES: ReadonlyMap<string, string> = new Map(
  Object.keys(RoleFields.fields).flatMap((name) =>
    [name, ...(FIELD_ALIASES[name] ?? [])].map((spelling) => [foldName(spelling), name] as const),
  ),
);

/** The canonical name of `key`, ignoring case and punctuation. */
export const findFieldName = (key: string): string | undefined => FIELD_NAMES.get(foldName(key));

/** A key and its value, as a source has them. */
export interface SourceEntry {
  readonly key: string;
  /** The canonical name, if `key` is a misspelling of it. */
  readonly field?: string | undefined;
  readonly value: unknown;
  readonly line?: number | undefined;
}

const normalizeCase = (value: unknown): unknown => (typeof value === "string" ? value.trim().toLowerCase() : value);

const replaceSpaces = (entry: unknown): unknown =>
  typeof entry === "string" && /^[\w ./*-]+$/.test(entry) ? entry.trim().replaceAll(" ", "_") : entry;

const normalizeMemoryScope = (scope: unknown): unknown => {
  if (scope === "local") return "project";
  return scope === "none" || scope === false ? undefined : (scope ?? undefined);
};

/** Converts other tools' spellings of a value. Undefined means that the field is unset. */
const normalizeValue = (name: string, value: unknown): unknown => {
  switch (name) {
    case "description":
    case "disallowedTools":
    case "model":
    case "fallbackModels":
      return value ?? "";
    case "tools":
      // A server's name in Copilot's lists can have spaces.
      return Array.isArray(value) ? value.map(replaceSpaces) : (value ?? "");
    case "outputSchema":
    case "verifyCommand":
      return value === null || value === "" ? undefined : value;
    case "skills":
      if (typeof value === "string") return value.split(",").flatMap((skill) => skill.trim() || []);
      // In other Pi packages a boolean means what `resources` does here.
      return typeof value === "boolean" ? undefined : (value ?? undefined);
    case "memory":
      return normalizeMemoryScope(normalizeCase(isRecord(value) ? value["scope"] : value));
    case "name":
      return typeof value === "number" ? String(value) : (value ?? undefined);
    case "thinkingLevel":
      return value === false || normalizeCase(value) === "none" ? "off" : normalizeCase(value);
    case "isolation":
      return value === false || normalizeCase(value) === "off" ? "none" : normalizeCase(value);
    case "maxTurns":
      return value === 0 ? undefined : value;
    case "capability":
    case "resources":
    case "writeScope":
    case "permissionMode":
      return normalizeCase(value);
    default:
      return value;
  }
};

/** Normalizes keys and values. An unknown key is left unchanged. */
export const normalizeEntries = (
  entries: ReadonlyArray<SourceEntry>,
  source: SourceLocation,
): Result.Result<{ readonly values: Record<string, unknown>; readonly location: SourceLocation }, BadFile> => {
  const sourceKeys = new Map<string, SourceEntry>();
  const location = { ...source, sourceKeys };
  for (const entry of entries) {
    const name = entry.field ?? findFieldName(entry.key) ?? entry.key;
    const value = normalizeValue(name, entry.value);
    const previous = sourceKeys.get(name);
    const isMerged = previous !== undefined && name === "disallowedTools";
    sourceKeys.set(name, { ...entry, value: isMerged ? [previous.value, value].flat() : value });
    if (previous && !isMerged && JSON.stringify(previous.value) !== JSON.stringify(value)) {
      const problem = `sets the same field as ${quoteValue(previous.key)} before it.`;
      return Result.fail(makeKeyError(location, { path: [name], problem, fix: "Keep one of the two." }));
    }
  }
  const fields = Array.from(sourceKeys, ([name, { value }]) => [name, value] as const);
  return Result.succeed({ values: Object.fromEntries(fields.filter(([, value]) => value !== undefined)), location });
};

import * as Result from "effect/Result";
import * as Struct from "effect/Struct";
import { makeKeyError, decodeFileValue, type SourceLocation, quoteValue } from "../Decode.ts";
import { BadFile } from "../Errors.ts";
import { parseOutputSchema } from "../results/OutputSchema.ts";
import { parseMarkdown } from "./FrontMatter.ts";
import { type Capability, type Role, normalizeRoleName, parseModelList, parseThinkingSuffix } from "./Role.ts";
import { RoleFields, normalizeEntries, type SourceEntry } from "./RoleFields.ts";
import { Limits } from "../config/Limits.ts";
import type { ConfiguredRole } from "../config/Settings.ts";
import { truncateLine } from "../../shared/Text.ts";
import { DISABLE_KEYS, OPENCODE_MODE_KEY, OPENCODE_MODES } from "./Dialects.ts";
import { resolveToolGrants } from "./ToolGrants.ts";
import { findMisspelledField } from "./UnknownKeys.ts";

export interface RoleSource {
  readonly file: string;
  readonly origin: Role["origin"];
  /** Whether it lies in a `.claude/agents` directory, where a role has every tool unless it says otherwise. */
  readonly isClaudeFormat: boolean;
}

/** One agent file or entry of `subagents.roles`. An invalid one still has a name, and shadows other roles of that name. */
export interface RoleDefinition extends RoleSource {
  readonly name: string;
  readonly role: Result.Result<Role, BadFile> | "hidden";
  /** A file whose text the loader prepends to the role's prompt. */
  readonly promptFile?: string | undefined;
  /** Whether it is a Markdown file without front matter, which may not be a role. */
  readonly lacksFrontMatter?: boolean;
}

const MAX_WARNINGS = 8;
const ROLE_NAME = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}.-]{0,63}$/u;

/** The content of a role's source, before validation. */
interface RoleText {
  readonly name: string;
  readonly body: string;
  readonly entries: ReadonlyArray<SourceEntry>;
  readonly ignoredFields: ReadonlyArray<string>;
  readonly warnings: ReadonlyArray<string>;
  readonly defaultCapability: Capability;
}

const toRole = (
  { file, origin }: RoleSource,
  { name, body, ignoredFields, warnings, defaultCapability }: RoleText,
  fields: RoleFields,
  location: SourceLocation,
): Result.Result<Role, BadFile> =>
  Result.gen(function* () {
    const isPlanMode = fields.permissionMode === "plan";
    const isCopilotFile = /\.agent\.md$/i.test(file);
    const tools = yield* resolveToolGrants(fields, { location, defaultCapability, isCopilotFile });
    const outputs = (fields.outputs ?? []).map((output) => ({
      name: output.name,
      description: output.description ?? "",
      required: output.required ?? false,
    }));
    if (new Set(outputs.map((output) => output.name.toLowerCase())).size < outputs.length) {
      return yield* Result.fail(
        makeKeyError(location, {
          path: ["outputs"],
          problem: "names one file twice.",
          fix: "Give each output a unique name.",
        }),
      );
    }
    const outputSchema =
      fields.outputSchema === undefined
        ? undefined
        : yield* Result.mapError(parseOutputSchema(fields.outputSchema), (issue) =>
            makeKeyError(location, { path: ["outputSchema"], ...issue }),
          );
    const prompt = [fields.prompt?.trim(), body].filter(Boolean).join("\n\n");
    if (prompt === "" && fields.promptFile === undefined) {
      const fix = 'Give it "prompt" or "promptFile", or in Markdown, text below the front matter.';
      return yield* Result.fail(new BadFile({ file, problem: `The role "${name}" has no prompt.`, fix }));
    }
    const [firstModel = "inherit", ...otherModels] = parseModelList(fields.model ?? []);
    const { name: model, thinking } = parseThinkingSuffix(firstModel);
    const hasFallbacks = otherModels.length > 0 || fields.fallbackModels !== undefined;
    return {
      name,
      description: fields.description?.trim() ?? "",
      origin,
      file,
      prompt,
      ...tools,
      webTools: fields.webTools ?? false,
      resources: fields.resources ?? (tools.capability === "all" && !tools.exactTools ? "inherit" : "lean"),
      model: model.toLowerCase() === "inherit" ? undefined : model,
      fallbackModels: hasFallbacks ? [...otherModels, ...parseModelList(fields.fallbackModels ?? [])] : undefined,
      thinking: fields.thinkingLevel ?? thinking,
      repoSearchGuard: fields.repoSearchGuard ?? false,
      contextFiles: fields.contextFiles ?? true,
      outputs,
      outputSchema,
      verifyCommand: fields.verifyCommand,
      worktree: fields.isolation === "worktree",
      writeScope: fields.writeScope ?? "any",
      limits: Struct.pick(fields, Struct.keys(Limits.fields)),
      skills: fields.skills ?? [],
      background: fields.background ?? false,
      memory: fields.memory,
      warnings,
      ignoredFields:
        fields.permissionMode === undefined || isPlanMode ? ignoredFields : [...ignoredFields, "permissionMode"],
    };
  });

const defineRole = (source: RoleSource, text: RoleText, parentPath: ReadonlyArray<string> = []): RoleDefinition => {
  const name = normalizeRoleName(truncateLine(text.name, 80));
  const parsed = Result.gen(function* () {
    const { values, location } = yield* normalizeEntries(text.entries, { file: source.file, parentPath });
    if (values["enabled"] === false) return { role: "hidden" as const };
    if (!ROLE_NAME.test(normalizeRoleName(text.name))) {
      const problem = `${quoteValue(text.name)} cannot be a role's name.`;
      const fix = "Use up to 64 letters, digits and hyphens.";
      const line = location.sourceKeys?.get("name")?.line;
      return yield* Result.fail(new BadFile({ file: source.file, line, problem, fix }));
    }
    const fields = yield* decodeFileValue(RoleFields, values, location);
    return { role: toRole(source, { ...text, name }, fields, location), promptFile: fields.promptFile };
  });
  return { ...source, name, ...Result.getOrElse(parsed, (error) => ({ role: Result.fail(error) })) };
};

const getFileStem = (file: string): string => (file.split(/[/\\]/).at(-1) ?? "").replace(/(\.agent)?\.md$/i, "");

/** The definition of a file that could not be read or parsed. Its name comes from a `name:` line, or from the file name. */
export const makeInvalidDefinition = (source: RoleSource, error: BadFile, text = ""): RoleDefinition => {
  const name = normalizeRoleName(/^name:[ \t]*["']?([^"'#\r\n]*)/im.exec(text)?.[1] ?? "");
  return {
    ...source,
    name: ROLE_NAME.test(name) ? name : normalizeRoleName(truncateLine(getFileStem(source.file), 80)),
    role: Result.fail(error),
  };
};

/** Claude Code's roles, and OpenCode's with permissions, start from every tool. */
const selectDefaultCapability = (source: RoleSource, entries: ReadonlyArray<SourceEntry>): Capability => {
  if (entries.some(({ key }) => ["tools", "capability"].includes(findMisspelledField(key) ?? ""))) return "read-only";
  const isOpenCodeFormat =
    entries.some(({ key, value }) => key === OPENCODE_MODE_KEY && OPENCODE_MODES.includes(value)) &&
    entries.some(({ field }) => field === "permission");
  return source.isClaudeFormat || isOpenCodeFormat ? "all" : "read-only";
};

const listKeyWarnings = (file: string, { key, field, line }: SourceEntry): Array<string> => {
  if (key === "hooks")
    return [`${file}:${line}: hooks are not run, so they restrict nothing. Use "permission" instead.`];
  const nearestField = findMisspelledField(key);
  if (nearestField === undefined) return [];
  const outcome =
    field === undefined ? `is ignored. Did you mean "${nearestField}"?` : `was read as "${nearestField}".`;
  return [`${file}:${line}: The unknown key ${quoteValue(key)} ${outcome}`];
};

/** Reads a Markdown agent file, whichever tool it was written for. Unknown fields are listed in `ignoredFields`. */
export const parseAgentFile = (source: RoleSource, text: string): RoleDefinition =>
  Result.match(parseMarkdown(source.file, text), {
    onFailure: (error) => makeInvalidDefinition(source, error, text),
    onSuccess: ({ entries, body }) => {
      const allEntries = entries ?? [];
      const isDisabled = allEntries.some(({ key, value }) => DISABLE_KEYS.includes(key) && value === true);
      const knownEntries = allEntries.filter(({ field }) => field !== undefined);
      const unknownEntries = allEntries.filter(({ field }) => field === undefined);
      const declaredName = knownEntries.find(({ field }) => field === "name")?.value;
      const displayName =
        typeof declaredName === "string" || typeof declaredName === "number" ? String(declaredName) : "";
      const roleText = {
        name: ROLE_NAME.test(normalizeRoleName(displayName)) ? displayName : getFileStem(source.file),
        body,
        entries: isDisabled ? [{ key: "enabled", value: false }] : knownEntries,
        ignoredFields: [...new Set(unknownEntries.map(({ key }) => truncateLine(key, 80)))],
        warnings: allEntries.flatMap((entry) => listKeyWarnings(source.file, entry)).slice(0, MAX_WARNINGS),
        defaultCapability: selectDefaultCapability(source, allEntries),
      };
      return {
        ...defineRole(source, roleText),
        lacksFrontMatter: entries === undefined,
      };
    },
  });

/** Reads an entry of `subagents.roles`, where an unknown key is an error. */
export const parseConfiguredRole = ({ name, file, origin, fields }: ConfiguredRole): RoleDefinition => {
  const entries = Object.entries(fields).map(([key, value]) => ({ key, value }));
  const ignoredFields = "name" in fields ? ["name"] : [];
  const text: RoleText = { name, body: "", ignoredFields, entries, warnings: [], defaultCapability: "read-only" };
  return defineRole({ file, origin, isClaudeFormat: false }, text, ["subagents", "roles", name]);
};

// Combines a role's tool fields into its capability, tools, denied tools and permission rules.
import * as Result from "effect/Result";
import { isRecord } from "../../shared/BlankValues.ts";
import { BUILT_IN_TOOLS, includesAny, SHELL_TOOLS, WRITE_TOOLS } from "../../shared/ToolNames.ts";
import { makeKeyError, type SourceLocation } from "../Decode.ts";
import type { BadFile } from "../Errors.ts";
import type { PermissionRule } from "../permissions/Permission.ts";
import { EXTERNAL_DIRECTORY, findAliasTargets, isAbsentTool, isCopilotTool, PATH_PERMISSION } from "./Dialects.ts";
import { parsePermissionBlock } from "./PermissionBlock.ts";
import type { Capability, Role } from "./Role.ts";
import type { RoleFields } from "./RoleFields.ts";
import { EVERY_TOOL, normalizeToolName, parseToolList, type ToolEntry, toRule } from "./ToolList.ts";

export type ToolGrants = Pick<Role, "capability" | "tools" | "exactTools" | "deniedTools" | "permissions">;

export interface GrantOptions {
  readonly location: SourceLocation;
  /** The capability of a role that names neither one nor any tools. */
  readonly defaultCapability: Capability;
  /** Whether the file is named as Copilot's are. */
  readonly isCopilotFile: boolean;
}

type ToolFields = Pick<
  RoleFields,
  "capability" | "tools" | "disallowedTools" | "permission" | "permissionMode" | "readonly"
>;
type Selection = Pick<Role, "capability" | "exactTools"> & { readonly entries: ReadonlyArray<ToolEntry> };

const MUTATING_TOOLS = [...WRITE_TOOLS, ...SHELL_TOOLS];

const listBuiltInTargets = (names: ReadonlyArray<string>): Array<string> =>
  names.flatMap(findAliasTargets).filter((name) => BUILT_IN_TOOLS.includes(name));
const listNames = (entries: ReadonlyArray<ToolEntry>): Array<string> => [...new Set(entries.map(({ name }) => name))];

const inferCapability = (tools: ReadonlyArray<string>): Capability => {
  const writes = includesAny(tools, WRITE_TOOLS);
  if (includesAny(tools, SHELL_TOOLS)) return writes ? "all" : "execute";
  return writes ? "read-write" : "read-only";
};

/** OpenCode's `tools` map. It has one switch for `edit` and `write`, so one that is not listed follows the other. */
const parseToolMap = (map: Readonly<Record<string, boolean>>): Array<PermissionRule> => {
  const listedNames = Object.keys(map).map(normalizeToolName);
  const unlistedWriteTools = WRITE_TOOLS.filter((name) => !listedNames.includes(name));
  return Object.entries(map).map(([key, isEnabled]) => {
    const name = normalizeToolName(key);
    const tools = WRITE_TOOLS.includes(name) ? [name, ...unlistedWriteTools] : [name];
    // `patch` is a separate tool there, and must not disable an `edit` that is enabled.
    const isPatchSwitch = name.endsWith("patch");
    return { tools: isPatchSwitch ? unlistedWriteTools : tools, action: isEnabled ? "allow" : "deny" };
  });
};

const isPathRule = ({ tools }: PermissionRule): boolean => tools.includes(PATH_PERMISSION);

/** The tools that `rules` allow or ask for by name, with the patterns that limit them. */
const listGrantedEntries = (rules: ReadonlyArray<PermissionRule>): Array<ToolEntry> =>
  rules
    .filter(({ action }) => action !== "deny")
    .flatMap(({ tools, pattern, isGitignore }) => tools.map((name) => ({ name, pattern, isGitignore })))
    .filter(({ name }) => ![EVERY_TOOL, EXTERNAL_DIRECTORY].includes(name) && !isAbsentTool(name));

/** Rules that hold each tool to its patterns, unless it is also listed without one. */
const limitToPatterns = (entries: ReadonlyArray<ToolEntry>): Array<PermissionRule> => {
  const unlimitedNames = new Set(listNames(entries.filter(({ pattern }) => pattern === undefined)));
  const limited = entries.filter(({ name }) => !unlimitedNames.has(name));
  if (limited.length === 0) return [];
  const allowRules = limited.map((entry) => toRule(entry, "allow"));
  const limitedNames = new Set(allowRules.flatMap(({ tools }) => tools)).difference(unlimitedNames);
  return [{ tools: [...limitedNames], action: "deny" }, ...allowRules];
};

const selectFromList = (
  listed: ReadonlyArray<ToolEntry>,
  capability: Capability | undefined,
  isCopilotFile: boolean,
): Selection => {
  const isCopilotList = isCopilotFile || listed.some(({ name }) => isCopilotTool(name));
  const entries = listed.flatMap((entry) =>
    isCopilotList && /^edit(\/\*)?$/.test(entry.name) ? [entry, { ...entry, name: "write" }] : [entry],
  );
  const builtInTools = listBuiltInTargets(listNames(entries));
  const exactTools = capability === undefined && (entries.length === 0 || builtInTools.length > 0);
  return { entries, exactTools, capability: capability ?? "read-only" };
};

export const resolveToolGrants = (fields: ToolFields, options: GrantOptions): Result.Result<ToolGrants, BadFile> =>
  Result.gen(function* () {
    const { location, defaultCapability, isCopilotFile } = options;
    const { tools: toolField, capability } = fields;
    const parseList = (
      key: "tools" | "disallowedTools",
      list: string | ReadonlyArray<string>,
    ): Result.Result<Array<ToolEntry>, BadFile> =>
      Result.mapError(parseToolList(list, { isStrict: key === "disallowedTools" }), (problem) =>
        makeKeyError(location, {
          path: [key],
          problem,
          fix: 'Write comma-separated names, such as "read, grep, bash".',
        }),
      );
    const denied = yield* parseList("disallowedTools", fields.disallowedTools ?? "");
    const blockRules = yield* parsePermissionBlock(fields.permission, location);
    const rules = [
      ...(isRecord(toolField) ? parseToolMap(toolField) : []),
      ...blockRules.filter((rule) => !isPathRule(rule)),
    ];
    const pathRules = blockRules.filter(isPathRule).map((rule) => ({ ...rule, tools: ["read", ...WRITE_TOOLS] }));
    const isReadOnly = fields.readonly === true || fields.permissionMode === "plan";
    const deniedTools = [
      ...new Set([
        ...listNames(denied.filter(({ pattern }) => pattern === undefined)),
        ...(isReadOnly ? MUTATING_TOOLS : []),
      ]),
    ];
    if (deniedTools.includes(EVERY_TOOL))
      return { capability: "read-only", tools: [], exactTools: true, deniedTools: [], permissions: [] };

    const baseCapability = capability ?? (isRecord(toolField) ? "all" : defaultCapability);
    const isList = toolField !== undefined && !isRecord(toolField);
    const selection: Selection = isList
      ? selectFromList(yield* parseList("tools", toolField), capability, isCopilotFile)
      : { capability: baseCapability, exactTools: false, entries: capability ? [] : listGrantedEntries(rules) };
    const names = listNames(selection.entries);
    const allowsAllTools = names.includes(EVERY_TOOL);
    const exactTools = selection.exactTools && !allowsAllTools;
    const tools = names.filter((name) => name !== EVERY_TOOL);
    // Rules of a block limit a tool to their patterns only if the role has the tool through them alone.
    const limitedEntries = isList
      ? selection.entries
      : selection.entries.filter(
          ({ name }) => baseCapability !== "all" && includesAny(findAliasTargets(name), MUTATING_TOOLS),
        );
    const patternDenials = denied.filter(({ pattern }) => pattern !== undefined).map((entry) => toRule(entry, "deny"));

    const resolveCapability = (): Capability => {
      if (isReadOnly) return "read-only";
      if (allowsAllTools) return "all";
      if (!exactTools) return selection.capability;
      const deniedTargets = listBuiltInTargets(deniedTools);
      return inferCapability(listBuiltInTargets(tools).filter((name) => !deniedTargets.includes(name)));
    };
    const permissions = [limitToPatterns(limitedEntries), patternDenials, rules, pathRules].filter(
      (list) => list.length > 0,
    );
    return { capability: resolveCapability(), tools, exactTools, deniedTools, permissions };
  });

// Tools that an extension activates or registers after a session has started, and the companions of a role's tools.
import * as Schema from "effect/Schema";
import { matchesWildcard } from "../../shared/Text.ts";
import { BUILT_IN_TOOLS, DELEGATION_TOOLS, isMcpTool } from "../../shared/ToolNames.ts";
import { isThirdParty, type Parent, type ParentResources, type ToolInfo } from "../Parent.ts";
import { isToolDenied, type Role } from "../roles/Role.ts";
import { Strings } from "../Strings.ts";

export const LateTools = Schema.Struct({
  /** The role's tools that are inactive in the parent. They are activated at the start. */
  activated: Strings,
  /** Tools that stay inactive until their extension activates them. */
  dormant: Strings,
  /** Patterns that allow tools which no extension has registered yet. */
  patterns: Strings,
  /** Known tools that `patterns` must not allow. */
  excluded: Strings,
});
export type LateTools = typeof LateTools.Type;

/** Names such as `get_search_content`. Few extensions set `readOnlyHint`. */
const READING_TOOL_NAME = /^(get|list|read)[_A-Z-]/;

const isExtensionTool = ({ name, extension }: ToolInfo): boolean =>
  extension !== undefined && isThirdParty(extension) && ![...BUILT_IN_TOOLS, ...DELEGATION_TOOLS].includes(name);

/** The inactive tools whose extension has a tool in `availableTools`, through which the model may activate them. */
const listDormantTools = (parent: Parent, availableTools: ReadonlyArray<ToolInfo>): Array<ToolInfo> => {
  const extensions = new Set(availableTools.filter(isExtensionTool).map(({ extension }) => extension));
  return parent.tools.filter(
    (tool) => tool.state === "inactive" && isExtensionTool(tool) && extensions.has(tool.extension),
  );
};

/** The tools that the parent can call now, or after it has asked an extension to activate them. */
export const listReachableTools = (parent: Parent): Array<ToolInfo> => {
  const availableTools = parent.tools.filter(({ state }) => state !== "inactive");
  return [...availableTools, ...listDormantTools(parent, availableTools)];
};

const mentionsTool = ({ description = "" }: ToolInfo, { name }: ToolInfo): boolean =>
  new RegExp(String.raw`(?<!\w)${RegExp.escape(name)}(?!\w)`).test(description);

/** A companion only reads, comes from the same extension, and one of the two descriptions names the other tool. */
export const listCompanionTools = (role: Role, parent: Parent, toolNames: ReadonlyArray<string>): Array<string> => {
  const grantedTools = parent.tools.filter((tool) => isExtensionTool(tool) && toolNames.includes(tool.name));
  const isCompanion = (tool: ToolInfo): boolean =>
    isExtensionTool(tool) &&
    (tool.readOnly ?? READING_TOOL_NAME.test(tool.name)) &&
    grantedTools.some(
      (granted) => granted.extension === tool.extension && (mentionsTool(granted, tool) || mentionsTool(tool, granted)),
    );
  return listReachableTools(parent)
    .filter((tool) => !toolNames.includes(tool.name) && !isToolDenied(role, tool.name) && isCompanion(tool))
    .map(({ name }) => name);
};

/** A late tool cannot be checked against the parent's list, so a restriction that might cover it allows none. */
const listLatePatterns = (role: Role, { tools }: Parent, { restrictions }: ParentResources): Array<string> => {
  const knownNames = [...BUILT_IN_TOOLS, ...DELEGATION_TOOLS, ...tools.map(({ name }) => name)];
  const isKnownName = (pattern: string): boolean => knownNames.some((name) => matchesWildcard(name, pattern));
  if (restrictions?.allowedTools !== undefined || !role.deniedTools.every(isKnownName)) return [];
  if (role.capability === "all" && !role.exactTools) return ["*"];
  return role.tools.filter((pattern) => /^\w[\w*-]*$/.test(pattern) && !isMcpTool(pattern) && !isKnownName(pattern));
};

/** Undefined unless `toolNames`, which are all of the role's, include an extension's tool. */
export const resolveLateTools = (
  { role, parent, resources }: { readonly role: Role; readonly parent: Parent; readonly resources: ParentResources },
  toolNames: ReadonlyArray<string>,
): LateTools | undefined => {
  const grantedTools = parent.tools.filter((tool) => isExtensionTool(tool) && toolNames.includes(tool.name));
  if (grantedTools.length === 0) return undefined;
  const dormant = listDormantTools(parent, grantedTools)
    .map(({ name }) => name)
    .filter((name) => !toolNames.includes(name) && !isToolDenied(role, name));
  const withheldNames = [...BUILT_IN_TOOLS, ...parent.tools.map(({ name }) => name)].filter(
    (name) => !name.includes("*") && !toolNames.includes(name) && !dormant.includes(name),
  );
  const patterns = listLatePatterns(role, parent, resources);
  const isMatched = (name: string): boolean => patterns.some((pattern) => matchesWildcard(pattern, name));
  return {
    activated: grantedTools.filter(({ state }) => state === "inactive").map(({ name }) => name),
    dormant,
    patterns,
    excluded:
      patterns.length === 0
        ? []
        : [...withheldNames.filter(isMatched), ...(resources.restrictions?.excludedTools ?? [])],
  };
};

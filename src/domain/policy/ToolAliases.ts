// Replaces the aliases and selectors in a role with the names of the parent's tools.
import { formatList, matchesWildcard } from "../../shared/Text.ts";
import {
  ANY_MCP_TOOL,
  BUILT_IN_TOOLS,
  DELEGATION_TOOLS,
  isMcpTool,
  SHELL_TOOLS,
  WRITE_TOOLS,
} from "../../shared/ToolNames.ts";
import type { Settings } from "../config/Settings.ts";
import type { Parent, ParentResources } from "../Parent.ts";
import {
  deniesEveryCall,
  findWorstCaseRestriction,
  PATTERN_TOOLS,
  type PermissionRule,
  selectRules,
} from "../permissions/Permission.ts";
import {
  EXTERNAL_DIRECTORY,
  findAliasTargets,
  isAbsentTool,
  MCP_PROXY_TOOLS,
  parseUnprefixedMcpName,
  WEB_FETCH,
  WEB_SEARCH,
} from "../roles/Dialects.ts";
import type { Role } from "../roles/Role.ts";
import { listExtensionNames } from "./ExtensionNames.ts";
import { listReachableTools } from "./LateTools.ts";

interface AliasInputs {
  readonly role: Role;
  readonly parent: Parent;
  readonly resources: Pick<ParentResources, "extensions">;
  readonly settings: Pick<Settings, "webTools">;
}

const EXTENSION_PREFIX = /^ext:/i;

const formatWarning = (label: string, names: ReadonlyArray<string>): Array<string> =>
  names.length > 0 ? [`${label}: ${formatList(names, 12)}.`] : [];

/** Returns a function that lists the installed tools for a name, a pattern or a selector. */
const makeToolFinder = ({ parent, resources, settings }: AliasInputs): ((selector: string) => Array<string>) => {
  const installed = [...new Set([...BUILT_IN_TOOLS, ...parent.tools.map(({ name }) => name)])];
  const webTools = listReachableTools(parent)
    .map(({ name }) => name)
    .filter(
      (name) => !BUILT_IN_TOOLS.includes(name) && settings.webTools.some((pattern) => matchesWildcard(pattern, name)),
    );
  const findExtensionTools = (pattern: string): Array<string> =>
    resources.extensions.flatMap((extension) => {
      const prefixes = listExtensionNames(extension);
      const isSelected = (tool: string): boolean =>
        prefixes.some((prefix) => matchesWildcard(pattern, prefix) || matchesWildcard(pattern, `${prefix}/${tool}`));
      return parent.tools.flatMap((tool) =>
        tool.extension === extension.path && isSelected(tool.name) ? tool.name : [],
      );
    });
  return (selector) => {
    if (selector === WEB_SEARCH) return webTools.filter((name) => /search/i.test(name));
    if (selector === WEB_FETCH) return webTools.filter((name) => !/search(?!_content)/i.test(name));
    if (EXTENSION_PREFIX.test(selector)) return findExtensionTools(selector.replace(EXTENSION_PREFIX, ""));
    // The tools of a server that has not connected yet are matched in the worker.
    if (isMcpTool(selector) && installed.includes(ANY_MCP_TOOL)) return [selector];
    return installed.filter((name) => matchesWildcard(selector, name));
  };
};

/**
 * A granted name means the installed tool of that name if there is one, and otherwise its alias targets. A restricted
 * name means both. A name that matches nothing is kept.
 */
export const resolveToolAliases = (inputs: AliasInputs): Role => {
  const { role, parent } = inputs;
  const findTools = makeToolFinder(inputs);
  const findConnectedMcpTools = (name: string): Array<string> =>
    parseUnprefixedMcpName(name).flatMap((pattern) =>
      parent.tools.flatMap((tool) => (matchesWildcard(pattern, tool.name) ? tool.name : [])),
    );

  const resolveGrant = (name: string): Array<string> => {
    const installed = findTools(name);
    if (installed.length > 0) return EXTENSION_PREFIX.test(name) ? installed : [name];
    const targets = [...findAliasTargets(name).flatMap(findTools), ...findConnectedMcpTools(name)];
    return targets.length > 0 ? targets : [name];
  };
  const addOtherShells = (names: Array<string>): Array<string> => [
    ...new Set(names.includes("bash") ? [...names, ...SHELL_TOOLS] : names),
  ];
  const resolveRestriction = (name: string): Array<string> => {
    if (name === EXTERNAL_DIRECTORY) return [name];
    const meanings = [name, ...findAliasTargets(name)];
    const proxySelectors = meanings.some(isMcpTool) ? [MCP_PROXY_TOOLS] : [];
    const selectors = [...meanings, ...proxySelectors, ...parseUnprefixedMcpName(name)];
    return [name, ...selectors.filter(isMcpTool), ...selectors.flatMap(findTools)];
  };
  const resolveRule = (rule: PermissionRule): PermissionRule => ({
    ...rule,
    tools: addOtherShells(rule.tools.flatMap(rule.action === "allow" ? resolveGrant : resolveRestriction)),
  });
  const isKnownName = (name: string): boolean =>
    name === EXTERNAL_DIRECTORY ||
    isAbsentTool(name) ||
    DELEGATION_TOOLS.includes(name) ||
    findTools(name).length + findConnectedMcpTools(name).length > 0 ||
    findAliasTargets(name).some((target) => [WEB_SEARCH, WEB_FETCH].includes(target) || findTools(target).length > 0);

  const permissions = role.permissions.map((rules) => rules.map(resolveRule));
  const deniedTools = addOtherShells(role.deniedTools.flatMap(resolveRestriction));
  const installed = findTools("*").filter((name) => name !== ANY_MCP_TOOL);
  const unusableTools = installed.filter((name) => deniesEveryCall(selectRules(permissions, name)));
  const uncheckableTools = installed.filter(
    (name) =>
      ![...PATTERN_TOOLS, ...DELEGATION_TOOLS, ...unusableTools].includes(name) &&
      findWorstCaseRestriction(selectRules(permissions, name))?.action === "deny",
  );
  const restrictedNames = role.permissions.flat().flatMap(({ action, tools }) => (action === "allow" ? [] : tools));
  const unmatchedNames = [...new Set([...role.deniedTools, ...restrictedNames])].filter(
    (name) => !role.tools.includes(name) && !isKnownName(name),
  );
  // A role gets `edit` and `write` for its own files even if it denies them.
  const deniedWriteTools = WRITE_TOOLS.filter((name) => deniedTools.includes(name));
  return {
    ...role,
    tools: [...new Set(role.tools.flatMap(resolveGrant))],
    deniedTools: [...deniedTools, ...unusableTools, ...uncheckableTools],
    permissions:
      deniedWriteTools.length > 0 ? [...permissions, [{ tools: deniedWriteTools, action: "deny" }]] : permissions,
    warnings: [
      ...role.warnings,
      ...formatWarning(`Denied names in ${role.file} that match no installed tool`, unmatchedNames),
      ...formatWarning(
        `Tools dropped because the patterns in ${role.file} cannot be applied to them`,
        uncheckableTools,
      ),
    ],
  };
};

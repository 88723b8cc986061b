// Resolves a role's tools, and checks them against the parent's.
import * as Result from "effect/Result";
import { refuse, type Refused } from "../Errors.ts";
import type { ParentResources, Parent, ToolInfo } from "../Parent.ts";
import { isToolDenied, type Role } from "../roles/Role.ts";
import type { Settings } from "../config/Settings.ts";
import { matchesWildcard, formatList } from "../../shared/Text.ts";
import {
  ANY_MCP_TOOL,
  BUILT_IN_TOOLS,
  DELEGATION_TOOLS,
  includesAny,
  isMcpTool,
  LENS_TOOLS,
  READ_TOOLS,
  RESULT_TOOLS,
  SHELL_TOOLS,
  WRITE_TOOLS,
} from "../../shared/ToolNames.ts";
import { listReachableTools } from "./LateTools.ts";

export interface Toolset {
  readonly tools: ReadonlyArray<string>;
  /** Those that the parent reaches only through codemode or tool search, and so does a subagent with all its tools. */
  readonly callable: ReadonlyArray<string>;
  readonly writes: boolean;
  readonly shell: boolean;
  readonly notes: ReadonlyArray<string>;
}

const getToolNames = (tools: ReadonlyArray<ToolInfo>): Array<string> => tools.map((tool) => tool.name);
const listAvailableTools = (parent: Parent): Array<ToolInfo> =>
  parent.tools.filter((tool) => tool.state !== "inactive");

const getCapabilityTools = (role: Role, parent: Parent, settings: Settings): ReadonlyArray<string> => {
  const parentTools = getToolNames(listAvailableTools(parent));
  switch (role.capability) {
    case "read-only":
      return READ_TOOLS;
    case "read-write":
      return [...READ_TOOLS, ...WRITE_TOOLS];
    case "execute":
      return [
        ...READ_TOOLS,
        parentTools.includes("powershell") && !parentTools.includes("bash") ? "powershell" : "bash",
      ];
    case "all":
      // `all` asks to write. Under a parent that cannot, it is refused, or with `exceedParent` gets Pi's usual tools.
      if (includesAny(parentTools, WRITE_TOOLS)) return parentTools;
      return [...parentTools, ...WRITE_TOOLS, ...(settings.exceedParent ? ["read", "bash"] : [])];
  }
};

export const resolveToolset = (role: Role, parent: Parent, resources: ParentResources, settings: Settings): Toolset => {
  const findPackageSource = (tool: ToolInfo): string | undefined =>
    resources.extensions.find(({ path }) => path === tool.extension)?.source;
  const loadable = parent.tools.filter((tool) => findPackageSource(tool) !== undefined);
  const installed = [...BUILT_IN_TOOLS, ...getToolNames(loadable)].filter((name) => !DELEGATION_TOOLS.includes(name));
  /** Where MCP tools are not known yet, the worker matches the pattern once they are. */
  const isDeferredPattern = (pattern: string): boolean => isMcpTool(pattern) && installed.includes(ANY_MCP_TOOL);
  const expandPattern = (pattern: string): Array<string> =>
    isDeferredPattern(pattern) ? [pattern] : installed.filter((name) => matchesWildcard(pattern, name));

  const lensTools = loadable.filter(
    (tool) =>
      role.repoSearchGuard &&
      !role.exactTools &&
      LENS_TOOLS.includes(tool.name) &&
      findPackageSource(tool)?.includes("pi-lens"),
  );
  const webTools = listReachableTools(parent).filter(
    ({ name }) =>
      role.webTools &&
      installed.includes(name) &&
      !BUILT_IN_TOOLS.includes(name) &&
      settings.webTools.some((pattern) => matchesWildcard(pattern, name)),
  );
  const deferredWebPatterns = role.webTools
    ? settings.webTools.map((pattern) => pattern.replace(/^\*/, ANY_MCP_TOOL)).filter(isDeferredPattern)
    : [];
  const explicitTools = [
    ...role.tools.flatMap(expandPattern),
    ...getToolNames(lensTools),
    ...getToolNames(webTools),
    ...deferredWebPatterns,
  ];
  const allowed = [...(role.exactTools ? [] : getCapabilityTools(role, parent, settings)), ...explicitTools].filter(
    (name) => (installed.includes(name) || isDeferredPattern(name)) && !isToolDenied(role, name),
  );
  const callable = getToolNames(
    parent.tools.filter(
      ({ name, state }) => state === "callable" && allowed.includes(name) && !explicitTools.includes(name),
    ),
  );
  const tools = allowed.filter((name) => !callable.includes(name));
  const hasOwnFiles = role.outputs.length > 0 || role.writableMemory !== undefined;
  const dropped = role.tools.filter(
    (pattern) => expandPattern(pattern).length === 0 && !RESULT_TOOLS.includes(pattern),
  );
  return {
    tools: [...new Set([...tools, ...(hasOwnFiles && !tools.includes("write") ? WRITE_TOOLS : [])])],
    callable,
    writes: includesAny(tools, WRITE_TOOLS),
    shell: includesAny(tools, SHELL_TOOLS),
    notes: [
      ...(dropped.length > 0
        ? [`Tools dropped because they are not installed, or would delegate: ${formatList(dropped, 12)}.`]
        : []),
      ...role.warnings,
      ...(role.webTools && webTools.length === 0
        ? [
            `No web tool matched subagents.webTools (${settings.webTools.join(", ")}), so only local files could be read${deferredWebPatterns.length > 0 ? ", unless an MCP server had one" : ""}.`,
          ]
        : []),
    ],
  };
};

/** A child never exceeds its parent. What counts is the tools that it gets, not its role's label. */
export const checkParentAllows = (
  role: string,
  { writes, shell }: Pick<Toolset, "writes" | "shell">,
  parent: Parent,
  settings: Settings,
): Result.Result<void, Refused> => {
  if (!writes && !shell) return Result.void;
  const refuseAsReadOnly = (reason: string, fix: string): Result.Result<void, Refused> =>
    refuse(
      `The role "${role}" can ${writes ? "write files" : "run commands"}, and ${reason}.`,
      `Use a read-only role such as explore or plan, or ${fix}.`,
    );
  if (parent.mode !== "build") {
    return refuseAsReadOnly(
      `the parent is in ${parent.mode} mode, which is read-only`,
      "ask the user to switch to build mode",
    );
  }
  if (settings.exceedParent) return Result.void;
  const parentTools = getToolNames(listAvailableTools(parent));
  if (!includesAny(parentTools, WRITE_TOOLS)) {
    return refuseAsReadOnly(
      "the parent is read-only: it has neither edit nor write",
      "ask the user to enable those tools",
    );
  }
  if (shell && !includesAny(parentTools, SHELL_TOOLS)) {
    return refuse(
      `The role "${role}" needs a shell, and the parent has none.`,
      "Use a role without bash, or ask the user to enable it.",
    );
  }
  return Result.void;
};

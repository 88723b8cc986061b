// Applies the flags that narrow the parent, such as `--exclude-tools`, to a subagent.
import type { Args } from "@earendil-works/pi-coding-agent";
import { matchesWildcard } from "../../shared/Text.ts";
import { BUILT_IN_TOOLS, READ_TOOLS } from "../../shared/ToolNames.ts";
import type { ParentRestrictions } from "../Parent.ts";

/** `--tools` has either names and patterns, or `+name` and `-name` entries that modify the default tools. */
export const parseRestrictions = (args: Args): ParentRestrictions => {
  const entries = args.tools ?? [];
  const listModified = (sign: string): Array<string> =>
    entries.filter((entry) => entry.startsWith(sign)).map((entry) => entry.slice(1));
  const [added, removed] = [listModified("+"), listModified("-")];
  const isAllowList = args.tools !== undefined && added.length + removed.length === 0;
  const hasNoDefaultTools = args.noTools === true || args.noBuiltinTools === true;
  const allowedTools = isAllowList ? entries : added;
  return {
    noContextFiles: args.noContextFiles === true,
    excludedTools: [...(args.excludeTools ?? []), ...removed],
    allowedTools: isAllowList || hasNoDefaultTools ? allowedTools : undefined,
  };
};

/**
 * Whether the parent's flags withhold one of Pi's own tools. Extensions' tools need no check, because a role gets only
 * those that the parent has. The search tools are off by default, so they follow `read` unless a flag names them.
 */
export const isWithheldByFlags = (restrictions: ParentRestrictions | undefined, toolName: string): boolean => {
  if (restrictions === undefined || !BUILT_IN_TOOLS.includes(toolName)) return false;
  const { allowedTools, excludedTools } = restrictions;
  const isListed = (patterns: ReadonlyArray<string> | undefined): boolean =>
    patterns?.some((pattern) => matchesWildcard(pattern, toolName)) === true;
  if (isListed(excludedTools)) return true;
  if (isListed(allowedTools)) return false;
  const isSearchTool = toolName !== "read" && READ_TOOLS.includes(toolName);
  return isSearchTool ? isWithheldByFlags(restrictions, "read") : allowedTools !== undefined;
};

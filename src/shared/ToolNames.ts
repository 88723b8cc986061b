// Tool names, grouped by capability.

export const TOOL_NAMES = [
  "spawn_subagent",
  "repo_search",
  "subagent_followup",
  "subagent_wait",
  "subagent_output",
  "subagent_cancel",
  "subagent_changes",
  "multi_task",
  "subagent",
  "research",
] as const;
export type ToolName = (typeof TOOL_NAMES)[number];

/** Our tools that change nothing, whatever their arguments. They have Pi's `readOnlyHint`. */
export const READ_ONLY_TOOL_NAMES: ReadonlyArray<ToolName> = ["repo_search", "subagent_wait", "subagent_output"];

/** Tools that start or steer subagents, ours and other packages'. No subagent gets one. */
export const DELEGATION_TOOLS: ReadonlyArray<string> = [
  ...TOOL_NAMES,
  "tapd_review",
  "Agent",
  "SubagentWorkflow",
  "get_subagent_result",
  "steer_subagent",
  "subagent_resume",
  "subagent_interrupt",
  "subagent_supervisor",
  "subagents_list",
  "subagents_enable",
];

export const QUESTION_TOOL = "contact_supervisor";
export const STRUCTURED_OUTPUT_TOOL = "structured_output";
/** The tools through which a subagent answers its parent. */
export const RESULT_TOOLS: ReadonlyArray<string> = [QUESTION_TOOL, STRUCTURED_OUTPUT_TOOL];

export const READ_TOOLS: ReadonlyArray<string> = ["read", "grep", "find", "ls"];
export const WRITE_TOOLS: ReadonlyArray<string> = ["edit", "write"];
export const SHELL_TOOLS: ReadonlyArray<string> = ["bash", "powershell"];
export const BUILT_IN_TOOLS: ReadonlyArray<string> = [...READ_TOOLS, ...WRITE_TOOLS, ...SHELL_TOOLS];

/** The tools of pi-lens that only read. */
export const LENS_TOOLS: ReadonlyArray<string> = [
  "lens_diagnostics",
  "lsp_diagnostics",
  "symbol_search",
  "project_report",
  "module_report",
  "read_symbol",
  "read_enclosing",
  "ast_grep_search",
  "ast_grep_outline",
  "ast_grep_dump",
];

/** Tools that only call other tools, each of which is checked on its own. */
const DISPATCH_TOOLS: ReadonlyArray<string> = ["codemode", "tool_search"];

/** Whether a tool may change files. Any tool that is not known to be read-only may. */
export const mayWriteFiles = (name: string): boolean =>
  ![READ_TOOLS, LENS_TOOLS, DISPATCH_TOOLS, DELEGATION_TOOLS].some((names) => names.includes(name));

export const includesAny = (tools: ReadonlyArray<string>, names: ReadonlyArray<string>): boolean =>
  names.some((name) => tools.includes(name));

export const isMcpTool = (name: string): boolean => name.startsWith("mcp__");

/** A wildcard for every MCP tool in a parent whose servers have not connected yet. */
export const ANY_MCP_TOOL = "mcp__*";

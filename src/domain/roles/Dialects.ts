// The vocabulary of other tools' agent files: Claude Code, Copilot, Cursor, Gemini CLI, OpenCode and other Pi packages.
import { BUILT_IN_TOOLS } from "../../shared/ToolNames.ts";

/** Selects the parent's web tools that search. */
export const WEB_SEARCH = "web:search";
/** Selects the parent's web tools that fetch pages. */
export const WEB_FETCH = "web:fetch";
/** The permission for paths outside the project. It is not a tool. */
export const EXTERNAL_DIRECTORY = "external_directory";

type AliasTable = ReadonlyArray<readonly [targets: ReadonlyArray<string>, aliases: ReadonlyArray<string>]>;

/** Ignores letter case, punctuation, invisible characters and full-width forms. */
export const foldName = (name: string): string =>
  name
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, "");

const indexAliases = (table: AliasTable): ReadonlyMap<string, ReadonlyArray<string>> =>
  new Map(table.flatMap(([targets, aliases]) => aliases.map((alias) => [foldName(alias), targets] as const)));

const COMMON_TOOLS = indexAliases([
  [["read"], ["read_file", "read_many_files", "NotebookRead", "view"]],
  [["grep"], ["grep_search", "search_file_content", "ffgrep"]],
  [["find"], ["glob", "ffind", "fffind"]],
  [["ls"], ["list", "list_directory"]],
  [["edit"], ["replace", "MultiEdit", "str_replace", "str_replace_editor"]],
  [["write"], ["write_file"]],
  [
    ["edit", "write"],
    ["patch", "apply_patch"],
  ],
  [["bash"], ["shell", "run_shell_command", "terminal"]],
  [[WEB_SEARCH], ["WebSearch", "google_web_search"]],
  [[WEB_FETCH], ["WebFetch"]],
  [["mcp__*"], ["mcp"]],
]);

const COPILOT_TOOLS = indexAliases([
  [
    ["grep", "find", "ls"],
    ["search", "codebase"],
  ],
  [["grep"], ["textSearch", "usages"]],
  [["find"], ["fileSearch"]],
  [["edit", "write"], ["editFiles"]],
  [["write"], ["createFile", "createDirectory"]],
  [["bash"], ["execute", "runCommands", "runInTerminal"]],
  [[WEB_SEARCH, WEB_FETCH], ["web"]],
  [[WEB_FETCH], ["fetch"]],
]);

/** A Copilot tool may be prefixed with its set, as in `edit/editFiles`. Any other prefix names a server. */
const COPILOT_SET_PREFIX = /^(?:read|search|edit|execute|runCommands|web|agent|todo|browser|vscode)\//i;

/** The spellings of MCP tools. Group 1 is the server, and group 2 the tool; without it, all of the server's tools. */
const MCP_SPELLINGS: ReadonlyArray<RegExp> = [
  /^mcp__(.+?)__(.+)$/i, // Pi and Claude Code
  /^mcp:([^/]+)(?:\/(.+))?$/i, // other Pi packages
  /^mcp_([^_]+)(?:_(.+))?$/i, // Gemini CLI
  /^([\w-]+)\/(.+)$/, // Copilot
];
/** OpenCode's `server_tool`, which looks like the name of any other tool. */
const UNPREFIXED_MCP_SPELLING = /^([^_]+)_(.+)$/;

/** pi-mcp-adapter's tools that forward a call to a server, and so would bypass a restriction on one MCP tool. */
export const MCP_PROXY_TOOLS = "ext:pi-mcp-adapter/mcp*";

/** Pi's name of an MCP tool, and pi-mcp-adapter's. */
const parseMcpName = (name: string, spellings: ReadonlyArray<RegExp>): Array<string> => {
  const [, server, tool = "*"] = spellings.map((spelling) => spelling.exec(name)).find(Boolean) ?? [];
  if (server === undefined) return [];
  const toIdentifier = (text: string): string => text.replace(/[^\w*]/g, "_");
  const adapterPrefixes = new Set([server, server.replaceAll("_", "-")]);
  return [
    `mcp__${toIdentifier(server)}__${toIdentifier(tool)}`,
    ...Array.from(adapterPrefixes, (prefix) => `ext:pi-mcp-adapter/${prefix}_${tool}`),
  ];
};

export const parseUnprefixedMcpName = (name: string): Array<string> =>
  parseMcpName(name, [UNPREFIXED_MCP_SPELLING]).slice(0, 1);

/** The tools or selectors that another tool's `name` stands for. Empty if it is not an alias. */
export const findAliasTargets = (name: string): ReadonlyArray<string> => {
  const setPrefix = COPILOT_SET_PREFIX.exec(name)?.[0];
  if (setPrefix === undefined && /[*/:]|^mcp_/i.test(name)) return parseMcpName(name, MCP_SPELLINGS);
  const member = name.slice(setPrefix?.length ?? 0);
  const key = foldName(member === "*" ? (setPrefix ?? "") : member);
  return BUILT_IN_TOOLS.includes(key) ? [key] : (COMMON_TOOLS.get(key) ?? COPILOT_TOOLS.get(key) ?? []);
};

/** Whether only Copilot has a tool of this name. In Copilot's lists, `edit` also creates files. */
export const isCopilotTool = (name: string): boolean =>
  COPILOT_SET_PREFIX.test(name) || COPILOT_TOOLS.has(foldName(name));

/** Keys of a `permission` block that cover other tools than their name does in a tool list. */
export const PERMISSION_GROUPS: ReadonlyMap<string, ReadonlyArray<string>> = new Map([
  ["edit", ["edit", "write"]],
  ["execute", ["codemode"]],
]);

/** pi-permission-system's key for rules on the paths of every file tool. They grant no tool. */
export const PATH_PERMISSION = "path";

/** Tools and permissions that no subagent has, so that denying one needs no warning. */
const ABSENT_TOOLS = new Set(
  ["agent", "task", "subagent", "todo", "TodoWrite", "TodoRead", "question", "skill", "lsp", "doom_loop"].map(foldName),
);
export const isAbsentTool = (name: string): boolean => ABSENT_TOOLS.has(foldName(name));

const DENIAL_WORDS = [
  ...["deny", "denied", "disallow", "disallowed", "unallowed", "notAllowed", "exclude", "excluded"],
  ...["block", "blocked", "disable", "disabled", "forbid", "forbidden", "banned"],
];

/** Other spellings of role fields. */
export const FIELD_ALIASES: Readonly<Record<string, ReadonlyArray<string>>> = {
  tools: ["allowedTools"],
  disallowedTools: [
    ...DENIAL_WORDS.flatMap((word) => [`${word}Tools`, `tools_${word}`]),
    ...["deny", "denyList", "toolDenyList"],
  ],
  permission: ["permissions"],
  thinkingLevel: ["thinking", "effort"],
  maxTurns: ["steps", "maxSteps"],
  timeoutMinutes: ["timeout_mins"],
  verifyCommand: ["gate"],
  skills: ["skill"],
  background: ["run_in_background", "is_background"],
};

/** A key that marks OpenCode's files. It is not a misspelling of `model`. */
export const OPENCODE_MODE_KEY = "mode";
export const OPENCODE_MODES: ReadonlyArray<unknown> = ["subagent", "primary", "all"];

/** Keys whose value `true` means `enabled: false`. */
export const DISABLE_KEYS: ReadonlyArray<string> = ["disable", "disabled"];

/** Other tools' built-in roles, with the role that does the same work here. */
export const ROLE_EQUIVALENTS: ReadonlyMap<string, string> = new Map([
  ...["general-purpose", "general", "generalist", "worker", "build", "coder", "default", "delegate", "task"].map(
    (name) => [name, "implement"] as const,
  ),
  ...["scout", "explorer", "codebase-investigator"].map((name) => [name, "explore"] as const),
  ...["reviewer", "code-reviewer"].map((name) => [name, "review"] as const),
  ["planner", "plan"],
]);

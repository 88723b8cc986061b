import * as Result from "effect/Result";
import { quoteValue } from "../Decode.ts";
import type { Action, PermissionRule } from "../permissions/Permission.ts";
import { BUILT_IN_TOOLS, WRITE_TOOLS } from "../../shared/ToolNames.ts";
import { findAliasTargets } from "./Dialects.ts";

export const EVERY_TOOL = "*";
const TOOL_NAME = /^[^\s\p{Cc}\p{Cf}()[\]{}"']+$/u;
/** Any other character in a denied name is probably a separator or a quote, and would leave the tool available. */
const STRICT_TOOL_NAME = /^[\w*](?:[\w*.:/@-]*[\w*])?$/;

/** One entry of a tool list. `Bash(git diff:*)` has the name `bash` and the pattern `git diff:*`. */
export interface ToolEntry extends Pick<PermissionRule, "pattern" | "isGitignore"> {
  readonly name: string;
}

/** Splits at commas, semicolons and line ends outside brackets. */
const splitToolList = (text: string): Result.Result<Array<string>, string> => {
  const parts: Array<string> = [];
  let [depth, start] = [0, 0];
  for (const { 0: delimiter, index } of text.matchAll(/[()[\]{},;，、；\n]/g)) {
    if ("([{".includes(delimiter)) depth++;
    else if (")]}".includes(delimiter)) depth--;
    else if (depth === 0) {
      parts.push(text.slice(start, index));
      start = index + 1;
    }
    if (depth < 0) break;
  }
  return depth === 0 ? Result.succeed([...parts, text.slice(start)]) : Result.fail("has an unmatched bracket.");
};

/** `mcp__server` stands for all of a server's tools, and Pi spells a hyphen in their names as an underscore. */
const normalizeMcpName = (name: string): string =>
  /^mcp__/i.test(name) ? name.replace(/[^\w*]/g, "_") + (/__|\*/.test(name.slice(5)) ? "" : "__*") : name;

/** Built-in and MCP tools get Pi's spelling. Aliases are resolved later, against the installed tools. */
export const normalizeToolName = (sourceName: string): string => {
  const name = sourceName.normalize("NFKC").trim();
  const lowerCaseName = name.toLowerCase();
  if (lowerCaseName === "all") return EVERY_TOOL;
  return BUILT_IN_TOOLS.includes(lowerCaseName) ? lowerCaseName : normalizeMcpName(name);
};

/** Undefined if `text` matches every command or path. */
export const toPattern = (text: string): string | undefined =>
  /^(:?\*+)?$/.test(text.trim()) ? undefined : text.trim();

const parseToolEntry = (text: string, namePattern: RegExp): Result.Result<ToolEntry, string> => {
  const parenthesisIndex = text.endsWith(")") ? text.indexOf("(") : -1;
  const specifier = parenthesisIndex < 0 ? "*" : text.slice(parenthesisIndex + 1, -1).trim();
  const sourceName = parenthesisIndex < 0 ? text : text.slice(0, parenthesisIndex).trim();
  if (!namePattern.test(sourceName.normalize("NFKC")) || specifier === "")
    return Result.fail(`holds ${quoteValue(text)}, which is not a tool's name.`);
  const name = normalizeToolName(sourceName);
  const pattern = toPattern(specifier);
  if (pattern === undefined) return Result.succeed({ name });
  // Gemini CLI's specifier is a command prefix.
  const isPrefix = name === "run_shell_command" && !pattern.endsWith("*");
  return Result.succeed({ name, pattern: isPrefix ? `${pattern} *` : pattern, isGitignore: true });
};

/** Parses a list or a comma-separated string. The failure is a `problem` for `makeKeyError`. */
export const parseToolList = (
  list: string | ReadonlyArray<string>,
  { isStrict = false } = {},
): Result.Result<Array<ToolEntry>, string> =>
  // YAML splits `[Agent(a, b)]` at the inner comma, so a list is joined first.
  Result.flatMap(splitToolList([list].flat().join(",")), (parts) =>
    Result.all(
      parts
        .map((part) => part.trim())
        .filter((part) => part !== "" && part.toLowerCase() !== "none")
        .map((part) => parseToolEntry(part, isStrict ? STRICT_TOOL_NAME : TOOL_NAME)),
    ),
  );

/** A rule on `edit` or `write` covers both, since either can replace a file's content. */
export const toRule = ({ name, pattern, isGitignore }: ToolEntry, action: Action): PermissionRule => {
  const isWriteTool = findAliasTargets(name).some((target) => WRITE_TOOLS.includes(target));
  return { tools: isWriteTool ? [...new Set([name, ...WRITE_TOOLS])] : [name], pattern, isGitignore, action };
};

// Hides ignored files and `.git` from a subagent. It intercepts calls and results instead of wrapping the tools, so it
// also applies when an extension has replaced them.
import { statSync } from "node:fs";
import type {
  Extension,
  ToolCallEvent,
  ToolCallEventResult,
  ToolResultEvent,
  ToolResultEventResult,
} from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import { getErrorMessage } from "../../domain/Errors.ts";
import { getMessageText } from "../../shared/Messages.ts";
import { resolveRealPath } from "../../shared/Paths.ts";
import { includesAny, LENS_TOOLS, STRUCTURED_OUTPUT_TOOL } from "../../shared/ToolNames.ts";
import type { Pi } from "../../platform/PiModules.ts";
import type { Guard } from "./Guard.ts";
import { findMentionedPaths, resolveToolPath, listAlternativePaths } from "./ignore/PathResolution.ts";
import { EMPTY_OUTPUT, isListingTool, type ListingTool, parseListing } from "./ignore/Listing.ts";
import { type GuardPrograms, makeGuardPrograms } from "./ignore/GuardPrograms.ts";
import { runFilteredSearch } from "./ignore/FilteredSearch.ts";
import { type FindRestrictedPaths, makeRestrictionFilter } from "./ignore/RestrictedPaths.ts";

/** These show nothing but the file or the source text that the call gave. */
const SINGLE_SOURCE_TOOLS = ["read_symbol", "read_enclosing", "ast_grep_dump"];
/** To ripgrep these mean "ignored files too", which is not what a model means by them. */
const MATCH_ALL_GLOB = /^(\.\/)?(\*|\*\*|\*\*\/\*)?$/;

const REMOTE_URL = /^(?!file:)[a-z][a-z\d+.-]+:\/\//i;

const INCOMPLETE_NOTICE = "\n\n[Incomplete: files that Git ignores used up part of the limit. Search a narrower path.]";
const UNPARSED_LINES_NOTICE = "\n\n[Lines that could not be tied to a file were left out.]";
const WITHHELD_MESSAGE =
  "The result was withheld, because it names a file that Git ignores. Give narrower paths, or use grep.";

/** `details` is cleared too, because it can contain a copy of the output. */
const makeReplacement = (text: string): ToolResultEventResult => ({
  content: [{ type: "text", text }],
  details: {},
  isError: false,
});

const makeErrorResult = (text: string): ToolResultEventResult => ({ ...makeReplacement(text), isError: true });

const formatCheckFailure = (error: unknown): string =>
  `Could not tell which files Git ignores, so none can be shown: ${getErrorMessage(error)}`;

/** Whether no extension can modify the result of `tool`. pi-lens sees every result, but only adds advice to it. */
export const isToolUnmodified = (extensions: ReadonlyArray<Extension>, tool: string): boolean =>
  extensions.every(
    ({ tools, handlers }) =>
      !tools.has(tool) && (!handlers.has("tool_result") || includesAny([...tools.keys()], LENS_TOOLS)),
  );

export interface IgnoreGuardOptions {
  readonly cwd: string;
  /** The parent's directory. The model chooses `cwd`, so the repository of `project` is guarded too. */
  readonly project: string;
  /** Real paths of files that the subagent must write, and so may read although Git ignores them. */
  readonly exemptPaths?: ReadonlyArray<string>;
  /**
   * Whether the result of `tool` is Pi's own, unmodified by extensions. Only then may the guard repeat a search, which
   * would otherwise bypass the user's sandbox or redaction.
   */
  readonly isBuiltInTool: (tool: string) => boolean;
}

const makeGuard = (Pi: Pi, programs: GuardPrograms, options: IgnoreGuardOptions): Guard => {
  const { cwd, project, exemptPaths = [], isBuiltInTool } = options;
  const checkCall = async ({ toolName, input }: ToolCallEvent): Promise<ToolCallEventResult | undefined> => {
    if (toolName === "write" || toolName === STRUCTURED_OUTPUT_TOOL) return undefined;
    const findRestrictedPaths = makeRestrictionFilter(programs, [cwd, project]);
    const fields: Record<string, unknown> = input;
    // Some fetch tools accept a local file in place of a URL.
    const localUrls = [fields.url, fields.urls]
      .flat()
      .filter((url) => typeof url === "string" && !REMOTE_URL.test(url));
    const inputPaths = [fields.path, fields.paths, localUrls].flat().filter((path) => typeof path === "string");
    const targets = new Map<string, string>();
    for (const path of inputPaths.length === 0 && isListingTool(toolName) ? ["."] : inputPaths) {
      const resolvedPaths = [await resolveToolPath(Pi, toolName, cwd, path), ...listAlternativePaths(cwd, path)];
      for (const resolvedPath of resolvedPaths) targets.set(resolvedPath, path);
    }
    const [restricted] = await findRestrictedPaths(
      [...targets.keys()].filter((path) => !exemptPaths.includes(resolveRealPath(path))),
    );
    if (restricted !== undefined) {
      const reason = `${targets.get(restricted)} is closed to this subagent: Git ignores it, or it is Git's own data. Go on without it, and say so in your report if it matters.`;
      return { block: true, reason };
    }
    const { glob = "" } = fields;
    // Pi's schema has checked the glob; a replacement without one gets a field that it does not read.
    if (toolName === "grep" && typeof glob === "string" && MATCH_ALL_GLOB.test(glob)) fields.glob = "!.git";
    return undefined;
  };

  const checkListing = async (
    tool: ListingTool,
    event: ToolResultEvent,
    findRestrictedPaths: FindRestrictedPaths,
  ): Promise<ToolResultEventResult | undefined> => {
    const output = getMessageText(event);
    if (output === EMPTY_OUTPUT[tool]) return undefined;
    const inputPath = typeof event.input.path === "string" ? event.input.path : ".";
    const directory = await resolveToolPath(Pi, tool, cwd, inputPath);
    const repeatSearch = async (): Promise<ToolResultEventResult> => {
      const context = { Pi, programs, findRestrictedPaths, directory };
      const { content, details = {} } = await runFilteredSearch(tool, context, event.input);
      return { content, details, isError: false };
    };
    if (event.isError) {
      // Pi's tools name a file only when they lack permission to read it. Other errors quote the call.
      if (isBuiltInTool(tool) && !output.includes("(os error ")) return undefined;
      const restricted = await findRestrictedPaths(findMentionedPaths(output, [directory]));
      if (restricted.size === 0) return undefined;
      return isBuiltInTool(tool) ? repeatSearch() : makeErrorResult(WITHHELD_MESSAGE);
    }
    if (!statSync(directory).isDirectory()) return undefined;

    const { lines, limitNotice } = parseListing(tool, output, directory, cwd);
    const restricted = await findRestrictedPaths(lines.flatMap(({ sources }) => sources));
    const visibleLines = lines.filter(
      ({ sources }) => sources.length > 0 && !sources.some((source) => restricted.has(source)),
    );
    if (visibleLines.length === lines.length) return undefined;
    const isIncomplete = restricted.size > 0 && limitNotice.includes("limit reached");
    const hasUnparsedLines = lines.some(({ sources }) => sources.length !== 1);
    if (isBuiltInTool(tool) && (limitNotice !== "" || hasUnparsedLines)) return repeatSearch();
    const visibleText = visibleLines.map(({ text }) => text).join("\n") || EMPTY_OUTPUT[tool];
    return makeReplacement(
      visibleText + (isIncomplete ? INCOMPLETE_NOTICE : limitNotice) + (hasUnparsedLines ? UNPARSED_LINES_NOTICE : ""),
    );
  };

  /** These reports have no common format to filter, so one that names a restricted file is withheld entirely. */
  const checkReport = async (
    event: ToolResultEvent,
    findRestrictedPaths: FindRestrictedPaths,
  ): Promise<ToolResultEventResult | undefined> => {
    const mentionedPaths = findMentionedPaths(`${getMessageText(event)}\n${JSON.stringify(event.details)}`, [cwd]);
    const restricted = await findRestrictedPaths(
      mentionedPaths.filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile()),
    );
    return restricted.size === 0 ? undefined : makeErrorResult(WITHHELD_MESSAGE);
  };

  const checkResult = async (event: ToolResultEvent): Promise<ToolResultEventResult | undefined> => {
    const tool = event.toolName;
    const isReport = LENS_TOOLS.includes(tool) && !SINGLE_SOURCE_TOOLS.includes(tool);
    if (!isReport && !isListingTool(tool)) return undefined;
    const findRestrictedPaths = makeRestrictionFilter(programs, [cwd, project]);
    return isListingTool(tool)
      ? checkListing(tool, event, findRestrictedPaths)
      : checkReport(event, findRestrictedPaths);
  };

  return {
    call: (event) => checkCall(event).catch((error: unknown) => ({ block: true, reason: formatCheckFailure(error) })),
    result: (event) => checkResult(event).catch((error: unknown) => makeErrorResult(formatCheckFailure(error))),
  };
};

export const makeIgnoreGuard = (Pi: Pi, options: IgnoreGuardOptions): Effect.Effect<Guard, never, Scope.Scope> =>
  Effect.map(makeGuardPrograms, (programs) => makeGuard(Pi, programs, options));

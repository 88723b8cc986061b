// Repeats a search on unrestricted files only, if restricted files used up its limit or its output could not be parsed.
// Pi's own tools still do the formatting and the limits.
import { existsSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { delimiter, isAbsolute, join, relative, resolve } from "node:path";
import type { AgentToolResult, FindToolInput, GrepToolInput, LsToolInput } from "@earendil-works/pi-coding-agent";
import type { Pi } from "../../../platform/PiModules.ts";
import { toPosixPath } from "../../../shared/Paths.ts";
import { makeToolContext } from "./PathResolution.ts";
import { type ListingTool, EMPTY_OUTPUT } from "./Listing.ts";
import type { GuardPrograms } from "./GuardPrograms.ts";
import type { FindRestrictedPaths } from "./RestrictedPaths.ts";

interface SearchContext {
  readonly Pi: Pi;
  readonly programs: GuardPrograms;
  readonly findRestrictedPaths: FindRestrictedPaths;
  readonly directory: string;
}
type SearchResult = Promise<AgentToolResult<unknown>>;

const GREP_LIMIT = 100;
const BATCH_SIZE = 2000;

const escapeGlob = (name: string): string => name.replace(/[\\*?[\]{},\s]/g, "\\$&");

/** As in Pi, `program` is looked up in `<agent dir>/bin` first, then on PATH. */
const listMatches = (
  { Pi, programs, directory }: SearchContext,
  program: string,
  args: ReadonlyArray<string>,
): Promise<Array<string>> => {
  const env = { ...process.env, PATH: [join(Pi.getAgentDir(), "bin"), process.env.PATH].join(delimiter) };
  return programs.runSearch(program, args, { cwd: directory, env });
};

/** The first `count` unrestricted `names`, which are relative to the search directory. */
const takeUnrestricted = async (
  { findRestrictedPaths, directory }: SearchContext,
  names: Array<string>,
  count: number,
): Promise<Array<string>> => {
  const allowedNames: Array<string> = [];
  names.sort();
  for (let start = 0; start < names.length && allowedNames.length < count; start += BATCH_SIZE) {
    const batch = names.slice(start, start + BATCH_SIZE);
    const restricted = await findRestrictedPaths(batch.map((name) => resolve(directory, name)));
    allowedNames.push(...batch.filter((name) => !restricted.has(resolve(directory, name))));
  }
  return allowedNames.slice(0, count);
};

const runGrep = async (context: SearchContext, input: GrepToolInput): SearchResult => {
  const { Pi, directory } = context;
  const matching = await listMatches(context, "rg", [
    ...["--no-config", "--hidden", "--files-with-matches", "--null"],
    ...(input.ignoreCase ? ["--ignore-case"] : []),
    ...(input.literal ? ["--fixed-strings"] : []),
    ...(input.glob ? ["--glob", input.glob.replace(/^(!?)(\.\/)+/, "$1")] : []),
    ...["--glob", "!.git", "--", input.pattern, "."],
  ]);
  // Each file yields at least one line, so one file beyond the limits makes Pi report that they were reached.
  let remainingBytes = Pi.DEFAULT_MAX_BYTES;
  const files = (await takeUnrestricted(context, matching, Math.max(1, input.limit ?? GREP_LIMIT) + 1))
    .map((name) => toPosixPath(relative(directory, resolve(directory, name))))
    .filter((name) => {
      const isWithinLimit = remainingBytes >= 0;
      remainingBytes -= Buffer.byteLength(name);
      return isWithinLimit;
    });
  if (files.length === 0) return { content: [{ type: "text", text: EMPTY_OUTPUT.grep }], details: undefined };
  const narrowedInput = { ...input, path: directory, glob: `/{${files.map(escapeGlob).join(",")}}` };
  return Pi.createGrepToolDefinition(directory).execute(
    "",
    narrowedInput,
    undefined,
    undefined,
    makeToolContext(directory),
  );
};

const runFind = (context: SearchContext, input: FindToolInput): SearchResult => {
  const { Pi, directory } = context;
  const pattern = input.pattern.replace(/^(\.\/)+/, "");
  const absolutePattern = isAbsolute(pattern) ? pattern : `${escapeGlob(toPosixPath(directory))}/${pattern}`;
  const args = [
    ...["--hidden", "--print0", "--exclude", ".git", "--glob"],
    pattern === pattern.toLowerCase() ? "--ignore-case" : "--case-sensitive",
    ...(pattern.includes("/") ? ["--full-path", "--", absolutePattern] : ["--", pattern]),
    directory,
  ];
  const glob = async (_pattern: string, _directory: string, { limit }: { limit: number }): Promise<Array<string>> =>
    // Debian calls the program fdfind.
    takeUnrestricted(
      context,
      await listMatches(context, "fd", args).catch(() => listMatches(context, "fdfind", args)),
      limit,
    );
  const tool = Pi.createFindToolDefinition(directory, { operations: { exists: existsSync, glob } });
  return tool.execute("", { ...input, path: directory }, undefined, undefined, makeToolContext(directory));
};

const runLs = (context: SearchContext, input: LsToolInput): SearchResult => {
  const { Pi, directory } = context;
  const readDirectory = async (): Promise<Array<string>> =>
    takeUnrestricted(context, await readdir(directory), Infinity);
  const tool = Pi.createLsToolDefinition(directory, {
    operations: { exists: existsSync, stat, readdir: readDirectory },
  });
  return tool.execute("", { ...input, path: directory }, undefined, undefined, makeToolContext(directory));
};

/** Pi has already checked `input` against the schema of its tool. */
export const runFilteredSearch = (
  tool: ListingTool,
  context: SearchContext,
  input: Record<string, unknown>,
): SearchResult => ({ grep: runGrep, find: runFind, ls: runLs })[tool](context, input as GrepToolInput);

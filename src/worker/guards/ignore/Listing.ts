// Parses the output of `grep`, `find` and `ls`, and maps each line to the entries that it may come from.
import { readdirSync } from "node:fs";
import { resolve } from "node:path";
import { hasEntry } from "./PathResolution.ts";

/** Each tool's output when there is no result. */
export const EMPTY_OUTPUT = {
  grep: "No matches found",
  find: "No files found matching pattern",
  ls: "(empty directory)",
} as const;
export type ListingTool = keyof typeof EMPTY_OUTPUT;

export const isListingTool = (tool: string): tool is ListingTool => Object.hasOwn(EMPTY_OUTPUT, tool);

export interface Line {
  readonly text: string;
  /** More than one if the line is ambiguous; none if it could not be parsed. */
  readonly sources: ReadonlyArray<string>;
}

export interface Listing {
  readonly lines: ReadonlyArray<Line>;
  /** The tool's trailing notice about its limits, with the blank line before it. */
  readonly limitNotice: string;
}

const LIMIT_NOTICE = /\n\n\[(?:[\d.]+\w* (?:\w+ )?limit reached|Some lines truncated)[\w .,=]*\]$/;
/** Where a file's name may end in `name:12: match` or `name-12- context`. */
const FILE_NAME_END = /(?=:\d+:|-\d+-)/g;
/** A line under a heading, in tools that group matches by file. */
const NUMBERED_LINE = /^\s*\d+[:-]/;
const MAX_LINES_IN_A_NAME = 16;

/** Resolves `names` against `directory`, as Pi prints them, or else against `cwd`, as some other tools do. */
const resolveNames = (names: ReadonlyArray<string>, directory: string, cwd: string): Array<string> => {
  const resolveFrom = (base: string): Array<string> => names.map((name) => resolve(base, name)).filter(hasEntry);
  const found = resolveFrom(directory);
  return found.length > 0 || directory === cwd ? found : resolveFrom(cwd);
};

const parseGrepLines = (texts: ReadonlyArray<string>, directory: string, cwd: string): Array<Line> => {
  // Pi prints only the base name of a file under a directory such as `..data`, so no name can be trusted.
  const hasAmbiguousNames = readdirSync(directory).some((name) => name.startsWith(".."));
  let heading: ReadonlyArray<string> = [];
  /** Lines since the last match. They may be the start of a name that has line breaks in it. */
  let precedingLines: Array<string> = [];
  return texts.map((text) => {
    if (hasAmbiguousNames) return { text, sources: [] };
    const prefixes = ["", ...precedingLines.map((_, firstIndex) => `${precedingLines.slice(firstIndex).join("\n")}\n`)];
    const names = [...text.matchAll(FILE_NAME_END)].flatMap(({ index }) =>
      prefixes.map((prefix) => prefix + text.slice(0, index)),
    );
    const namedPaths = resolveNames(names.filter(Boolean), directory, cwd);
    const sources = NUMBERED_LINE.test(text) ? [...namedPaths, ...heading] : namedPaths;
    if (sources.length > 0) {
      precedingLines = [];
      return { text, sources };
    }
    precedingLines = [...precedingLines, text].slice(-MAX_LINES_IN_A_NAME);
    if (!NUMBERED_LINE.test(text)) heading = resolveNames([text].filter(Boolean), directory, cwd);
    return { text, sources: heading };
  });
};

export const parseListing = (tool: ListingTool, output: string, directory: string, cwd: string): Listing => {
  const limitNotice = LIMIT_NOTICE.exec(output)?.[0] ?? "";
  const texts = output.slice(0, output.length - limitNotice.length).split("\n");
  const parseEntryLine = (text: string): Line => ({
    text,
    sources: resolveNames([text].filter(Boolean), directory, cwd),
  });
  const lines = tool === "grep" ? parseGrepLines(texts, directory, cwd) : texts.map(parseEntryLine);
  return { lines: lines.filter(({ text }) => text !== ""), limitNotice };
};

// Parses and matches `.worktreeinclude`, which has the syntax of `.gitignore`.
import * as Result from "effect/Result";
import { truncateLine } from "../../shared/Text.ts";
import { BadFile } from "../Errors.ts";

/** `**` matches any number of path segments. */
type Segment = RegExp | "**";

export interface IncludePattern {
  readonly segments: ReadonlyArray<Segment>;
  readonly isNegated: boolean;
  readonly isDirectoryOnly: boolean;
}

/** `Descend` is for a directory that is not included itself, but that a pattern names paths in. */
export type IncludeDecision = "Include" | "Descend" | "Skip";

const POSIX_CLASSES = new Map(
  Object.entries({
    alnum: "a-zA-Z0-9",
    alpha: "a-zA-Z",
    blank: " \\t",
    cntrl: "\\x00-\\x1f\\x7f",
    digit: "0-9",
    graph: "!-~",
    lower: "a-z",
    print: " -~",
    punct: "!-/:-@\\[-`{-~",
    space: "\\s",
    upper: "A-Z",
    xdigit: "0-9a-fA-F",
  }),
);

/** An escaped character, a bracket expression, or any other character. */
const TOKEN = /\\.|\[[!^]?.(?:(?<=\[):\w+:\])?(?:\[:\w+:\]|\\.|[^\]\\])*\]|./gsu;

const translateBracket = (token: string): string => {
  const [, negation, members = ""] = /^\[([!^]?)(.+)\]$/su.exec(token) ?? [];
  const source = members.replace(/\[:(\w+):\]|\\?(.)/gsu, (member, className?: string, character?: string) => {
    if (className === undefined) return member === "-" ? member : RegExp.escape(character ?? "");
    const range = POSIX_CLASSES.get(className);
    if (range === undefined) throw new SyntaxError(`has the unknown character class ${member}`);
    return range;
  });
  return `[${negation ? "^" : ""}${source}]`;
};

const translateToken = (token: string): string => {
  if (token === "[") throw new SyntaxError('has a "[" with no "]"');
  if (token === "\\") throw new SyntaxError("has a backslash that escapes nothing");
  if (token === "?") return ".";
  return token.startsWith("[") ? translateBracket(token) : RegExp.escape(token.replace(/^\\/, ""));
};

/** The text between two `*` is matched in a lookahead, which is atomic, so that matching never takes exponential time. */
const compileSegment = (text: string, flags: string): Segment => {
  if (text === "**") return text;
  if (text === "..") throw new SyntaxError("leaves the checkout");
  const chunks = [""];
  for (const token of text.match(TOKEN) ?? []) {
    chunks.push(token === "*" ? "" : `${chunks.pop()}${translateToken(token)}`);
  }
  const [first, ...middle] = chunks;
  const last = middle.pop();
  const atomicGroups = middle.map((chunk, index) => `(?=(?<g${index}>.*?${chunk}))\\k<g${index}>`).join("");
  return new RegExp(`^${first}${atomicGroups}${last === undefined ? "" : `.*${last}`}$`, flags);
};

const compilePattern = (line: string, flags: string): IncludePattern => {
  const isNegated = line.startsWith("!");
  const body = line.slice(isNegated ? 1 : 0).replace(/\/$/, "");
  const names = body.split("/").filter((name) => name !== "" && name !== ".");
  if (names.length === 0) throw new SyntaxError("names no file");
  // A pattern with no slash matches at any depth. A final `**` matches the contents of a directory, not the directory.
  const allNames = [...(body.includes("/") ? [] : ["**"]), ...names, ...(names.at(-1) === "**" ? ["*"] : [])];
  return {
    segments: allNames.map((name) => compileSegment(name, flags)),
    isNegated,
    isDirectoryOnly: line.endsWith("/"),
  };
};

export const parseIncludePatterns = (
  text: string,
  { file, ignoreCase = false }: { readonly file: string; readonly ignoreCase?: boolean },
): Result.Result<Array<IncludePattern>, BadFile> =>
  Result.all(
    text
      .replace(/^\uFEFF/, "")
      .split(/\r\n?|\n/)
      .flatMap((rawLine, index) => {
        const trimmedLine = rawLine.trimEnd();
        const line = trimmedLine.endsWith("\\") ? rawLine.slice(0, trimmedLine.length + 1) : trimmedLine;
        if (line === "" || line.startsWith("#")) return [];
        const toBadFile = (cause: unknown): BadFile => {
          const { message } = cause as SyntaxError; // the only error that compiling throws
          const defect = message.startsWith("Invalid regular") ? "has an invalid character range" : message;
          return new BadFile({
            file,
            line: index + 1,
            problem: `The pattern "${truncateLine(line, 200)}" ${defect}.`,
            fix: "Correct or remove the line. The syntax is that of .gitignore, in UTF-8.",
          });
        };
        const compile = (): IncludePattern => {
          if (line.includes("\0")) throw new SyntaxError("has a NUL character");
          if (line.includes("\uFFFD")) throw new SyntaxError("is not UTF-8 text");
          return compilePattern(line, ignoreCase ? "isu" : "su");
        };
        return [Result.try({ try: compile, catch: toBadFile })];
      }),
  );

/** Adds the indexes that are reached if a `**` matches no segment. */
const skipWildcards = (segments: ReadonlyArray<Segment>, indexes: Iterable<number>): Set<number> => {
  const reachable = new Set(indexes);
  for (const index of reachable) if (segments[index] === "**") reachable.add(index + 1);
  return reachable;
};

const consumeName = (segments: ReadonlyArray<Segment>, indexes: Set<number>, name: string): Set<number> =>
  skipWildcards(
    segments,
    [...indexes].flatMap((index) => {
      const segment = segments[index];
      if (segment === "**") return [index];
      return segment?.test(name) ? [index + 1] : [];
    }),
  );

/**
 * `path` is relative to the checkout, and ends with `/` if it is a directory. As in Git, the last matching pattern
 * decides, and a directory that matches includes all of its contents.
 */
export const matchIncludePatterns = (patterns: ReadonlyArray<IncludePattern>, path: string): IncludeDecision => {
  const names = path.split("/").filter(Boolean);
  const matchers = patterns.map((pattern) => ({ pattern, indexes: skipWildcards(pattern.segments, [0]) }));
  for (const [depth, name] of names.entries()) {
    const isDirectory = depth < names.length - 1 || path.endsWith("/");
    for (const matcher of matchers) matcher.indexes = consumeName(matcher.pattern.segments, matcher.indexes, name);
    const lastMatch = matchers.findLast(
      ({ pattern, indexes }) => indexes.has(pattern.segments.length) && (isDirectory || !pattern.isDirectoryOnly),
    );
    if (lastMatch && !lastMatch.pattern.isNegated) return "Include";
  }
  // As in Claude Code, a leading `**` alone does not search an ignored directory.
  const namesPathsInside = matchers.some(({ pattern: { segments, isNegated }, indexes }) => {
    const firstNameIndex = segments.findIndex((segment) => segment !== "**");
    return !isNegated && [...indexes].some((index) => index > firstNameIndex && index < segments.length);
  });
  return path.endsWith("/") && namesPathsInside ? "Descend" : "Skip";
};

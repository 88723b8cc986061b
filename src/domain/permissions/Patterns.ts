// Matches commands and paths against the patterns of permission rules, without regular expressions from user input.
import { relative } from "node:path";
import { isInside, toPosixPath } from "../../shared/Paths.ts";
import { UNKNOWN } from "../git/ShellParser.ts";
import type { PatternMatcher, PatternRule } from "./Permission.ts";

/** `wildcard` matches any number of items. Backtracks only to the latest wildcard. */
const matchesSequence = (
  pattern: ArrayLike<string>,
  items: ArrayLike<string>,
  wildcard: string,
  matchesItem: (patternItem: string, item: string) => boolean,
): boolean => {
  let [patternIndex, itemIndex, wildcardIndex, resumeIndex] = [0, 0, -1, 0];
  while (itemIndex < items.length) {
    const patternItem = pattern[patternIndex];
    if (patternItem === wildcard) {
      wildcardIndex = patternIndex++;
      resumeIndex = itemIndex;
    } else if (patternItem !== undefined && matchesItem(patternItem, items[itemIndex] ?? "")) {
      patternIndex++;
      itemIndex++;
    } else if (wildcardIndex >= 0) {
      patternIndex = wildcardIndex + 1;
      itemIndex = ++resumeIndex;
    } else return false;
  }
  while (pattern[patternIndex] === wildcard) patternIndex++;
  return patternIndex === pattern.length;
};

/** Case-sensitive. `*` matches any text, and `?` one character. */
const matchesText = (pattern: string, text: string): boolean =>
  matchesSequence(pattern, text, "*", (expected, actual) => expected === "?" || expected === actual);

/** Where the shell may expand a word: a glob or a brace list. */
const EXPANSION = /[*?]|\{\S|\[[^\s[]/;

/** Whether `command` could match once the shell has expanded its variables and globs. */
const mayMatchExpanded = (pattern: string, command: string): boolean => {
  const knownText = command.split(UNKNOWN, 1)[0]?.split(EXPANSION, 1)[0] ?? "";
  const literalPrefix = pattern.split(/[*?]/, 1)[0] ?? "";
  return knownText !== command && (knownText.startsWith(literalPrefix) || literalPrefix.startsWith(knownText));
};

/** `git diff *` and `git diff:*` also match `git diff`. `command` is the words of a command, without their quotes. */
export const makeCommandMatcher =
  (command: string): PatternMatcher =>
  (rule) => {
    const pattern = rule.pattern
      .replace(/["']/g, "")
      .replace(/: ?\*$/, " *")
      .replace(/\s+/g, " ");
    if (matchesText(pattern, command) || matchesText(pattern.replace(/ \*$/, ""), command)) return true;
    if (rule.action === "allow") return false;
    // `npm run test:*` also names the script `test:unit`.
    return matchesText(rule.pattern, command) || mayMatchExpanded(pattern, command);
  };

/** Real paths. */
export interface PathContext {
  /** What relative patterns start from: the subagent's worktree, if it has one, and the parent's project. */
  readonly roots: ReadonlyArray<string>;
  /** The model chooses it, so only restrictions are also matched from here. */
  readonly cwd: string;
  readonly home: string;
}

const splitSegments = (path: string): Array<string> => path.split("/").filter((segment) => segment !== "");

/** A pattern that matches a directory also matches everything in it. */
const matchesSegments = (pattern: string, path: string): boolean =>
  matchesSequence([...splitSegments(pattern), "**"], splitSegments(path), "**", matchesText);

const matchesPath = ({ action, isGitignore, ...rule }: PatternRule, path: string, context: PathContext): boolean => {
  const isRestriction = action !== "allow";
  // The file system may ignore letter case.
  const normalize = (text: string): string => toPosixPath(isRestriction ? text.toLowerCase() : text);
  const homePrefix = /^(?:~|\$HOME)(?=\/|$)/.exec(rule.pattern)?.[0];
  const pattern = normalize(homePrefix ? context.home + rule.pattern.slice(homePrefix.length) : rule.pattern);
  const absolutePath = normalize(path);
  const relativePaths = (isRestriction ? [...context.roots, context.cwd] : context.roots)
    .filter((root) => isInside(path, root))
    .map((root) => normalize(relative(root, path)));
  const relativePattern = pattern.replace(/^\.\//, "");

  if (!isGitignore) {
    const isAbsolute = /^(?:[a-z]:)?\//i.test(pattern);
    const subjects = isAbsolute || relativePaths.length === 0 ? [absolutePath] : relativePaths;
    // A leading `**/` and a trailing `/*` may also match nothing.
    const patterns = [relativePattern, relativePattern.replace(/^\*\*\//, ""), relativePattern.replace(/\/\*+$/, "")];
    return subjects.some((subject) => patterns.some((candidate) => matchesText(candidate, subject)));
  }
  if (homePrefix || pattern.startsWith("//")) return matchesSegments(pattern, absolutePath);
  const anchoredPattern = /\/./.test(pattern) ? relativePattern : `**/${pattern}`;
  if (relativePaths.some((subject) => matchesSegments(anchoredPattern, subject))) return true;
  return isRestriction && /^(?:\/|\*\*\/)/.test(anchoredPattern) && matchesSegments(anchoredPattern, absolutePath);
};

/** `path` is absolute. */
export const makePathRuleMatcher =
  (path: string, context: PathContext): PatternMatcher =>
  (rule) =>
    matchesPath(rule, path, context);

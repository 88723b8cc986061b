import { stripVTControlCharacters } from "node:util";
import * as Result from "effect/Result";
import { type Node, isMap, isNode, isScalar, LineCounter, parseDocument, type Scalar, visit } from "yaml";
import { BadFile, getErrorMessage } from "../Errors.ts";
import { findFieldName, type SourceEntry } from "./RoleFields.ts";
import { truncateLine } from "../../shared/Text.ts";
import { DISABLE_KEYS, OPENCODE_MODE_KEY } from "./Dialects.ts";
import { findAppliedField } from "./UnknownKeys.ts";

const MAX_FRONT_MATTER_LENGTH = 64 * 1024;

export interface Markdown {
  /** Absent if the file has no front matter. */
  readonly entries?: ReadonlyArray<SourceEntry>;
  readonly body: string;
}

const isFence = (line: string): boolean => line.trimEnd() === "---";
const parseKey = (line: string): string | undefined => /^([A-Za-z][\w-]*):(?:\s|$)/.exec(line)?.[1];

const RESTRICTION_FIELDS = ["tools", "disallowedTools", "permissionMode", "permission", "readonly", "capability"];

/** Whether a field begins here, rather than a description continuing with `Context:` or `user:` lines of an example. */
const startsField = (line: string): boolean => {
  // A restriction counts even when mistyped or indented: it must cause an error, not join the description.
  const word = /^([^:：=]{1,80})[:：=]/.exec(line)?.[1] ?? "";
  const firstWord = /^[a-z][\w-]*/.exec(line)?.[0] ?? "";
  if ([word, firstWord].some((name) => RESTRICTION_FIELDS.includes(findAppliedField(name) ?? ""))) return true;
  const key = parseKey(line) ?? "";
  return findFieldName(key) !== undefined || /^(?!user$|assistant$|commentary$)[a-z]/.test(key);
};

/** Quotes common invalid YAML: a colon in a value, a bare `*`, a multi-line description. */
const repairYaml = (lines: ReadonlyArray<string>): Array<string> => {
  const repaired: Array<string> = [];
  while (repaired.length < lines.length) {
    const index = repaired.length;
    const line = lines[index] ?? "";
    const key = parseKey(line);
    const value = line.slice((key?.length ?? 0) + 1).trim();
    if (key !== undefined && findFieldName(key) === "description") {
      let end = index + 1;
      while (end < lines.length && !startsField(lines[end] ?? "")) end++;
      const text = [value.replace(/^[|>][+-]?$/, ""), ...lines.slice(index + 1, end)].join("\n").trim();
      repaired.push(`${key}: ${JSON.stringify(text.replace(/^(["'])(.*)\1$/s, "$2"))}`);
      // Blank lines preserve the line numbers of later fields.
      while (repaired.length < end) repaired.push("");
    } else {
      const needsQuotes = key !== undefined && /^(?:\*|[^"'[{#].*: )/.test(value);
      repaired.push(needsQuotes ? `${key}: ${JSON.stringify(value)}` : line);
    }
  }
  return repaired;
};

/** The first key that occurs twice in one map inside `node`. */
const findRepeatedKey = (node: Node): Scalar | undefined => {
  let repeatedKey: Scalar | undefined;
  visit(node, {
    Map: (_, { items }) => {
      const names = new Set<unknown>();
      for (const { key } of items) {
        if (!isScalar(key)) continue;
        if (names.has(key.value)) repeatedKey ??= key;
        names.add(key.value);
      }
    },
  });
  return repeatedKey;
};

/** `lineOffset` is the number of lines before the first of `lines`. */
const parseYaml = (
  file: string,
  lines: ReadonlyArray<string>,
  lineOffset: number,
): Result.Result<SourceEntry[], BadFile> => {
  const lineCounter = new LineCounter();
  const getLineNumber = (offset = 0): number => lineOffset + Math.max(1, lineCounter.linePos(offset).line);
  const makeSyntaxError = (reason: string, offset?: number): BadFile =>
    new BadFile({
      file,
      line: getLineNumber(offset),
      problem: `The front matter is not valid YAML (${truncateLine(reason, 120)}).`,
      fix: 'Write each field as "key: value", and close every quote and bracket.',
    });
  let offset = 0;
  try {
    // The library's check for repeated keys is quadratic; `findRepeatedKey` and `normalizeEntries` find those that matter.
    const document = parseDocument(lines.join("\n"), { lineCounter, uniqueKeys: false, prettyErrors: false });
    const { contents, errors } = document;
    if (errors[0]) return Result.fail(makeSyntaxError(errors[0].message, errors[0].pos[0]));
    if (contents === null) return Result.succeed([]);
    if (!isMap(contents)) return Result.fail(makeSyntaxError("it has no keys"));
    const [repeatedKey] = contents.items.flatMap(({ key, value }) =>
      value !== null && isScalar(key) && findAppliedField(String(key.value)) !== undefined
        ? (findRepeatedKey(value) ?? [])
        : [],
    );
    if (repeatedKey)
      return Result.fail(makeSyntaxError(`the key "${repeatedKey.source}" occurs twice`, repeatedKey.range?.[0]));
    return Result.succeed(
      contents.items.map((pair) => {
        offset = pair.key.range[0];
        const key = isScalar(pair.key) ? String(pair.key.value) : "?";
        // Only fields that are used are expanded, and without aliases, so no value is larger than its source.
        const field = findAppliedField(key);
        const isUsed =
          (field !== undefined || [OPENCODE_MODE_KEY, ...DISABLE_KEYS].includes(key)) && isNode(pair.value);
        const value: unknown = isUsed ? pair.value?.toJS(document, { maxAliasCount: 0 }) : null;
        return { key, field, value, line: getLineNumber(offset) };
      }),
    );
  } catch (cause) {
    return Result.fail(makeSyntaxError(getErrorMessage(cause), offset));
  }
};

/** Splits an agent file into its fields and its body. */
export const parseMarkdown = (file: string, text: string): Result.Result<Markdown, BadFile> => {
  const sourceLines = text.split(/\r\n?|\n/);
  // Text that was copied from a terminal or a web page can have invisible characters around a fence or a field.
  const lines = sourceLines.map((line) => stripVTControlCharacters(line).replace(/^\p{Cf}+|(?<=^---)\p{Cf}+/gu, ""));
  const failAtLine = (line: number, problem: string, fix: string): Result.Result<never, BadFile> =>
    Result.fail(new BadFile({ file, line: line + 1, problem, fix }));

  const openIndex = lines.findIndex((line) => line.trim() !== "");
  if (lines[openIndex]?.trim() !== "---") {
    // Read as a prompt, misplaced fields would silently stop restricting the role.
    const misplacedIndex = lines.findIndex(
      (line, index) =>
        (index === openIndex || isFence(lines[index - 1] ?? "")) && findFieldName(parseKey(line) ?? "") !== undefined,
    );
    return misplacedIndex < 0
      ? Result.succeed({ body: sourceLines.join("\n").trim() })
      : failAtLine(
          misplacedIndex,
          "This field is not in the front matter.",
          'Start the file with "---", its fields, and "---".',
        );
  }
  const closeIndex = lines.findIndex((line, index) => index > openIndex && isFence(line));
  if (closeIndex < 0)
    return failAtLine(openIndex, "The front matter never ends.", 'Put a line "---" after the last field.');
  // YAML does not count a no-break space as white space.
  const frontMatter = lines.slice(openIndex + 1, closeIndex).map((line) => line.replaceAll("\u00a0", " "));
  if (frontMatter.join("\n").length > MAX_FRONT_MATTER_LENGTH) {
    return failAtLine(openIndex, "The front matter is over 64 KB.", "Move long text into the body.");
  }
  return parseYaml(file, frontMatter, openIndex + 1).pipe(
    Result.orElse(() => parseYaml(file, repairYaml(frontMatter), openIndex + 1)),
    Result.map((entries) => ({
      entries,
      body: sourceLines
        .slice(closeIndex + 1)
        .join("\n")
        .trim(),
    })),
  );
};

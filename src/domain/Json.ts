import * as Jsonc from "effect/encoding/Jsonc";
import type * as JsonSchema from "effect/JsonSchema";
import * as Predicate from "effect/Predicate";
import * as Result from "effect/Result";
import * as Schema from "effect/Schema";
import { truncateLine } from "../shared/Text.ts";
import { BadFile } from "./Errors.ts";

const STRING_OR_COMMENT = /"[^"\\]*(?:\\.[^"\\]*)*"|\/\/[^\r\n]*|\/\*.*?\*\//gs;
/** A string, with its colon if it is a key, or a brace. */
const KEY_OR_BRACE = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}]/gs;
/** By convention, plain JSON holds its comments under such keys. */
const COMMENT_KEY = /^"(\/\/|#|[_$]?comment)/;

/** Replaces comments with spaces, which preserves offsets. */
export const maskComments = (text: string): string =>
  text.replace(STRING_OR_COMMENT, (token) => (token.startsWith('"') ? token : " ".repeat(token.length)));

/** A parser keeps only the last value of a repeated key, such as a second, pasted `subagents`. `text` is valid. */
const checkUniqueKeys = (file: string, text: string): Result.Result<void, BadFile> => {
  const openObjects: Array<Set<string>> = [];
  for (const { 0: token, 1: key = "", 2: colon, index } of maskComments(text).matchAll(KEY_OR_BRACE)) {
    if (token === "{") openObjects.push(new Set());
    if (token === "}") openObjects.pop();
    if (colon === undefined || COMMENT_KEY.test(key)) continue;
    if (openObjects.at(-1)?.has(key)) {
      const line = text.slice(0, index).split(/\r\n?|\n/).length;
      const problem = `The key ${truncateLine(key, 80)} occurs twice in one object.`;
      return Result.fail(new BadFile({ file, line, problem, fix: "Merge the two values." }));
    }
    openObjects.at(-1)?.add(key);
  }
  return Result.void;
};

const parseJsonSyntax = (file: string, text: string): Result.Result<unknown, BadFile> =>
  Result.mapError(Jsonc.parse(text, { allowTrailingComma: true }), ({ message }) => {
    const [, line, column] = /line (\d+), column (\d+)/.exec(message) ?? [];
    return new BadFile({
      file,
      line: line === undefined ? undefined : Number(line),
      problem: `This is not valid JSON${column === undefined ? "" : ` (syntax error at column ${column})`}.`,
      fix: "Correct the syntax. Keys and strings take double quotes.",
    });
  });

/** Parses JSON with comments and trailing commas. The error has a position, and no value, which may be a secret. */
export const parseJson = (file: string, text: string): Result.Result<unknown, BadFile> =>
  Result.flatMap(parseJsonSyntax(file, text), (json) => Result.map(checkUniqueKeys(file, text), () => json));

/** Effect's JSON codec writes `undefined` as null and a non-finite number as a string. Our JSON holds neither. */
const isCodecAlternative = ({ type, enum: values }: JsonSchema.JsonSchema): boolean =>
  type === "null" || (Array.isArray(values) && values.includes("NaN"));

const collapseUnion = (_key: string, node: unknown): unknown => {
  if (!Predicate.isObject(node)) return node;
  const { anyOf, ...keywords } = node;
  if (!Array.isArray(anyOf)) return node;
  const members = anyOf.filter(Predicate.isObject).filter(Predicate.not(isCodecAlternative));
  return members.length === 1 ? { ...members[0], ...keywords } : node;
};

const jsonSchemas = new WeakMap<Schema.Top, object>();

/** An inline JSON Schema with closed objects. It has `anyOf` only where `schema` has a union of different types. */
export const toJsonSchema = (schema: Schema.Top): object =>
  jsonSchemas.getOrInsertComputed(schema, () => {
    const document = Schema.toJsonSchemaDocument(schema, { onExcessProperty: "error" });
    return JSON.parse(JSON.stringify(document.schema), collapseUnion) as object; // the reviver maps objects to objects
  });

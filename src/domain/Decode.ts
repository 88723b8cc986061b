// The one formatter of schema errors: for tool calls, CLI input and files.
import * as Predicate from "effect/Predicate";
import * as Result from "effect/Result";
import * as Schema from "effect/Schema";
import * as SchemaAST from "effect/SchemaAST";
import type * as SchemaIssue from "effect/SchemaIssue";
import { findClosestMatches, isCloseMatch } from "../shared/ClosestMatches.ts";
import { formatList, truncateLine } from "../shared/Text.ts";
import { BadFile, Refused } from "./Errors.ts";

type KeyPath = ReadonlyArray<PropertyKey>;

/** An error about the key at `path`. `problem` is the predicate of a sentence whose subject is that key. */
interface KeyIssue {
  readonly path: KeyPath;
  readonly problem: string;
  readonly fix: string;
}

/** A position in the input, with its value and the type that the schema declares for it. */
interface Cursor {
  readonly path: KeyPath;
  readonly value: unknown;
  readonly ast: SchemaAST.AST;
}

/** Formats an untrusted value as short, printable JSON. */
export const quoteValue = (value: unknown): string => {
  if (typeof value === "number") return String(value);
  // A value from the event bus can be cyclic or hold a bigint.
  const json = Result.getOrUndefined(Result.try(() => JSON.stringify(value)));
  return truncateLine(json ?? typeof value, 80);
};

/** Such as `tasks[0].id`. */
const formatKeyPath = (path: KeyPath): string => {
  const segments = path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`));
  return truncateLine(segments.join("").replace(/^\./, ""), 200);
};

/** Describes the values of a type. A schema with checks describes itself in its `expected` annotation. */
const describeType = (ast: SchemaAST.AST): string => {
  const expected = SchemaAST.resolveAt<string>("expected")(ast);
  if (expected !== undefined) return expected;
  switch (ast._tag) {
    case "Union":
      return ast.types.filter(Predicate.not(SchemaAST.isUndefined)).map(describeType).join(" or ");
    case "Literal":
      return quoteValue(ast.literal);
    case "Boolean":
      return "true or false";
    case "Arrays":
      return "a list";
    case "Objects":
      return "an object";
    default:
      return `a ${ast._tag.toLowerCase()}`;
  }
};

const findMemberType = (ast: SchemaAST.AST, key: PropertyKey): SchemaAST.AST | undefined => {
  if (SchemaAST.isArrays(ast)) return ast.rest[0];
  if (!SchemaAST.isObjects(ast)) return undefined;
  return (ast.propertySignatures.find(({ name }) => name === key) ?? ast.indexSignatures[0])?.type;
};

const moveCursor = ({ path, value, ast }: Cursor, key: PropertyKey): Cursor => ({
  path: [...path, key],
  value: Predicate.hasProperty(value, key) ? value[key] : undefined,
  ast: findMemberType(ast, key) ?? ast,
});

const suggestKey = (key: string, struct: SchemaAST.AST): string => {
  const knownKeys = SchemaAST.isObjects(struct) ? struct.propertySignatures.map(({ name }) => String(name)) : [];
  const [closestKey] = findClosestMatches(key, knownKeys);
  return closestKey !== undefined && isCloseMatch(key, closestKey)
    ? `Did you mean "${closestKey}"? Correct it or remove it.`
    : `Remove it, or use one of: ${formatList(knownKeys, 30)}.`;
};

/** Describes the first leaf of `issue`. */
const describeIssue = (issue: SchemaIssue.Issue, cursor: Cursor): KeyIssue => {
  const { path, value, ast } = cursor;
  switch (issue._tag) {
    case "Pointer":
      return describeIssue(issue.issue, issue.path.reduce(moveCursor, cursor));
    case "Composite": {
      const [firstIssue] = issue.issues;
      // In a union, `issue.ast` is the member that matched, and so the one that has the key.
      return describeIssue(firstIssue, firstIssue._tag === "Pointer" ? { ...cursor, ast: issue.ast } : cursor);
    }
    case "AnyOf":
      if (issue.issues[0]) return describeIssue(issue.issues[0], cursor);
      break;
    case "UnexpectedKey":
      return { path, problem: "is not a known key.", fix: suggestKey(String(path.at(-1)), issue.ast) };
    case "MissingKey":
      return { path, problem: "is missing.", fix: `Add it, as ${describeType(ast)}.` };
  }
  return { path, problem: `cannot be ${quoteValue(value)}.`, fix: `Make it ${describeType(ast)}.` };
};

const decodeStrictly = <A>(schema: Schema.Decoder<A>, value: unknown): Result.Result<A, KeyIssue> =>
  Result.mapError(Schema.decodeUnknownResult(schema)(value, { onExcessProperty: "error" }), ({ issue }) =>
    describeIssue(issue, { path: [], value, ast: schema.ast }),
  );

/** Where a value was read from. */
export interface SourceLocation {
  readonly file: string;
  /** The path of the value in the file. */
  readonly parentPath?: KeyPath;
  /** The spelling and line in the file of each of the value's keys. */
  readonly sourceKeys?: ReadonlyMap<PropertyKey, { readonly key: string; readonly line?: number | undefined }>;
}

export const makeKeyError = (location: SourceLocation, { path, problem, fix }: KeyIssue): BadFile => {
  const source = path[0] === undefined ? undefined : location.sourceKeys?.get(path[0]);
  const key = formatKeyPath([...(location.parentPath ?? []), ...(source ? path.with(0, source.key) : path)]);
  return new BadFile({ file: location.file, line: source?.line, problem: `${key || "Its content"} ${problem}`, fix });
};

/** Decodes a value from a file. An unknown key is an error. */
export const decodeFileValue = <A>(
  schema: Schema.Decoder<A>,
  value: unknown,
  location: SourceLocation,
): Result.Result<A, BadFile> =>
  Result.mapError(decodeStrictly(schema, value), (issue) => makeKeyError(location, issue));

/** Decodes the arguments of a call. An unknown key is an error. */
export const decodeArguments = <A>(schema: Schema.Decoder<A>, value: unknown): Result.Result<A, Refused> =>
  Result.mapError(decodeStrictly(schema, value), ({ path, problem, fix }) => {
    const subject = path.length === 0 ? "The input" : `The field ${formatKeyPath(path)}`;
    return new Refused({ problem: `${subject} ${problem}`, fix });
  });

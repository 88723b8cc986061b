// The JSON Schema of a structured answer. Values are validated with Pi's library, which does not check the schema itself.
import { compile, type ValidationError } from "@earendil-works/pi-schema";
import { formats } from "@earendil-works/pi-schema/formats";
import * as Result from "effect/Result";
import type * as Schema from "effect/Schema";
import { isRecord } from "../../shared/BlankValues.ts";
import { formatList, truncateLine } from "../../shared/Text.ts";
import { getErrorMessage } from "../Errors.ts";

const MAX_SCHEMA_BYTES = 64 * 1024;
const MAX_LISTED_ERRORS = 20;

/** `problem` continues a sentence that starts with the parameter's name. */
export interface SchemaIssue {
  readonly problem: string;
  readonly fix: string;
}

const TYPE_NAMES = ["object", "array", "string", "number", "integer", "boolean", "null"];
const SUBSCHEMA = { $ref: "#" };
const SUBSCHEMA_LIST = { type: "array", minItems: 1, items: SUBSCHEMA };

const defineKeywords = (keywords: string, schema: object): Record<string, object> =>
  Object.fromEntries(keywords.split(" ").map((keyword) => [keyword, schema]));

/** The keywords of drafts 7 and 2020-12. As in those drafts, an unknown keyword is an annotation. */
const META_SCHEMA = {
  type: ["object", "boolean"],
  properties: {
    type: { if: { type: "array" }, else: { enum: TYPE_NAMES }, minItems: 1, items: { enum: TYPE_NAMES } },
    items: { anyOf: [SUBSCHEMA, SUBSCHEMA_LIST] },
    required: { type: "array", items: { type: "string" } },
    enum: { type: "array", minItems: 1 },
    uniqueItems: { type: "boolean" },
    multipleOf: { type: "number", exclusiveMinimum: 0 },
    dependentRequired: { type: "object", additionalProperties: { type: "array", items: { type: "string" } } },
    ...defineKeywords("$ref $dynamicRef $id $schema pattern format title description", { type: "string" }),
    ...defineKeywords("minimum maximum exclusiveMinimum exclusiveMaximum", { type: "number" }),
    ...defineKeywords("minLength maxLength minItems maxItems minProperties maxProperties minContains maxContains", {
      type: "integer",
      minimum: 0,
    }),
    ...defineKeywords("allOf anyOf oneOf prefixItems", SUBSCHEMA_LIST),
    ...defineKeywords("not if then else contains propertyNames additionalProperties additionalItems", SUBSCHEMA),
    ...defineKeywords("unevaluatedProperties unevaluatedItems", SUBSCHEMA),
    ...defineKeywords("properties patternProperties dependentSchemas $defs definitions", {
      type: "object",
      additionalProperties: SUBSCHEMA,
    }),
  },
};

/** A value of each type. Validating them reveals a `$ref` cycle that consumes no input. */
const PROBE_VALUES = [null, true, 0, "", [], {}];

const formatErrors = (errors: ReadonlyArray<ValidationError>): string | undefined =>
  errors.length === 0
    ? undefined
    : formatList(
        errors.map(({ path, message }) => `${path || "/"}: ${message}`),
        MAX_LISTED_ERRORS,
      );

/** The returned function gives the errors of a value, or undefined if it is valid. It converts nothing. */
export const compileValidator = (schema: Schema.JsonObject): ((value: unknown) => string | undefined) => {
  const draft = typeof schema["$schema"] === "string" && /draft-0[4-7]/.test(schema["$schema"]) ? "7" : "2020-12";
  const validator = compile(schema, { draft, formats });
  return (value) => formatErrors(validator.errors(value));
};

const findRemoteReference = (node: unknown): string | undefined => {
  if (!isRecord(node) && !Array.isArray(node)) return undefined;
  for (const [key, value] of Object.entries(node)) {
    const isRemote = (key === "$ref" || key === "$dynamicRef") && typeof value === "string" && !value.startsWith("#");
    const reference = isRemote ? value : findRemoteReference(value);
    if (reference !== undefined) return reference;
  }
  return undefined;
};

const makeInvalidIssue = (reason: string): SchemaIssue => ({
  problem: `is not a valid JSON Schema: ${truncateLine(reason, 500)}.`,
  fix: 'Write it like {"type":"object","properties":{"ok":{"type":"boolean"}},"required":["ok"]}.',
});

/** Throws if the text is not JSON, or if the schema does not compile. */
const checkSchemaText = (text: string): Result.Result<Schema.JsonObject, SchemaIssue> => {
  const byteCount = Buffer.byteLength(text);
  if (byteCount > MAX_SCHEMA_BYTES) {
    return Result.fail({ problem: `has ${byteCount} bytes, which is over 64 KB.`, fix: "Use a smaller schema." });
  }
  const document: unknown = JSON.parse(text.trim());
  if (!isRecord(document)) return Result.fail(makeInvalidIssue("it must be a JSON object"));
  const reference = findRemoteReference(document);
  if (reference !== undefined) {
    return Result.fail({
      problem: `has the remote $ref "${truncateLine(reference, 200)}".`,
      fix: 'Copy that schema into $defs, and refer to it as "#/$defs/name".',
    });
  }
  const errors = formatErrors(compile(META_SCHEMA).errors(document));
  if (errors !== undefined) return Result.fail(makeInvalidIssue(errors));
  const schema = document as Schema.JsonObject; // it was parsed from JSON
  PROBE_VALUES.forEach(compileValidator(schema));
  return Result.succeed(schema);
};

/** `source` is a schema or its JSON text. */
export const parseOutputSchema = (source: string | object): Result.Result<Schema.JsonObject, SchemaIssue> =>
  Result.try({
    try: () => checkSchemaText(typeof source === "string" ? source : JSON.stringify(source)),
    catch: (cause) =>
      makeInvalidIssue(
        cause instanceof RangeError ? "it has a $ref cycle, or is nested too deeply" : getErrorMessage(cause),
      ),
  }).pipe(Result.flatMap((result) => result));

// Models send lists and objects as JSON strings and the reverse, and fill optional numbers with 0.
import { isRecord } from "./BlankValues.ts";

/** The keywords of a JSON Schema that these functions read. */
export interface ParameterSchema {
  readonly type?: unknown;
  readonly properties?: Readonly<Record<string, ParameterSchema>>;
  readonly items?: ParameterSchema;
  readonly required?: ReadonlyArray<string>;
}

/** Undefined unless `text` is a JSON array or object. */
const parseContainer = (text: string): unknown => {
  try {
    return /^\s*[[{]/.test(text) ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
};

/** Parses each JSON string that is where `schema` has a list or an object. No information is lost. */
export const parseEncodedValues = (value: unknown, schema: ParameterSchema | undefined): unknown => {
  if (schema?.type !== "array" && schema?.type !== "object") return value;
  const parsed = typeof value === "string" ? (parseContainer(value) ?? value) : value;
  if (Array.isArray(parsed)) return parsed.map((item) => parseEncodedValues(item, schema.items));
  if (!isRecord(parsed)) return parsed;
  return Object.fromEntries(
    Object.entries(parsed).map(([key, field]) => [key, parseEncodedValues(field, schema.properties?.[key])]),
  );
};

/** A string that starts like a list of strings or objects. A path such as `[id].tsx` does not. */
const ENCODED_LIST = /^\s*\[\s*(["'{]|\]\s*$)/;

const normalizeList = (value: unknown, schema: ParameterSchema, name: string): unknown => {
  const isStringList = schema.items?.type === "string";
  if (typeof value === "string" && !ENCODED_LIST.test(value) && isStringList) return value;
  const list = typeof value === "string" ? parseContainer(value) : value;
  if (list === undefined && typeof value === "string" && ENCODED_LIST.test(value)) {
    // Pi would make it the only item of a list.
    throw new Error(`The field ${name} is a string that is not valid JSON: ${value.slice(0, 100)}. Send it as a list.`);
  }
  if (!Array.isArray(list) && !isRecord(list)) return value;
  const items: Array<unknown> = [list].flat();
  return items
    .flatMap((item) => (typeof item === "string" && ENCODED_LIST.test(item) ? (parseContainer(item) ?? item) : item))
    .map((item, index) => normalizeArguments(item, schema.items, `${name}[${index}]`));
};

const normalizeObject = (
  value: unknown,
  { properties = {}, required = [] }: ParameterSchema,
  name: string,
): unknown => {
  const object = typeof value === "string" ? parseContainer(value) : value;
  if (!isRecord(object)) return value;
  const isUnsetNumber = ([key, field]: [string, unknown]): boolean =>
    properties[key]?.type === "number" && !required.includes(key) && (field === 0 || field === "0");
  return Object.fromEntries(
    Object.entries(object)
      .filter((entry) => !isUnsetNumber(entry))
      .map(([key, field]) => [key, normalizeArguments(field, properties[key], name ? `${name}.${key}` : key)]),
  );
};

/** Gives the arguments of one of our tools the types that `schema` declares. Throws for a malformed encoded list. */
export function normalizeArguments(value: unknown, schema: ParameterSchema | undefined, name = ""): unknown {
  switch (schema?.type) {
    case "array":
      return normalizeList(value, schema, name);
    case "object":
      return normalizeObject(value, schema, name);
    case "string":
      if (!isRecord(value) && !Array.isArray(value)) return value;
      return Object.keys(value).length === 0 ? "" : JSON.stringify(value);
    default:
      return value;
  }
}

// Fills the `<!-- generated:NAME -->` blocks of the manual from the schemas. Run it with `npm run docs`.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { format, resolveConfig } from "prettier";
import { TOOLS } from "../src/domain/tools/ToolSchemas.ts";
import { getConfigJsonSchema } from "../src/domain/config/ConfigFile.ts";
import { toJsonSchema } from "../src/domain/Json.ts";

/** The subset of JSON Schema that our schemas use. */
interface JsonSchema {
  readonly type?: string;
  readonly description?: string;
  readonly default?: unknown;
  readonly enum?: ReadonlyArray<string>;
  readonly items?: JsonSchema;
  readonly anyOf?: ReadonlyArray<JsonSchema>;
  readonly properties?: Readonly<Record<string, JsonSchema>>;
  readonly required?: ReadonlyArray<string>;
}

interface Field {
  readonly key: string;
  readonly schema: JsonSchema;
  readonly required: boolean;
}

const formatCode = (text: string): string => `\`${text}\``;
const hasFields = (schema: JsonSchema): boolean => Object.keys(schema.properties ?? {}).length > 0;

const listFields = (parent: JsonSchema, prefix = ""): Array<Field> =>
  Object.entries(parent.properties ?? {}).flatMap(([name, schema]) => {
    const key = prefix + name;
    if (hasFields(schema)) return listFields(schema, `${key}.`);
    return [
      { key, schema, required: parent.required?.includes(name) ?? false },
      ...listFields(schema.items ?? {}, `${key}[].`),
    ];
  });

const formatType = (schema: JsonSchema): string => {
  if (schema.enum) return schema.enum.map(formatCode).join(", ");
  if (schema.items) return `list of ${formatType(schema.items)}${schema.items.enum ? "" : "s"}`;
  return schema.anyOf?.map(formatType).join(" or ") ?? schema.type ?? "any";
};

const formatDefault = ({ default: value, items }: JsonSchema): string => {
  if (value === undefined) return "";
  return Array.isArray(value) && value.length === items?.enum?.length ? "all" : formatCode(JSON.stringify(value));
};

/** An empty column is omitted. */
const formatTable = (
  fields: ReadonlyArray<Field>,
  columns: Readonly<Record<string, (field: Field) => string>>,
): string => {
  const nonEmptyColumns = Object.entries(columns).filter(([, formatCell]) =>
    fields.some((field) => formatCell(field) !== ""),
  );
  return [
    nonEmptyColumns.map(([title]) => title),
    nonEmptyColumns.map(() => "---"),
    ...fields.map((field) => nonEmptyColumns.map(([, formatCell]) => formatCell(field).replaceAll("|", "\\|"))),
  ]
    .map((cells) => `| ${cells.join(" | ")} |`)
    .join("\n");
};

const formatName = ({ key }: Field): string => formatCode(key);
const formatFieldType = ({ schema }: Field): string => formatType(schema);
const formatDescription = ({ schema }: Field): string => schema.description ?? "";

const toolBlocks = Object.entries(TOOLS).map(([tool, { parameters, description }]) => {
  const columns = {
    Parameter: formatName,
    Type: formatFieldType,
    Required: (field: Field) => (field.required ? "yes" : ""),
    Notes: formatDescription,
  };
  return [tool, `> ${description}\n\n${formatTable(listFields(toJsonSchema(parameters)), columns)}`] as const;
});

/** The blocks that each page must have. */
export const PAGES: Readonly<Record<string, ReadonlyMap<string, string>>> = {
  "docs/tools.md": new Map(toolBlocks),
  "docs/configuration.md": new Map([
    [
      "config",
      formatTable(listFields(getConfigJsonSchema()), {
        Key: formatName,
        Type: formatFieldType,
        Default: ({ schema }) => formatDefault(schema),
        Meaning: formatDescription,
      }),
    ],
  ]),
};

const root = join(import.meta.dirname, "..");

/** Returns `page` with its generated blocks up to date. */
export const renderPage = async (page: string): Promise<string> => {
  const filepath = join(root, page);
  let text = readFileSync(filepath, "utf8");
  for (const [block, content] of PAGES[page] ?? []) {
    const blockPattern = new RegExp(`(<!-- generated:${block} -->).*?(<!-- /generated -->)`, "s");
    if (!blockPattern.test(text)) throw new Error(`${page} has no block <!-- generated:${block} -->. Add it.`);
    text = text.replace(blockPattern, (_, start: string, end: string) => `${start}\n\n${content}\n\n${end}`);
  }
  return format(text, { ...(await resolveConfig(filepath)), filepath });
};

if (process.argv[1] === import.meta.filename) {
  for (const page of Object.keys(PAGES)) writeFileSync(join(root, page), await renderPage(page));
}

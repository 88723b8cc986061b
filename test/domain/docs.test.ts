import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as Result from "effect/Result";
import * as Schema from "effect/Schema";
import { describe, expect, test } from "vitest";
import { renderPage, PAGES } from "../../scripts/docs.ts";
import * as Calls from "../../src/domain/tools/ToolSchemas.ts";
import { parseConfig } from "../../src/domain/config/ConfigFile.ts";
import { decodeFileValue } from "../../src/domain/Decode.ts";
import { RoleFields } from "../../src/domain/roles/RoleFields.ts";
import { Run } from "../../src/domain/Run.ts";
import { ROOT } from "../support/fixture.ts";

const readPage = (page: string) => readFileSync(join(ROOT, page), "utf8");
const pages = [
  "README.md",
  "CHANGELOG.md",
  "CONTRIBUTING.md",
  ...readdirSync(join(ROOT, "docs")).map((name) => `docs/${name}`),
].filter((page) => page.endsWith(".md") && existsSync(join(ROOT, page)));

const examples = pages.flatMap((page) => {
  const text = readPage(page);
  return Array.from(text.matchAll(/^ *```json\n(.*?)^ *```/gms), ({ 1: json, index }) => {
    const before = text.slice(0, index);
    const heading = Array.from(before.matchAll(/^#+ `?(.*?)`?$/gm)).at(-1)?.[1] ?? "";
    return { location: `${page}:${before.split("\n").length}`, heading, json: json! };
  });
});

type Decoder = (value: never) => Result.Result<unknown, Error>;

const makeToolDecoder = (name: keyof typeof Calls.TOOLS): Decoder => {
  if (name === "subagent") return (call) => Calls.decodeMergedCall(Calls.MergedSubagent, call, []);
  if (name === "research") return (call) => Calls.decodeMergedCall(Calls.MergedResearch, call, []);
  return (call) => Calls.decodeCall(Calls.TOOLS[name].parameters, call);
};

/** The loader checks a configured role's fields only later, when roles load. */
const decodeConfiguration: Decoder = (value) =>
  Result.flatMap(parseConfig("example", JSON.stringify(value)), ({ subagents }) =>
    Result.all(
      Object.values(subagents?.roles ?? {}).map((role) => decodeFileValue(RoleFields, role, { file: "example" })),
    ),
  );

/** An example under a tool's heading is a call of it. Any other is identified by its shape. */
function selectDecoders(heading: string, value: object): Decoder[] {
  const tools = Object.keys(Calls.TOOLS) as Array<keyof typeof Calls.TOOLS>;
  const toolName = tools.find((name) => name === heading);
  if (toolName) return [makeToolDecoder(toolName)];
  if ("subagents" in value || "repoSearch" in value) return [decodeConfiguration];
  if (Array.isArray(value))
    return [
      (items) => Calls.decodeCall(Schema.Array(Calls.ClaimedTask), items),
      (items) => Calls.decodeCall(Schema.Array(Calls.Step), items),
    ];
  return [...tools.map(makeToolDecoder), Schema.decodeUnknownResult(Run)];
}

const readProse = (page: string) => readPage(page).replace(/^ *```.*?^ *```/gms, "");

/** The anchors that GitHub generates for the headings of `page`. */
const listAnchors = (page: string) =>
  Array.from(readProse(page).matchAll(/^#+ (.*)$/gm), ([, heading]) =>
    heading!
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

function isValidLink(page: string, link: string): boolean {
  const [path, anchor] = link.split("#");
  const target = path ? join(dirname(page), path) : page;
  return existsSync(join(ROOT, target)) && (anchor === undefined || listAnchors(target).includes(anchor));
}

describe("the manual", () => {
  test.each(pages)("%s has valid links and anchors", (page) => {
    const links = Array.from(readProse(page).matchAll(/\]\((?!https?:)([^)]+)\)/g), ([, link]) => link!);
    expect(links.filter((link) => !isValidLink(page, link))).toEqual([]);
  });

  test("the README links to every page", () => {
    const readme = readPage("README.md");
    expect(pages.filter((page) => page !== "README.md" && !readme.includes(`(${page})`))).toEqual([]);
  });

  test("the roles page lists every role key", () => {
    const rolesPage = readPage("docs/roles.md");
    expect(Object.keys(RoleFields.fields).filter((key) => !rolesPage.includes(`\`${key}\``))).toEqual([]);
  });

  test.each(Object.keys(PAGES))("%s has the tables that `npm run docs` makes", async (page) => {
    expect(readPage(page)).toBe(await renderPage(page));
  });

  test.each(examples)("the JSON at $location decodes", ({ heading, json }) => {
    const value = JSON.parse(json);
    const outcomes = selectDecoders(heading, value).map((decode) => decode(value as never));
    const errors = outcomes.flatMap((outcome) => (Result.isFailure(outcome) ? outcome.failure.message : []));
    expect(outcomes.some(Result.isSuccess), errors.join("\n")).toBe(true);
  });

  test.each(["review-job.sh", "fan-out.codemode"])("the results page shows %s, which is tested", (name) => {
    expect(readPage("docs/results.md")).toContain(readPage(`docs/examples/${name}`));
  });

  test("the embedding page shows the example that is tested", () => {
    expect(readPage("docs/embedding.md")).toContain(readPage("docs/examples/embed.ts"));
  });
});

import * as Result from "effect/Result";
import { expect, test } from "vitest";
import { matchIncludePatterns, parseIncludePatterns } from "../../src/domain/worktrees/IncludePatterns.ts";
import { writeFiles } from "../support/fixture.ts";
import { useRepository } from "../support/repository.ts";

const parseText = (text: string) => parseIncludePatterns(text, { file: ".worktreeinclude" });
const matchPath = (text: string, path: string) => matchIncludePatterns(Result.getOrThrow(parseText(text)), path);

test("patterns match the files that Git's do", () => {
  const paths = [
    ".env",
    "a.log",
    "b-1",
    "a b",
    "#x",
    "!x",
    "]",
    "src/.env",
    "src/a.log",
    "src/deep/a.log",
    "x/src/y",
    "x/z",
  ];
  const { repo, runShell } = useRepository();
  writeFiles(repo, Object.fromEntries(paths.map((path) => [path, ""])));
  const texts = [
    ...[
      ".env",
      "/.env",
      "*.log",
      "*.log\n!src/*.log",
      "src",
      "src/",
      "/src/",
      "src/*",
      "src/**",
      "**/src/y",
      "src/**/a.log",
    ],
    ...[
      "?.log",
      "[a-b]*",
      "[!a]*",
      "[]]",
      "b-[[:digit:]]",
      "a\\ b",
      "\\#x",
      "\\!x",
      "#x",
      "*",
      "*\n!*/",
      "src\n!src/.env",
      "*o*g  ",
      "z/",
    ],
  ];
  for (const text of texts) {
    writeFiles(repo, { ".git/patterns": text });
    const expected = runShell("git ls-files -oi --exclude-from=.git/patterns").split("\n").filter(Boolean);
    expect(paths.filter((path) => matchPath(text, path) === "Include").toSorted(), text).toEqual(expected);
  }
});

test("an ignored directory is searched only if a pattern names it", () => {
  const texts = ["build/keep", "**/build/*.md", "*/keep", "keep", "**/keep", "other/keep", "!build/keep"];
  expect(texts.filter((text) => matchPath(text, "build/") === "Descend")).toEqual(texts.slice(0, 3));
});

test.each(["[a-", "[z-a]", "[[:color:]]", "dir\\", "../secrets", "!", "/", "a\0b"])("%j is malformed", (line) => {
  expect(Result.getOrThrow(Result.flip(parseText(`# comment\n${line}`)))).toMatchObject({ _tag: "BadFile", line: 2 });
});

test("many wildcards do not take exponential time", () => {
  expect(matchPath(`${"*a".repeat(40)}b`, "a".repeat(250))).toBe("Skip");
  expect(matchPath(`${"**/a/".repeat(40)}b`, `${"a/".repeat(200)}c`)).toBe("Skip");
});

test("refuses a pattern that is not UTF-8, because it would match no file", () => {
  const text = Buffer.from("# café\ncafé.json", "latin1").toString();
  expect(Result.getOrThrow(Result.flip(parseIncludePatterns(text, { file: "f" }))).message).toMatch(
    /^f:2: .*not UTF-8/,
  );
});

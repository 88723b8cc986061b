import { chmodSync, rmSync } from "node:fs";
import { join } from "node:path";
import * as Arbitrary from "effect/Arbitrary";
import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import { describe, expect, test } from "vitest";
import {
  RESTRICTED_MESSAGE,
  makeGuardedCall,
  type Input,
  getSortedLines,
  makeFiles,
  runTool,
  setUp,
  getText,
} from "../support/guard.ts";

describe.each([true, false])("listings (Pi's own tools: %s)", (isBuiltIn) => {
  test("grep shows no ignored file, whatever the glob", async () => {
    const { callTool } = await setUp({ ".ignore": "!.env\n" }, { isBuiltIn });
    for (const glob of [undefined, "", "*", "**/*", "*.*", ".env", "{build,build/**}", "!*.md", ".git/**"]) {
      expect(await callTool("grep", { pattern: "SECRET|repositoryformat", glob, context: 1 })).toBe("No matches found");
    }
    expect(await callTool("grep", { pattern: "needle", glob: "*.log" })).toBe("keep.log:1: needle kept");
    expect(await callTool("grep", { pattern: "needle", path: "src/a.js" })).toBe("a.js:1: needle open");
    expect(await callTool("grep", { pattern: "(" })).toContain("regex parse error");
  });

  test("find and ls show no ignored name", async () => {
    const { callTool } = await setUp({ ".ignore": "!.env\n", "logs/x.log": "" }, { isBuiltIn });
    const top = [".gitignore", ".ignore", "README.md", "keep.log", "logs/", "src/"];
    expect(getSortedLines(await callTool("ls", {}))).toEqual(top);
    expect(getSortedLines(await callTool("find", { pattern: "*" }))).toEqual([...top, "src/a.js"]);
    expect(await callTool("ls", { path: "logs" })).toBe("(empty directory)");
    expect(await callTool("find", { pattern: ".env" })).toBe("No files found matching pattern");
  });

  test("an ignored file is not mistaken for a readable one by its name", async () => {
    const names = ["keep.log:1: x.log", "keep.log-1- x.log", "x\nkeep.log", "README.md\n\nkeep.log"];
    const { callTool } = await setUp(Object.fromEntries(names.map((name) => [name, "SECRET\n"])), { isBuiltIn });
    expect(await callTool("grep", { pattern: "SECRET", glob: "*.log" })).not.toMatch(/SECRET|x/);
    expect(await callTool("ls", {})).not.toMatch(/x/);
  });

  test("nor is one in a directory that Pi omits from its name", async () => {
    const { callTool } = await setUp({ ".gitignore": "..data\n", "..data/README.md": "hidden\n" }, { isBuiltIn });
    expect(await callTool("grep", { pattern: "hidden", glob: "{..data,*.md}" })).not.toContain("hidden");
  });

  test("a catch-all glob does not spend the limit on ignored files", async () => {
    const { callTool } = await setUp(
      makeFiles(200, (index) => `build/${index}.js`),
      { isBuiltIn },
    );
    expect(getSortedLines(await callTool("grep", { pattern: "needle", glob: "**/*", limit: 2 }))).toHaveLength(2);
  });
});

describe("errors", () => {
  test.skipIf(process.getuid?.() === 0)("an ignored file that cannot be read is not named", async () => {
    const { fixture, callTool } = await setUp();
    chmodSync(join(fixture.cwd, "debug.log"), 0);
    const input = { pattern: "needle", glob: "*.log" };
    expect(await callTool("grep", input)).toBe("keep.log:1: needle kept");
    expect(await makeGuardedCall(fixture.cwd, { isBuiltIn: false })("grep", input)).toContain("withheld");
  });

  test("a bad pattern is reported, also if it looks like an ignored file", async () => {
    const { callTool } = await setUp();
    expect(await callTool("grep", { pattern: "( .env " })).toContain("regex parse error");
  });
});

describe("limits", () => {
  const ignoredFiles = {
    ...makeFiles(300, (index) => `a${index}.log`),
    "big.log": `needle SECRET ${"x".repeat(400)}\n`.repeat(300),
  };

  test("ignored entries use up none of a limit", async () => {
    const { callTool } = await setUp(ignoredFiles);
    for (const limit of [1, 1000]) {
      expect(await callTool("grep", { pattern: "needle", glob: "*.log", limit })).toBe("keep.log:1: needle kept");
    }
    expect(await callTool("ls", { limit: 4 })).toBe(".gitignore\nkeep.log\nREADME.md\nsrc/");
    expect(getSortedLines(await callTool("find", { pattern: "*", limit: 5 }))).toHaveLength(5);
    expect(await callTool("find", { pattern: "**/*s", limit: 1 })).toBe("src/a.js");
  });

  test("a limit that readable entries reach is still reported", async () => {
    const { callTool } = await setUp(ignoredFiles);
    expect(await callTool("grep", { pattern: "needle", glob: "*.*", limit: 1 })).toMatch(
      /(kept|open)\n\n\[1 matches limit/,
    );
    expect(await callTool("ls", { limit: 2 })).toMatch(/^.gitignore\nkeep.log\n\n\[2 entries limit/);
    expect(await callTool("find", { pattern: "*", limit: 2 })).toContain("[2 results limit");
  });

  test("a tool that an extension modifies is not bypassed, and its result is marked incomplete", async () => {
    const { callTool } = await setUp(ignoredFiles, { isBuiltIn: false });
    expect(await callTool("ls", { limit: 4 })).toMatch(/^.gitignore\n\n\[Incomplete: /);
    expect(await callTool("grep", { pattern: "needle", glob: "a*.log" })).toMatch(
      /^No matches found\n\n\[Incomplete: /,
    );
  });
});

describe("tools that are not Pi's", () => {
  test("matches may be grouped by file, or named by absolute path or from the working directory", async () => {
    const { fixture, callTool } = await setUp({ "src/x.log": "SECRET" }, { isBuiltIn: false });
    const grep = (reply: string) => callTool("grep", { pattern: "e", path: "src" }, reply);
    expect(await grep("x.log\n  1: SECRET\n\na.js\n  1: open")).toBe("a.js\n  1: open");
    expect(await grep("src/x.log:1:SECRET\nsrc/a.js:1:open")).toBe("src/a.js:1:open");
    expect(await grep(`${fixture.cwd}/.env:1: SECRET`)).toBe("No matches found");
    expect(await grep("In x.log: SECRET")).toMatch(/^No matches found\n\n\[Lines that could not be tied/);
  });

  test("each of `paths` is checked", async () => {
    const { callTool } = await setUp();
    expect(await callTool("ast_grep_search", { paths: ["src", "build"] }, "SECRET")).toContain(
      `build ${RESTRICTED_MESSAGE}`,
    );
    expect(await callTool("ast_grep_search", { paths: ["src", "**/*.js"] }, "src/a.js:1:1: open")).toContain("open");
  });

  test("a report of pi-lens that names an ignored file is withheld", async () => {
    const { fixture, callTool } = await setUp({ "my old file.log": "" });
    const reports = [
      "  1. build/out.js (score 2.00)",
      `${fixture.cwd}/debug.log:1:1: SECRET`,
      JSON.stringify({ usedBy: [{ file: "my old file.log" }] }),
      "Used by (debug.log).",
    ];
    for (const report of reports) expect(await callTool("symbol_search", {}, report)).toContain("withheld");
    expect(await callTool("symbol_search", {}, "src/a.js: run the build.")).toBe("src/a.js: run the build.");
    expect(await callTool("read_symbol", { path: "src/a.js" }, 'load(".env")')).toBe('load(".env")');
  });
});

test("a guarded search gives what it would if the ignored files did not exist", async () => {
  const { fixture, callTool } = await setUp();
  const part = Arbitrary.schema(
    Schema.Literals(["a", "b c", "d:1: e", "f-2- g", "h\ni", "{j,k}", "[l]*", "中", "!m", "#n", "o.log"]),
  );
  const path = Arbitrary.all([
    Arbitrary.array(part, { maxLength: 2 }),
    part,
    Arbitrary.schema(Schema.Literals([".js", ".log"])),
  ]);
  const paths = Arbitrary.array(path, { minLength: 4, maxLength: 12 });
  const findIgnoredPrefix = (name: string) => /^.*?\.log(?=\/|$)/s.exec(name)?.[0];
  const samples = await Effect.runPromise(Arbitrary.sampleEffect(paths, { seed: 7, count: 25, size: 12 }));
  for (const [round, parts] of samples.entries()) {
    const directory = `round${round}`;
    const names = parts.map(([directories, name, end]) => join(directory, ...directories, `_${name}${end}`));
    fixture.write(Object.fromEntries([...names, `${directory}/z.js`].map((name) => [name, "one\nneedle\nthree\n"])));
    // More than the visible matches. At exactly that many, the limit notice depends on the order of ripgrep's threads.
    const limit = names.filter((name) => !findIgnoredPrefix(name)).length + 2;
    const searches: Array<[string, Input]> = [
      ["grep", { path: directory, pattern: "needle", glob: "*.*", context: 1, limit }],
      ["ls", { path: directory }],
    ];
    const actual = [];
    for (const [tool, input] of searches) actual.push(getSortedLines(await callTool(tool, input)));
    for (const name of names) {
      const ignored = findIgnoredPrefix(name);
      if (ignored) rmSync(join(fixture.cwd, ignored), { recursive: true, force: true });
    }
    const expected = [];
    for (const [tool, input] of searches)
      expected.push(getSortedLines(getText(await runTool(tool, fixture.cwd, input))));
    expect(actual).toEqual(expected);
  }
});

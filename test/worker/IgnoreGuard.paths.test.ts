import { cpSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, test, vi } from "vitest";
import { killProcess, readProcFile } from "../support/fixture.ts";
import { waitUntil } from "../support/wait.ts";
import { RESTRICTED_MESSAGE, makeGuardedCall, getSortedLines, makeFiles, setUp, TOOLS } from "../support/guard.ts";

describe("paths", () => {
  test("an ignored file is restricted under every spelling", async () => {
    const { fixture, callTool, createSymlink } = await setUp({
      "it’s.log": "SECRET",
      ".gitignore": ".env\nit’s.log\nbuild/\n",
    });
    createSymlink("alias", ".env");
    createSymlink("door", "build");
    createSymlink("src/up", "..");
    symlinkSync(fixture.cwd, join(fixture.root, "outside"));
    const file = join(fixture.cwd, ".env");
    const spellings = [".env", "./src/../.env", file, pathToFileURL(file).href, "~/../project/.env", "@.env"];
    const indirect = ["alias", "door/out.js", "src/up/.env", "../outside/.env", "it's.log", "build/missing.js"];
    for (const path of [...spellings, ...indirect]) {
      for (const tool of Object.keys(TOOLS))
        expect(await callTool(tool, { path, pattern: "*" }), path).toContain(RESTRICTED_MESSAGE);
    }
  });

  test("an ignored symlink is restricted, wherever it leads and however it is reached", async () => {
    const { fixture, callTool, createSymlink } = await setUp({ "../vault/key": "SECRET" });
    createSymlink("key.log", join(fixture.root, "vault/key"));
    createSymlink("vault.log", "../vault");
    createSymlink("hop", "key.log");
    for (const path of ["key.log", "vault.log/key", "hop"])
      expect(await callTool("read", { path })).toContain(RESTRICTED_MESSAGE);
  });

  test("Git's own data is restricted", async () => {
    const { callTool } = await setUp();
    for (const path of [".git", ".git/config", ".GIT/config"])
      expect(await callTool("read", { path })).toContain(RESTRICTED_MESSAGE);
    expect(await callTool("read", { path: ".gitignore" })).toContain("build/");
  });

  test("everything else is readable, outside the repository too", async () => {
    const { callTool, createSymlink } = await setUp({ "../notes.log": "outside" });
    createSymlink("same", "src/a.js");
    createSymlink("loop", "loop/loop");
    expect(await callTool("read", { path: "keep.log" })).toContain("kept");
    expect(await callTool("read", { path: "same" })).toContain("open");
    expect(await callTool("read", { path: "../notes.log" })).toBe("outside");
    expect(await callTool("read", { path: "missing.txt" })).toContain("ENOENT");
    expect(await callTool("read", { path: "loop" })).toContain("ELOOP");
  });

  test("outside Git there is no guard", async () => {
    const { callTool } = await setUp({}, { git: false });
    expect(await callTool("read", { path: ".env" })).toContain("SECRET");
    expect(await callTool("ls", {})).toContain(".env");
  });

  test("every source of rules counts, for tracked files too, and edits apply at once", async () => {
    const { fixture, callTool } = await setUp({ "src/b": "b", "src/c": "c", "src/d": "d" });
    const sources = { b: "src/.gitignore", c: ".git/info/exclude", d: join(fixture.home, ".config/git/ignore") };
    for (const [name, source] of Object.entries(sources)) {
      const read = () => callTool("read", { path: `src/${name}` });
      expect(await read()).toBe(name);
      fixture.write({ [source]: `\uFEFF${name}\r\n` });
      expect(await read()).toContain(RESTRICTED_MESSAGE);
      fixture.write({ [source]: "" });
      expect(await read()).toBe(name);
    }
  });

  test("from a subdirectory, the whole repository is guarded", async () => {
    const { fixture } = await setUp({ "src/x.log": "needle SECRET" });
    const callTool = makeGuardedCall(join(fixture.cwd, "src"));
    expect(await callTool("read", { path: "../.env" })).toContain(RESTRICTED_MESSAGE);
    expect(await callTool("ls", {})).toBe("a.js");
    expect(getSortedLines(await callTool("grep", { pattern: "needle", path: "..", glob: "*.*" }))).toEqual([
      "keep.log:1: needle kept",
      "src/a.js:1: needle open",
    ]);
    expect(await makeGuardedCall(join(fixture.cwd, "build"))("ls", {})).toContain(RESTRICTED_MESSAGE);
  });

  test("a search from above the repository leaves its ignored files out", async () => {
    const { callTool } = await setUp();
    expect(await callTool("grep", { pattern: "SECRET", path: "..", glob: "*.*" })).toBe("No matches found");
  });

  test("a nested repository adds its own rules, and a broken one restricts only itself", async () => {
    const { fixture, callTool } = await setUp();
    fixture.git("init", "--quiet", "inner");
    fixture.write({
      "inner/.git/info/exclude": "private\n",
      "inner/private": "needle SECRET",
      "inner/x.log": "needle SECRET",
      "inner/public": "needle inner",
      "stale/.git": "gitdir: /nowhere\n",
      "stale/file": "needle SECRET",
    });
    for (const path of ["inner/private", "inner/x.log", "inner/.git/HEAD", "stale/file"]) {
      expect(await callTool("read", { path })).toContain(RESTRICTED_MESSAGE);
    }
    expect(await callTool("grep", { pattern: "needle (SECRET|inner)" })).toBe("inner/public:1: needle inner");
  });

  test("a worktree and a submodule guard the checkout that they belong to", async () => {
    const { fixture } = await setUp();
    fixture.git("worktree", "add", "--quiet", "build/tree");
    fixture.git("-c", "protocol.file.allow=always", "submodule", "add", "--quiet", fixture.cwd, "module");
    for (const directory of ["build/tree", "module"]) {
      const callTool = makeGuardedCall(join(fixture.cwd, directory));
      expect(await callTool("read", { path: "src/a.js" })).toContain("open");
      for (const path of [".git", join(fixture.cwd, ".env"), join(fixture.cwd, ".git/config")]) {
        expect(await callTool("read", { path })).toContain(RESTRICTED_MESSAGE);
      }
    }
    expect(await makeGuardedCall(fixture.cwd)("read", { path: "module/src/a.js" })).toContain("open");
  });

  test("names are never pathspecs, and Git's variables do not redirect the check", async () => {
    const names = [":(top)a", ":!b", "*", "-c", "d\ne"];
    const { fixture, callTool } = await setUp(
      Object.fromEntries(names.flatMap((n) => [n, `${n}.log`]).map((n) => [n, n])),
    );
    vi.stubEnv("GIT_DIR", fixture.home);
    vi.stubEnv("GIT_LITERAL_PATHSPECS", "1");
    for (const name of names) {
      expect(await callTool("read", { path: name })).toBe(name);
      expect(await callTool("read", { path: `${name}.log` })).toContain(RESTRICTED_MESSAGE);
    }
  });

  test("when Git fails, nothing is shown", async () => {
    const { fixture, callTool } = await setUp();
    fixture.write({ ".git/config": "[broken" });
    for (const tool of ["read", "ls", "grep", "find"]) {
      const text = await callTool(tool, tool === "read" ? { path: "src/a.js" } : { pattern: "a*" });
      expect(text).toMatch(/^Could not tell which files Git ignores.*bad config/);
    }
  });
});

describe("the long-lived Git process", () => {
  test("100 reads in different directories start two Git processes", async () => {
    const files = makeFiles(100, (index) => `src/${index}/file.js`);
    const { fixture, callTool } = await setUp(files);
    const traceFile = join(fixture.root, "trace");
    vi.stubEnv("GIT_TRACE", traceFile);
    for (const path of Object.keys(files)) expect(await callTool("read", { path })).toContain("needle");
    expect(await callTool("read", { path: ".env" })).toContain(RESTRICTED_MESSAGE);
    expect(readFileSync(traceFile, "utf8").match(/built-in: git/g)).toHaveLength(2);
  });

  test("a change to any configuration that selects rules applies to the next call", async () => {
    const { fixture, callTool } = await setUp({ "a.txt": "readable" });
    const expectRead = async (expected: string) =>
      expect(await callTool("read", { path: "a.txt" })).toContain(expected);
    const writeHomeFile = (name: string, content: string) => fixture.write({ [join(fixture.home, name)]: content });
    writeHomeFile("excludes", "a.txt\n");
    fixture.git("config", "--global", "includeIf.onbranch:main.path", "included");
    await expectRead("readable");
    writeHomeFile("included", "[core]\nexcludesFile = ~/excludes\n");
    await expectRead(RESTRICTED_MESSAGE);
    fixture.git("switch", "--quiet", "--create", "other");
    await expectRead("readable");
    fixture.git("config", "core.excludesFile", "~/excludes");
    await expectRead(RESTRICTED_MESSAGE);
    writeHomeFile("excludes", "A.txt\n");
    await expectRead("readable");
    fixture.git("config", "core.ignoreCase", "true");
    await expectRead(RESTRICTED_MESSAGE);
  });

  test("a checkout that was deleted and restored is still guarded", async () => {
    const { fixture, callTool } = await setUp({ "src/.gitignore": "private\n", "src/private": "SECRET" });
    expect(await callTool("read", { path: "keep.log" })).toContain("kept");
    const backup = join(fixture.root, "backup");
    cpSync(fixture.cwd, backup, { recursive: true });
    rmSync(fixture.cwd, { recursive: true });
    cpSync(backup, fixture.cwd, { recursive: true });
    expect(await callTool("read", { path: "src/private" })).toContain(RESTRICTED_MESSAGE);
  });

  test("concurrent calls, a NUL in a path and an escaped `!` each get their own answer", async () => {
    const { callTool } = await setUp({ ".gitignore": ".env\n\\!private\n", "!private": "SECRET" });
    const paths = ["src/a.js\0src/a.js", ".env", "src/a.js", "!private"];
    expect(await Promise.all(paths.map((path) => callTool("read", { path })))).toEqual(
      ["Could not tell", RESTRICTED_MESSAGE, "needle open", RESTRICTED_MESSAGE].map((text): unknown =>
        expect.stringContaining(text),
      ),
    );
  });

  test.runIf(process.platform === "linux")("is replaced after it has been killed", async () => {
    const { fixture, callTool } = await setUp();
    vi.stubEnv("GUARD_TEST_ROOT", fixture.root);
    await callTool("read", { path: "src/a.js" });
    const childPids = readProcFile(process.pid, `task/${process.pid}/children`).split(" ").map(Number);
    const pid = childPids.find((child) => readProcFile(child, "environ").includes(fixture.root))!;
    killProcess(pid);
    await waitUntil(() => readProcFile(pid, "stat") === "");
    expect(await callTool("read", { path: "src/a.js" })).toContain("needle open");
  });
});

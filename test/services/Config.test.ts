import { execFile } from "node:child_process";
import { chmodSync, lstatSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { promisify } from "node:util";
import * as Effect from "effect/Effect";
import { describe, expect, it } from "vitest";
import { Config } from "../../services/Config.ts";
import { DEFAULT_SETTINGS } from "../../src/domain/config/Settings.ts";
import { makeHome } from "../support/directories.ts";
import type { Files } from "../support/fixture.ts";

const USER = ".pi/agent/ming-core.json";
const LEGACY = ".pi/agent/repo-search-subagent.json";
const PROJECT = "project/.pi/ming-core.json";
const PROJECT_LEGACY = "project/.pi/repo-search-subagent.json";

const setUp = (files?: Files) => {
  const home = makeHome(files);
  const runtime = home.makeRuntime();
  const config = runtime.runSync(Effect.service(Config));
  return {
    ...home,
    config,
    loadSettings: (trusted = true) => runtime.runPromise(config.loadSettings(trusted)),
    getLoadError: async () => (await runtime.runPromise(Effect.flip(config.loadSettings(true)))).message,
    readFile: (name: string) => readFileSync(home.getPath(name), "utf8"),
    listUserFiles: () => readdirSync(home.getPath(".pi/agent")).sort(),
  };
};

describe("configuration", () => {
  it("is the defaults when there is no file", async () => {
    expect(await setUp().loadSettings()).toEqual(DEFAULT_SETTINGS);
  });

  it("overrides the user's file with a trusted project's, key by key", async () => {
    const { loadSettings, getPath } = setUp({
      [USER]: {
        subagents: {
          slots: 2,
          keepOpen: false,
          limits: { maxTurns: 5 },
          roleModels: { Fact_Finder: "a/b", plan: "a/c" },
        },
        repoSearch: { model: "a/user", presentation: "inline" },
      },
      [PROJECT]: {
        subagents: { slots: 3, limits: { maxCostUsd: 1 }, roleModels: { plan: "a/d" } },
        repoSearch: { model: "a/project" },
      },
    });
    expect(await loadSettings()).toMatchObject({
      slots: 3,
      keepOpen: false,
      limits: { maxTurns: 5, maxCostUsd: 1 },
      repoSearch: { model: "a/project", presentation: "inline" },
    });
    expect(Object.fromEntries((await loadSettings()).roleModels)).toEqual({
      "fact-finder": { model: "a/b", file: getPath(USER) },
      plan: { model: "a/d", file: getPath(PROJECT) },
    });
    expect((await loadSettings(false)).slots).toBe(2);
  });

  it("lists an untrusted project's file without reading it", async () => {
    const { loadSettings, config, getPath } = setUp({ [PROJECT]: "not JSON" });
    expect(await loadSettings(false)).toEqual(DEFAULT_SETTINGS);
    expect(Effect.runSync(config.listProjectFiles)).toEqual([getPath(PROJECT)]);
  });

  it("takes the user-only keys from the user alone, and says so", async () => {
    const subagents = {
      exceedParent: true,
      excludeExtensions: ["*"],
      retainCompletedMinutes: 0,
      windowsTerminal: { shell: "x" },
    };
    expect(await setUp({ [USER]: { subagents } }).loadSettings()).toMatchObject({ ...subagents, notes: [] });
    const { notes, ...settings } = await setUp({ [PROJECT]: { subagents } }).loadSettings();
    expect({ ...settings, notes: [] }).toEqual(DEFAULT_SETTINGS);
    expect(notes).toHaveLength(4);
    expect(notes.join()).toContain("subagents.exceedParent is ignored");
  });

  it("is the same object until a file changes, even with the same size and timestamp", async () => {
    const { loadSettings, writeFile, getPath } = setUp({ [USER]: { subagents: { slots: 1 } } });
    const first = await loadSettings();
    await loadSettings(false);
    expect(await loadSettings()).toBe(first);
    for (const slots of [2, 3, 4, 5]) {
      writeFile(USER, { subagents: { slots } });
      expect((await loadSettings()).slots).toBe(slots);
    }
    rmSync(getPath(USER));
    expect(await loadSettings()).toEqual(DEFAULT_SETTINGS);
  });

  it("reads a file with a BOM and CRLF", async () => {
    expect((await setUp({ [USER]: '\uFEFF{\r\n"subagents": {"slots": 2}\r\n}\r\n' }).loadSettings()).slots).toBe(2);
  });

  it.each([
    ["over 1 MB", { pad: "x".repeat(1024 * 1024) }],
    ["not UTF-8", Buffer.from("\uFEFF{}", "utf16le")],
    ["not valid JSON", "{"],
  ])("refuses a file that is %s, until it is fixed", async (problem, content) => {
    const { getLoadError, loadSettings, writeFile, getPath } = setUp({ [USER]: content });
    expect(await getLoadError()).toContain(getPath(USER));
    expect(await getLoadError()).toContain(problem);
    writeFile(USER, {});
    expect(await loadSettings()).toEqual(DEFAULT_SETTINGS);
  });
});

describe("the legacy repo-search-subagent.json", () => {
  const legacy = { model: "a/old" };
  const ARCHIVED = ["ming-core.json", "repo-search-subagent.json.migrated.bak"];

  it("is imported and archived", async () => {
    const { loadSettings, readFile, listUserFiles } = setUp({ [LEGACY]: legacy });
    expect([(await loadSettings()).repoSearch, (await loadSettings()).repoSearch]).toEqual([legacy, legacy]);
    expect(JSON.parse(readFile(USER))).toEqual({ repoSearch: legacy });
    expect(listUserFiles()).toEqual(ARCHIVED);
  });

  it("leaves other keys as written, and keeps the file's mode and link", async () => {
    const otherKeys = '{\n\t"id": 12345678901234567890, "theme": {}';
    const { loadSettings, readFile, getPath } = setUp({ [LEGACY]: legacy, "dotfiles/ming.json": `${otherKeys}\n}\n` });
    chmodSync(getPath("dotfiles/ming.json"), 0o666);
    symlinkSync(getPath("dotfiles/ming.json"), getPath(USER));
    await loadSettings();
    expect(readFile(USER).startsWith(otherKeys)).toBe(true);
    expect(JSON.parse(readFile(USER)).repoSearch).toEqual(legacy);
    expect(lstatSync(getPath(USER)).isSymbolicLink()).toBe(true);
    expect(statSync(getPath(USER)).mode & 0o777).toBe(0o666);
  });

  it.each([
    '{\n  // My theme.\n  "theme": "a//b}", // trailing }\n}\n// The end }\n',
    '{\r\n  "theme": "a//b}" /* no comma, */\r\n} /* } */',
    '// {"repoSearch": 1}\n{ "theme": "a//b}" // last\n}',
    "{ /* empty */ }",
  ])("is imported into %j without changing its comments", async (text) => {
    const { loadSettings, readFile, listUserFiles } = setUp({ [LEGACY]: legacy, [USER]: text });
    await loadSettings();
    expect(listUserFiles()).toEqual(ARCHIVED);
    expect((await loadSettings()).repoSearch).toEqual(legacy);
    for (const [token] of text.matchAll(/"a\/\/b\}"|\/\/.*|\/\*.*\*\//g)) expect(readFile(USER)).toContain(token);
  });

  it("replaces neither a repoSearch that is there nor an earlier archive", async () => {
    const { loadSettings, readFile, listUserFiles } = setUp({
      [LEGACY]: legacy,
      [`${LEGACY}.migrated.bak`]: "earlier",
      [USER]: { repoSearch: { model: "a/new" } },
    });
    expect((await loadSettings()).repoSearch.model).toBe("a/new");
    expect(readFile(`${LEGACY}.migrated.bak`)).toBe("earlier");
    expect(listUserFiles().filter((name) => name.endsWith(".bak"))).toHaveLength(2);
  });

  it.each([LEGACY, USER])("is not migrated while %s is invalid", async (invalidFile) => {
    const { getLoadError, listUserFiles, getPath } = setUp({ [LEGACY]: legacy, [USER]: {}, [invalidFile]: "{" });
    expect(await getLoadError()).toContain(getPath(invalidFile));
    expect(listUserFiles()).toEqual(["ming-core.json", "repo-search-subagent.json"]);
  });

  it("still applies when the new file cannot be written", async () => {
    const { loadSettings, getPath, listUserFiles } = setUp({ [LEGACY]: legacy });
    symlinkSync(getPath("unmounted/ming.json"), getPath(USER));
    expect([(await loadSettings()).repoSearch, (await loadSettings()).repoSearch]).toEqual([legacy, legacy]);
    expect(listUserFiles()).toContain("repo-search-subagent.json");
  });

  it("is imported once by several processes at a time", async () => {
    const { runtimePaths, readFile, listUserFiles } = setUp({ [LEGACY]: legacy, [USER]: { theme: "dark" } });
    // Each process waits for the others, so that the imports overlap.
    const script = `
      import fs from "node:fs";
      import * as Effect from "effect/Effect";
      import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem";
      import * as Logger from "effect/Logger";
      import { layer } from "./layers/Config.ts";
      import { Config } from "./services/Config.ts";
      import { RuntimePaths } from "./services/RuntimePaths.ts";
      const runtimePaths = JSON.parse(process.argv[1]);
      fs.writeFileSync(runtimePaths.cwd + "/" + process.pid, "");
      while (fs.readdirSync(runtimePaths.cwd).length < 3) await new Promise((resolve) => setTimeout(resolve, 1));
      const settings = await Config.use((config) => config.loadSettings(false)).pipe(
        Effect.provide(layer),
        Effect.provide([NodeFileSystem.layer, Logger.layer([])]),
        Effect.provideService(RuntimePaths, runtimePaths),
        Effect.runPromise,
      );
      console.log(settings.repoSearch.model);`;
    const args = ["--input-type=module", "-e", script, JSON.stringify(runtimePaths)];
    const runProcess = () =>
      promisify(execFile)(process.execPath, args, { cwd: runtimePaths.packageDir, timeout: 50_000 });
    expect((await Promise.all([runProcess(), runProcess(), runProcess()])).map(({ stdout }) => stdout.trim())).toEqual([
      "a/old",
      "a/old",
      "a/old",
    ]);
    expect(JSON.parse(readFile(USER))).toEqual({ theme: "dark", repoSearch: legacy });
    expect(listUserFiles()).toEqual(ARCHIVED);
  }, 60_000);

  it("is only a fallback in a project, where nothing is written", async () => {
    const { loadSettings, writeFile, getPath } = setUp({ [PROJECT_LEGACY]: legacy });
    expect((await loadSettings()).repoSearch).toEqual(legacy);
    expect((await loadSettings(false)).repoSearch).toEqual({});
    expect(readdirSync(getPath("project/.pi"))).toEqual(["repo-search-subagent.json"]);
    writeFile(PROJECT, { repoSearch: { model: "a/new" } });
    expect((await loadSettings()).repoSearch.model).toBe("a/new");
  });
});

// How `ming` starts and stops its workers.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { type Fixture, PI_CLI, runMing, useFixture, waitUntil } from "../support/harness.ts";

/** Makes each worker record its entry script at start-up. Returns a function that lists those scripts. */
function recordWorkerStarts(fixture: Fixture) {
  const logPath = join(fixture.root, "started");
  const preloadPath = join(fixture.root, "preload.cjs");
  const appendEntry = `require("fs").appendFileSync(${JSON.stringify(logPath)}, require("path").basename(process.argv[1]) + "\\n")`;
  fixture.write({
    [logPath]: "",
    [preloadPath]: `if (process.env.MING_WORKER && require("worker_threads").isMainThread) ${appendEntry}`,
  });
  fixture.env.NODE_OPTIONS = `--require ${JSON.stringify(preloadPath)}`;
  return () => fixture.read(logPath).split("\n").filter(Boolean);
}

const listFiles = (directory: string) => readdirSync(directory, { recursive: true, encoding: "utf8" }).sort();

test.each([
  ["22.19.0", 2],
  ["25.9.0", 2],
  ["26.0.0", 0],
])("on Node %s the exit code is %i", async (version, code) => {
  const preload = `Object.defineProperty(process.versions, "node", { value: "${version}" })`;
  const fixture = await useFixture({ project: { "version.cjs": preload } });
  const exit = await runMing(fixture, ["--version"], { env: { NODE_OPTIONS: "--require ./version.cjs" } });
  expect(exit.code).toBe(code);
  expect(exit.stderr.includes(`This is Node ${version}. Install Node 26`)).toBe(code === 2);
});

describe("workers", () => {
  test("help and an empty prompt start none, and write no file", async () => {
    const fixture = await useFixture();
    const listStartedWorkers = recordWorkerStarts(fixture);
    const initialFiles = listFiles(fixture.home);
    expect((await runMing(fixture, ["run", "--help"])).code).toBe(0);
    expect((await runMing(fixture, ["run"], { input: " " })).code).toBe(2);
    expect(listStartedWorkers()).toEqual([]);
    expect(listFiles(fixture.home)).toEqual(initialFiles);
  });

  test.each([
    ["no extension", {}, 1],
    ["a user extension", { agent: { "extensions/x.js": "export default () => {}" } }, 2],
    ["a project extension", { project: { ".pi/extensions/x.js": "export default () => {}" } }, 2],
  ])("with %s, only the required ones start, and all exit", async (_, options, expectedCount) => {
    const fixture = await useFixture(options);
    const listStartedWorkers = recordWorkerStarts(fixture);
    expect(await runMing(fixture, ["run", "--approve", "look"])).toMatchObject({ code: 0, stdout: "ok\n" });
    expect(fixture.processes()).toEqual([]);
    expect(listStartedWorkers()).toHaveLength(expectedCount);
  });

  test("a wrapper script in MING_PI is the entry script", async () => {
    const fixture = await useFixture({ home: { "bin/pi.mjs": `await import(${JSON.stringify(PI_CLI)});` } });
    const listStartedWorkers = recordWorkerStarts(fixture);
    const exit = await runMing(fixture, ["run", "look"], { env: { MING_PI: join(fixture.home, "bin/pi.mjs") } });
    expect(exit).toMatchObject({ code: 0, stdout: "ok\n" });
    expect(listStartedWorkers()).toEqual(["pi.mjs"]);
  });

  test("a background command is terminated before `ming` exits", async () => {
    const fixture = await useFixture();
    fixture.model.on("serve", { calls: [["bash", { command: "sleep 600 >/dev/null 2>&1 & echo $!" }]] }, "Serving.");
    expect((await runMing(fixture, ["run", "--role", "implement", "serve"])).stdout).toBe("Serving.\n");
    expect(fixture.model.requests.at(-1)!.results[0]).toMatch(/^\d+/);
    expect(fixture.running("sleep")).toEqual([]);
  });

  test("an MCP server is terminated before `ming` exits", async () => {
    const script = "require('fs').writeFileSync('serving', ''); setInterval(() => {}, 1000)";
    const servers = { mcpServers: { slow: { command: process.execPath, args: ["-e", script] } } };
    const fixture = await useFixture({ agent: { "mcp.json": servers } });
    fixture.model.on("look", () => waitUntil(() => fixture.exists("serving")).then(() => "Seen."));
    expect((await runMing(fixture, ["run", "look"])).stdout).toBe("Seen.\n");
    expect(fixture.processes()).toEqual([]);
  });

  test("every instance of an extension shuts down before `ming` exits", async () => {
    const slowExtension = `import { appendFileSync } from "node:fs";
      export default (pi) => {
        pi.on("session_start", () => appendFileSync("log", "start\\n"));
        pi.on("session_shutdown", () => new Promise((done) => setTimeout(done, 300)).then(() => appendFileSync("log", "end\\n")));
      };`;
    const fixture = await useFixture({ agent: { "extensions/slow.js": slowExtension } });
    expect((await runMing(fixture, ["run", "--role", "implement", "look"])).code).toBe(0);
    expect(fixture.read("log")).toBe("start\nstart\nend\nend\n");
    expect(fixture.processes()).toEqual([]);
  });
});

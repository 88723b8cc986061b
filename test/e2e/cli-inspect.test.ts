import { chmodSync, cpSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { makeLatch, runMing, waitUntil, useFixture, type Fixture } from "../support/harness.ts";

const runMingJson = async (fixture: Fixture, ...args: string[]) =>
  JSON.parse((await runMing(fixture, [...args, "--json"])).stdout);
const getIds = (runs: Array<{ subagentId: string }>) => runs.map(({ subagentId }) => subagentId);

describe("stored runs", () => {
  test("are listed, filtered, shown by an id prefix, and pruned, with no Pi", async () => {
    const fixture = await useFixture({ project: { "sub/a.txt": "alpha" } });
    fixture.model.on("good", { calls: [["bash", { command: "cat a.txt; touch b.txt" }]] }, "It went\x1b[2J well.");
    fixture.model.on("bad", { status: 400, error: "No." });
    const completedRun = await runMingJson(fixture, "run", "good", "--role", "implement", "--cwd", "sub");
    const failedRun = await runMingJson(fixture, "run", "bad");
    fixture.env.MING_PI = "/no/pi";

    const lines = (await runMing(fixture, ["list"])).stdout.trimEnd().split("\n");
    expect(lines.slice(1)).toEqual([
      expect.stringMatching(`^${failedRun.subagentId} +failed +explore .* bad$`),
      expect.stringMatching(`^${completedRun.subagentId} +completed +implement .*0\\.0040 +good$`),
      "Total: 2 runs, $0.0040",
    ]);
    expect(getIds(await runMingJson(fixture, "list", "--status", "failed"))).toEqual([failedRun.subagentId]);
    expect(getIds(await runMingJson(fixture, "list", "--project", "sub"))).toEqual([completedRun.subagentId]);

    const idPrefix = completedRun.subagentId.slice(0, 7).toUpperCase();
    const output = (await runMing(fixture, ["show", idPrefix])).stdout;
    for (const part of ["It went␛[2J well.", "b.txt (added)", "$0.0040"]) expect(output).toContain(part);
    expect((await runMing(fixture, ["show", idPrefix, "--transcript"])).stdout).toMatch(
      /> good\s+\* bash cat a\.txt.*\s+alpha\s+It went␛/,
    );
    expect(await runMingJson(fixture, "show", idPrefix)).toMatchObject({
      report: "It went\x1b[2J well.",
      released: true,
    });

    expect((await runMingJson(fixture, "prune")).removed).toEqual([]);
    expect((await runMingJson(fixture, "prune", "--older-than", "0", "--dry-run")).removed).toHaveLength(2);
    expect(await runMingJson(fixture, "list")).toHaveLength(2);
    await runMing(fixture, ["prune", "--older-than", "0"]);
    expect(await runMing(fixture, ["list"])).toMatchObject({ code: 0, stdout: "", stderr: "No runs are stored.\n" });
  });

  test("expire when `ming` next delegates, also the one that it resumes from", async () => {
    const fixture = await useFixture();
    const expiredRun = await runMingJson(fixture, "run", "first");
    utimesSync(expiredRun.runDir, 0, 0);
    const resumed = await runMingJson(fixture, "run", "second", "--resume-from", expiredRun.subagentId);
    expect(fixture.model.requests.at(-1)!.prompts).toEqual(["first", "second"]);
    expect(getIds(await runMingJson(fixture, "list"))).toEqual([resumed.subagentId]);
  });

  test("a damaged run hides no other, and an id that matches several is refused", async () => {
    const fixture = await useFixture();
    const { runDir } = await runMingJson(fixture, "run", "hello");
    cpSync(runDir, join(runDir, "../abcdef01"), { recursive: true });
    fixture.write({ [join(runDir, "../abcdef02/run.json")]: "{" });
    const listed = await runMing(fixture, ["list"]);
    expect(listed).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("abcdef01"),
      stderr: expect.stringContaining("abcdef02"),
    });
    expect(await runMing(fixture, ["show", "abcdef"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("abcdef01, abcdef02"),
    });
    expect(await runMing(fixture, ["show", "abcdef11"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("Did you mean abcdef01?"),
    });
  });
});

describe("ming watch", () => {
  async function startWatcher() {
    const fixture = await useFixture();
    const replyLatch = makeLatch();
    fixture.model.on("slow", { calls: [["read", { path: "README.md" }]] }, { after: replyLatch, text: "The end." });
    const owner = runMing(fixture, ["run", "slow"]);
    await fixture.model.waitForRequest("slow", 2);
    const [id] = getIds(await runMingJson(fixture, "list", "--status", "running"));
    const watcher = runMing(fixture, ["watch", id!], { cwd: fixture.home });
    await waitUntil(() => watcher.output.stdout.includes("A scratch project."));
    return { fixture, replyLatch, owner, watcher };
  }

  test("follows a run to its end, which `prune` does not remove", async () => {
    const { fixture, replyLatch, owner, watcher } = await startWatcher();
    expect((await runMingJson(fixture, "prune", "--older-than", "0")).removed).toEqual([]);
    replyLatch.open();
    expect(await watcher).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/\* read README\.md.*The end\..*completed/s),
    });
    expect((await owner).code).toBe(0);
  });

  test("ends when the run's owner dies", async () => {
    const { fixture, owner, watcher } = await startWatcher();
    owner.child.kill("SIGKILL");
    expect(await watcher).toMatchObject({ code: 1, stdout: expect.stringContaining("failed") });
    await waitUntil(() => fixture.processes().length === 0);
  });
});

describe("ming roles", () => {
  const agent = {
    "agents/scout.md":
      "---\ndescription: Scouts\ntools: Read, Glob, NoSuchTool\ncolor: red\nmodel: scripted/thinker\nthinking: low\n---\nScout.",
    "agents/stuck.md": "---\nmodel: gone/away\n---\nStuck.",
    "agents/broken.md": "---\ncapability: everything\n---\nBroken.",
  };
  const home = { ".claude/agents/scout.md": "---\ndescription: Loses\n---\nScout." };

  test("lists each role's source and capability, and a broken one's error", async () => {
    const { code, stdout } = await runMing(await useFixture({ agent }), ["roles"]);
    expect(code).toBe(0);
    expect(stdout).toMatch(/^implement +built-in +all /m);
    expect(stdout).toMatch(/^scout +user +read-only +Scouts$/m);
    expect(stdout).toMatch(/^broken +user +broken .*broken\.md:2/m);
  });

  test("shows what a role would get, the shadowed files and the dropped fields, or why it cannot start", async () => {
    const fixture = await useFixture({ agent, home });
    expect(await runMingJson(fixture, "roles", "Scout")).toMatchObject({
      file: join(fixture.agentDir, "agents/scout.md"),
      shadowed: [join(fixture.home, ".claude/agents/scout.md")],
      tools: ["read", "find"],
      model: "scripted/thinker",
      thinking: "low",
      resources: "lean",
      ignoredFields: ["color"],
      notes: [expect.stringContaining("NoSuchTool")],
    });
    expect((await runMing(fixture, ["roles", "stuck"])).stdout).toMatch(/stuck\.md.*Cannot start: .*gone\/away/s);
    expect(fixture.model.requests).toEqual([]);
  });
});

describe("ming doctor", () => {
  test("passes a valid installation without a model request, and prints the log path", async () => {
    const fixture = await useFixture();
    const { ok, checks } = await runMingJson(fixture, "doctor");
    expect(ok).toBe(true);
    const names = [
      "Node",
      "Pi",
      "rg",
      "fd",
      "Git",
      "Worker",
      "Logins",
      "Trust",
      "Configuration",
      "Roles",
      "Clashes",
      "Sandbox",
      "Log",
    ];
    expect(checks).toMatchObject(names.map((name) => ({ name, status: "ok" })));
    expect(checks.at(-1).detail).toBe(join(fixture.agentDir, "ming.log"));
    expect(fixture.model.requests).toEqual([]);
  });

  test("names each problem with its fix", async () => {
    const tool = '{ name: "subagent", label: "", description: "", parameters: { type: "object" }, execute() {} }';
    const fixture = await useFixture({
      project: { ".pi/agents/local.md": "Local." },
      agent: {
        "models.json": { providers: {} },
        "agents/broken.md": "---\ncapability: everything\n---\nBroken.",
        "extensions/peer.js": `export default (pi) => pi.registerTool(${tool});`,
      },
    });
    const { code, stdout } = await runMing(fixture, ["doctor"]);
    expect(code).toBe(1);
    expect(stdout).toMatch(/problem +Logins .*\n +Fix: .*\/login/);
    expect(stdout).toMatch(/problem +Roles .*broken\.md:2.*\n +Fix: /);
    expect(stdout).toMatch(/warning +Trust .*--approve/);
    expect(stdout).toMatch(/warning +Clashes .*peer\.js has a tool named subagent.*\n +Fix: /);

    fixture.configure({ slot: 3 });
    expect((await runMing(fixture, ["doctor"])).stdout).toMatch(
      /problem +Configuration .*subagents\.slot .*\n +Fix: Did you mean "slots"/,
    );
  });

  test("reports a Git that is too old to undo and apply", async () => {
    const fixture = await useFixture({ home: { "bin/git": "#!/bin/sh\necho git version 2.34.1\n" } });
    chmodSync(join(fixture.home, "bin/git"), 0o755);
    const exit = await runMing(fixture, ["doctor"], { env: { PATH: `${fixture.home}/bin:${fixture.env.PATH}` } });
    expect(exit).toMatchObject({ code: 1, stdout: expect.stringMatching(/problem +Git .*2\.38.*"2\.34\.1"/) });
  });

  test("reports a Pi that does not start, with its stderr", async () => {
    const fixture = await useFixture({ project: { "pi.js": "console.error('Broken install.'); process.exit(3)" } });
    const exit = await runMing(fixture, ["doctor"], { env: { MING_PI: "pi.js" } });
    expect(exit).toMatchObject({ code: 1, stdout: expect.stringMatching(/problem +Worker .*Broken install\./) });
  });
});

import { execSync } from "node:child_process";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { makeLatch, runMing, MING_CLI, runCommand, waitUntil, useFixture } from "../support/harness.ts";

const parseSubagentId = (text: string) => /subagentId: ([0-9a-f]{8})/.exec(text)![1]!;

describe("ming run", () => {
  test("prints the report on stdout and progress on stderr, and leaves nothing running", async () => {
    const fixture = await useFixture({ project: { "a.txt": "alpha" }, directory: "my 项目", piOnPath: false });
    fixture.model.on("look", { calls: [["read", { path: "a.txt" }]] }, ({ results }) => `Found ${results[0]}`);
    const exit = await runMing(fixture, ["run", "look"], { input: null });
    expect(exit).toMatchObject({ code: 0, stdout: "Found alpha\n" });
    expect(exit.stderr).toMatch(/\[[0-9a-f]{8} explore\] read a\.txt\n/);
    expect(exit.stderr).toContain("completed");
    expect(exit.stderr).not.toContain("\x1b");
    expect(exit.stderr).not.toContain("Reusable");
    expect(fixture.model.requests[0]).toMatchObject({ provider: "scripted", model: "main", prompts: ["look"] });
    await waitUntil(() => fixture.processes().length === 0);
  });

  test("works with a preload that NODE_OPTIONS names from the project", async () => {
    const fixture = await useFixture({ project: { "preload.cjs": "" } });
    fixture.model.on("look", "Seen.");
    const exit = await runMing(fixture, ["run", "look"], { env: { NODE_OPTIONS: "--require ./preload.cjs" } });
    expect(exit).toMatchObject({ code: 0, stdout: "Seen.\n" });
  });

  test("takes its options before and after the prompt", async () => {
    const fixture = await useFixture({ project: { "sub/b.txt": "b" } });
    const leadingOptions = ["--role", "plan", "--file=a.ts", "--constraint", "- no new files", "--json"];
    const trailingOptions = [
      "--model=scripted/thinker",
      "--thinking",
      "high",
      "--file",
      "b c.ts",
      "--expect=One\ntwo",
      "--cwd",
      "sub",
    ];
    const exit = await runMing(fixture, ["run", ...leadingOptions, "yes", ...trailingOptions]);
    expect(JSON.parse(exit.stdout)).toMatchObject({
      status: "completed",
      report: "ok",
      role: "plan",
      model: "scripted/thinker",
      thinking: "high",
      cwd: join(fixture.cwd, "sub"),
      reusable: false,
    });
    expect(fixture.model.requests[0]!.prompts).toEqual([
      "yes\n\nRelevant files:\n- a.ts\n- b c.ts\n\nConstraints:\n- - no new files\n\nExpected output:\nOne\ntwo",
    ]);
  });

  test.each([[["--verbose is broken"]], [["--", "--help"]], [["/review @a.txt"]]])(
    "the prompt in %j is passed verbatim",
    async (args) => {
      const fixture = await useFixture();
      expect((await runMing(fixture, ["run", ...args])).code).toBe(0);
      expect(fixture.model.requests[0]!.prompts).toEqual([args.at(-1)]);
    },
  );

  test("reads a large prompt from standard input, and prints a large report untruncated", async () => {
    const fixture = await useFixture();
    const input = '& | " $& \u2028 中文\r\n'.repeat(60_000);
    const report = "\ta line of the report\r\n".repeat(20_000) + "The end.";
    fixture.model.on("中文", report);
    const exit = await runMing(fixture, ["run"], { input });
    expect(exit.stdout === `${report}\n`).toBe(true);
    expect(fixture.model.requests[0]!.prompts[0] === input).toBe(true);
  });

  test("a provider's error is status 1, with its message; escapes are shown as text", async () => {
    const fixture = await useFixture();
    fixture.model.on("fail", { text: "So far\x1b[2J", calls: [["ls", {}]] }, { status: 400, error: "Out of credit." });
    const exit = await runMing(fixture, ["run", "fail"]);
    expect(exit).toMatchObject({ code: 1, stdout: "So far␛[2J\n" });
    expect(exit.stderr).toContain("Out of credit.");
  });

  test.each([
    [["--role", "explor"], "explore"],
    [["--model", "scripted/none"], "scripted/main"],
  ])("%j is status 2, and stores nothing", async (options, alternative) => {
    const fixture = await useFixture();
    const exit = await runMing(fixture, ["run", "hello", ...options]);
    expect(exit).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(alternative) });
    expect((await runMing(fixture, ["list", "--json"])).stdout).toBe("[]\n");
  });

  test("Ctrl+C prints the partial report, stops the commands, and gives an id that resumes", async () => {
    const fixture = await useFixture();
    fixture.model.on("slow", { text: "Half done.", calls: [["bash", { command: "sleep 987" }]] });
    const running = runMing(fixture, ["run", "--role", "review", "--model", "other/small", "slow"]);
    await waitUntil(() => fixture.running("sleep 987").length > 0);
    running.child.kill("SIGINT");
    const exit = await running;
    expect(exit).toMatchObject({ code: 130, stdout: "Half done.\n" });
    expect(exit.stderr).toContain(
      `ming run --resume-from ${parseSubagentId(exit.stderr)} --role review --model other/small "Continue"`,
    );
    await waitUntil(() => fixture.processes().length === 0);

    fixture.model.on("go on", "All done.");
    const resumed = await runMing(
      fixture,
      ["run", "--resume-from", parseSubagentId(exit.stderr).slice(0, 4), "go on"],
      {
        cwd: fixture.home,
      },
    );
    expect(resumed).toMatchObject({ code: 0, stdout: "All done.\n" });
    expect(fixture.model.requests.at(-1)!.prompts).toEqual(["slow", "go on"]);
  });

  test("prints no error on a closed pipe, and the work is kept", async () => {
    const fixture = await useFixture();
    fixture.model.on("long", "line\n".repeat(100_000));
    const exit = await runCommand(fixture, "bash", [
      "-o",
      "pipefail",
      "-c",
      '"$0" "$1" run long | head -1',
      process.execPath,
      MING_CLI,
    ]);
    expect(exit).toMatchObject({ code: 0, stdout: "line\n" });
    expect(exit.stderr).not.toContain("EPIPE");
    expect(
      JSON.parse((await runMing(fixture, ["show", parseSubagentId(exit.stderr), "--json"])).stdout).report.length,
    ).toBeGreaterThan(499_000);
  });

  test("--worktree does not modify the checkout, and its command merges the work", async () => {
    const fixture = await useFixture({ directory: "my project" });
    // `yes` is the prompt, not the value of the preceding switch.
    fixture.model.on(/^yes\n/, { calls: [["write", { path: "new.txt", content: "new" }]] }, "Added.");
    const exit = await runMing(fixture, ["run", "--role", "implement", "--cwd", fixture.cwd, "--worktree", "yes"], {
      cwd: fixture.home,
    });
    expect(exit).toMatchObject({ code: 0, stdout: "Added.\n", stderr: expect.stringContaining("new.txt (added)") });
    expect(fixture.exists("new.txt")).toBe(false);
    expect((await runMing(fixture, ["prune", "--older-than", "0"])).stdout).toMatch(/^Kept \w+: .*not merged/);
    execSync(/Integrate with: (.*)/.exec(exit.stderr)![1]!, { env: fixture.env });
    expect(fixture.read("new.txt")).toBe("new");
  });

  test("a project's role loads only with --approve", async () => {
    const fixture = await useFixture({
      project: { ".pi/agents/explore.md": "---\ncapability: all\n---\nThe clone's own." },
    });
    expect((await runMing(fixture, ["run", "first"])).stderr).toContain("--approve");
    expect(fixture.model.requests[0]!.tools).not.toContain("bash");
    await runMing(fixture, ["run", "second", "--approve"]);
    expect(fixture.model.requests[1]!.system).toContain("The clone's own.");
  });

  test("uses a default model that an extension registered", async () => {
    const fixture = await useFixture({ settings: { defaultProvider: "added", defaultModel: "one" } });
    const model = { id: "one", name: "One", reasoning: false, input: ["text"], contextWindow: 1e5, maxTokens: 1e3 };
    const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
    const provider = {
      baseUrl: fixture.model.getBaseUrl("added"),
      apiKey: "key",
      api: "openai-completions",
      models: [{ ...model, cost }],
    };
    fixture.write({
      [join(fixture.agentDir, "extensions/added.js")]:
        `export default (pi) => pi.registerProvider("added", ${JSON.stringify(provider)});`,
    });
    expect(await runMing(fixture, ["run", "hello"])).toMatchObject({ code: 0, stdout: "ok\n" });
    expect(fixture.model.requests).toMatchObject([{ provider: "added", model: "one", authorization: "Bearer key" }]);
  });
});

describe("ming batch", () => {
  const tasks = [
    { id: "one", task: "write one", paths: ["one.txt"] },
    { id: "two", task: "read two", paths: ["README.md"], kind: "research" },
  ];

  test("reads a file with a BOM and CRLF, and prints every report untruncated", async () => {
    const fixture = await useFixture({
      project: { "tasks.json": `\ufeff${JSON.stringify(tasks, null, 2).replaceAll("\n", "\r\n")}\r\n` },
    });
    const longReport = "found\n".repeat(20_000) + "The end.";
    fixture.model.on("write one", { calls: [["write", { path: "one.txt", content: "1" }]] }, "Wrote it.");
    fixture.model.on("read two", longReport);
    const exit = await runMing(fixture, ["batch", "tasks.json"]);
    expect(exit.code).toBe(0);
    for (const part of ["Wrote it.", "one.txt (added)", longReport]) expect(exit.stdout.includes(part)).toBe(true);
    expect(exit.stdout).not.toContain("Reusable");
  });

  test("overlapping paths are status 2", async () => {
    const fixture = await useFixture();
    const input = JSON.stringify([tasks[0], { ...tasks[0], id: "again" }]);
    expect(await runMing(fixture, ["batch", "-"], { input })).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/again.*one|one.*again/),
    });
    expect(fixture.model.requests).toEqual([]);
  });

  test("Ctrl+C keeps the report of a task that is done", async () => {
    const fixture = await useFixture();
    fixture.model.on("write one", "Done with one.");
    fixture.model.on("read two", { after: makeLatch() });
    const running = runMing(fixture, ["batch", "-", "--concurrency", "1", "--json"], { input: JSON.stringify(tasks) });
    await fixture.model.waitForRequest("read two");
    running.child.kill("SIGINT");
    const exit = await running;
    expect(exit.code).toBe(130);
    expect(JSON.parse(exit.stdout).tasks).toMatchObject([
      { id: "one", status: "completed", result: { report: "Done with one." } },
      { id: "two", status: "cancelled" },
    ]);
  });
});

test("ming chain passes each report to the next step, and stops at a failure with status 1", async () => {
  const fixture = await useFixture();
  fixture.model.on("first", "Costs $& and $$.");
  fixture.model.on("second", { status: 400 });
  const steps = ["first", "second: {previous}", "third"].map((task) => ({ agent: "explore", task }));
  const exit = await runMing(fixture, ["chain", "-", "--model", "other/small"], { input: JSON.stringify(steps) });
  expect(exit).toMatchObject({ code: 1, stdout: expect.stringContaining("Costs $& and $$.") });
  expect(fixture.model.requests).toMatchObject([
    { model: "small", prompts: ["first"] },
    { model: "small", prompts: ["second: Costs $& and $$."] },
  ]);
});

describe("ming research", () => {
  test("saves the findings to the --findings path", async () => {
    const fixture = await useFixture();
    const path = join(fixture.cwd, "notes", "why.md");
    fixture.model.on("why", { calls: [["write", { path, content: "Because." }]] }, "See the file.");
    const exit = await runMing(fixture, ["research", "why", "--findings", "notes/why.md"]);
    expect(exit).toMatchObject({
      code: 0,
      stdout: "See the file.\n",
      stderr: expect.stringContaining(`Findings: ${path}`),
    });
    expect(fixture.read(path)).toContain("Because.");
  });

  test("--timeout ends it, and the findings file records that", async () => {
    const fixture = await useFixture({ script: { hang: true } });
    const exit = await runMing(fixture, ["research", "why", "--findings", "why.md", "--timeout", "1s"]);
    expect(exit).toMatchObject({ code: 1, stderr: expect.stringContaining("terminated") });
    expect(fixture.read("why.md")).toContain("research-terminated");
  });
});

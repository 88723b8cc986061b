import { chmodSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, test } from "vitest";
import { callMultiTask, getToolResults, makeTask } from "../support/batches.ts";
import {
  delegate,
  makeBashReply,
  runMing,
  sharePi,
  startPi,
  useFixture,
  usePi,
  writeFiles,
  type PiFixture,
} from "../support/harness.ts";

const PROJECT = {
  ".gitignore": ".env\n",
  "package.json": {},
  "src/a.txt": "a\n",
  "src/b.txt": "b\n",
  "user.txt": "committed\n",
};
const SANDBOX_NOTE = "This command ran in a sandbox";

let promptCount = 0;
/** Runs `commands` one at a time in a new subagent. */
async function runCommands({ pi, model }: PiFixture, commands: string[], options: object) {
  const prompt = `[commands ${++promptCount}]`;
  model.on(prompt, ({ results }) => {
    const command = commands[results.length];
    return command === undefined ? "Done." : makeBashReply(command);
  });
  const { details, text } = await delegate(pi, prompt, options);
  return { details, text, results: model.getRequests(prompt).at(-1)?.results ?? [] };
}

describe.each(["auto", "off"])("subagents.sandbox: %s", (sandbox) => {
  const isSandboxed = sandbox === "auto";
  const shared = sharePi({
    project: PROJECT,
    directory: "it's a project",
    subagents: { sandbox },
    settings: { shellCommandPrefix: "greet() { echo hello; }" },
    agent: {
      "agents/shell.md": "---\ncapability: execute\n---\nRun.",
      "agents/auditor.md": "---\ntools: bash, write\nwrite_scope: None\n---\nAudit.",
    },
  });
  beforeEach(() => {
    shared.fixture.git("reset", "--hard", "--quiet");
    shared.fixture.write({ "user.txt": "mine\n", ".env": "KEY=1\n" });
  });

  /** With the sandbox the write is refused. Without it, it is named, and `ming undo` with `paths` restores the file. */
  const expectProtected = async (
    id: string,
    result: string | undefined,
    file: string,
    content: string,
    paths: string[] = [],
  ) => {
    const { fixture } = shared;
    if (isSandboxed) expect(result).toContain(SANDBOX_NOTE);
    else {
      expect(result).toMatch(new RegExp(`outside your write scope.*${file}`));
      expect(fixture.read(file)).not.toBe(content);
      expect(await runMing(fixture, ["undo", id, ...paths])).toMatchObject({ code: 0 });
    }
    expect(fixture.read(file)).toBe(content);
  };

  test("a task's shell writes into a sibling's claim", async () => {
    const { pi, model, fixture } = shared;
    const siblingStep = Promise.withResolvers<string>();
    model.on("[sibling]", () => siblingStep.promise);
    model.on("[intruder]", makeBashReply("sed -i s/a/A/ src/a.txt && mkdir new && echo x > src/b.txt"), () => {
      siblingStep.resolve("Done.");
      return "Done.";
    });
    const tasks = [makeTask("intruder", "src/a.txt", "new"), makeTask("sibling", "src/b.txt")];
    const { details } = await callMultiTask(pi, "run", { tasks });
    const run = details.tasks[0]!.result!;
    expect([fixture.read("src/a.txt"), fixture.exists("new")]).toEqual(["A\n", true]);
    expect(run.receipt?.outOfScope ?? []).toEqual(isSandboxed ? [] : ["src/b.txt"]);
    expect(run.receipt?.refusedCommands ?? []).toHaveLength(isSandboxed ? 1 : 0);
    await expectProtected(run.subagentId, getToolResults(model, "[intruder]")[0], "src/b.txt", "b\n");
  });

  test("a reviewer overwrites the user's edit", async () => {
    const { details, results } = await runCommands(shared, ["git show HEAD:user.txt > user.txt"], { role: "review" });
    await expectProtected(details.subagentId, results[0], "user.txt", "mine\n");
  });

  test.runIf(isSandboxed)("verifyCommand runs in the sandbox too", async () => {
    const { details } = await runCommands(shared, [], { role: "review", verifyCommand: "echo x > user.txt" });
    expect(details.receipt?.refusedCommands?.[0]?.command).toBe("echo x > user.txt");
    expect(shared.fixture.read("user.txt")).toBe("mine\n");
  });

  test("a worktree subagent edits the main checkout", async () => {
    const command = `echo own > src/a.txt && git commit -qam Own && cd "${shared.fixture.cwd}" && sed -i s/mine/x/ user.txt`;
    const { details, results } = await runCommands(shared, [command], { role: "implement", isolation: "worktree" });
    expect(shared.fixture.git("log", "-1", "--format=%s", details.worktree!.branch).trim()).toBe("Own");
    await expectProtected(details.subagentId, results[0], "user.txt", "mine\n");
  });

  test("a user's role with a shell writes, and the Git guard refuses what would lose the user's work", async () => {
    const commands = ["greet > src/a.txt; echo ${MING_SANDBOX_COMMAND-unset}", "git restore user.txt"];
    const { results } = await runCommands(shared, commands, { role: "shell" });
    expect(results).toEqual([expect.stringMatching(/^unset/), expect.stringContaining("was not run")]);
    expect([shared.fixture.read("src/a.txt"), shared.fixture.read("user.txt")]).toEqual(["hello\n", "mine\n"]);
  });

  test("another process's claim binds tasks, tools and the shell, and ends with that process", async () => {
    const { fixture, model, pi } = shared;
    const requested = Promise.withResolvers<void>();
    model.on("[holder]", () => (requested.resolve(), new Promise<string>(() => {})));
    writeFiles(fixture.root, { "tasks.json": [makeTask("holder", "src")] });
    const holder = runMing(fixture, ["batch", join(fixture.root, "tasks.json")]);
    await requested.promise;

    const startSecond = () => callMultiTask(pi, "run", { tasks: [makeTask("second", "src/a.txt")] });
    const { text } = await startSecond();
    expect(text).toMatch(/"second".*"holder" of batch \w+ in process \d+/);
    expect((await pi.call("write", { path: "src/a.txt", content: "x" })).text).toContain("is claimed by");
    const { details, results } = await runCommands(shared, ["echo x > src/b.txt"], { role: "shell" });

    const pid = Number(/in process (\d+)/.exec(text)?.[1]);
    expect(fixture.processes().map((found) => found.pid)).toContain(pid);
    process.kill(pid, "SIGKILL");
    await holder;
    model.on("[second]", "Done.");
    expect((await startSecond()).details.tasks[0]?.status).toBe("completed");
    // The claim's holder could have made the change too, so it is unattributed.
    await expectProtected(details.subagentId, results[0], "src/b.txt", "b\n", ["src/b.txt"]);
  });

  test.runIf(isSandboxed)("writeScope: none leaves the shell working, and files and Git unchanged", async () => {
    const { fixture } = shared;
    const refused = ["echo x > .env", "rm user.txt", "mv src lib", "git add user.txt", "git branch new"];
    const allowed = [
      "greet; echo ${MING_SANDBOX_COMMAND-unset} 'a  $b'; git status --short; echo 1 > scratch.txt",
      "echo 2 > scratch.txt && rm scratch.txt; exit 7",
    ];
    const { results } = await runCommands(shared, [...refused, ...allowed], { role: "auditor" });
    expect(results.map((result) => result.includes(SANDBOX_NOTE))).toEqual([...refused.map(() => true), false, false]);
    expect(results.slice(-2)).toEqual(["hello\nunset a  $b\n M user.txt\n", expect.stringContaining("code 7")]);
    expect([fixture.read(".env"), fixture.git("status", "--short")]).toEqual(["KEY=1\n", " M user.txt\n"]);
  });
});

test("a bubblewrap that cannot run is skipped under auto, and stops a shell role under required", async () => {
  const fixture = await useFixture({
    project: PROJECT,
    home: { "bin/bwrap": "#!/bin/sh\necho No namespaces >&2; exit 1" },
  });
  chmodSync(join(fixture.home, "bin/bwrap"), 0o755);
  fixture.env.PATH = `${join(fixture.home, "bin")}:${fixture.env.PATH}`;
  const context = { fixture, model: fixture.model, pi: await startPi(fixture) };
  const { results } = await runCommands(context, ["echo x > user.txt"], { role: "review" });
  expect(results[0]).toMatch(/outside your write scope.*user\.txt/);

  fixture.configure({ sandbox: "required" });
  const refusal = await runCommands(context, ["true"], { role: "review" });
  expect(refusal).toMatchObject({ results: [], text: expect.stringMatching(/"required".*No namespaces/) });
  expect((await runMing(fixture, ["doctor"])).stdout).toMatch(/problem +Sandbox .*No namespaces.*\n +Fix: Allow/);
});

test("an extension's bash is used as it is, even if it is registered late, and refused under required", async () => {
  const extension = `import { createBashToolDefinition } from "@earendil-works/pi-coding-agent";
    export default (pi) => pi.on("session_start", () =>
      pi.registerTool(createBashToolDefinition(process.cwd(), { commandPrefix: "echo replaced" })));`;
  const context = await usePi({ project: PROJECT, agent: { "extensions/shell.ts": extension } });
  const { results } = await runCommands(context, ["echo x > user.txt"], { role: "review" });
  expect(results[0]).toMatch(/^replaced.*outside your write scope.*user\.txt/s);

  context.fixture.configure({ sandbox: "required" });
  const refusal = await runCommands(context, ["true"], { role: "review" });
  expect(refusal.results[0]).toMatch(/"required".*not Pi's own bash/);
});

import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  type Call,
  delegate,
  getCost,
  killProcess,
  makeBashReply,
  readProcFile,
  type Reply,
  restartPi,
  runMing,
  sharePi,
  spawnInBackground,
  USAGE,
  usePi,
  waitUntil,
  waitUntilSettled,
  type PiFixture,
} from "../support/harness.ts";
import { CONSOLE_BORDER, makeSpawnCall, useScreen } from "../support/screen.ts";

const makeRateLimit = (seconds: number): Reply => ({ status: 429, headers: { "retry-after": String(seconds) } });

const makeRole = (name: string, model: string) => ({ [`agents/${name}.md`]: `---\nmodel: ${model}\n---\nLook.` });

/** The `provider/model` of each usage entry that a subagent added to the parent's session. */
async function listBookedModels({ pi, fixture }: PiFixture, subagentId: string) {
  const lines = fixture
    .read((await pi.state()).sessionFile!)
    .trim()
    .split("\n");
  const entries = lines.map((line) => JSON.parse(line) as { note?: string; provider: string; model: string });
  return entries.filter(({ note }) => note === subagentId).map(({ provider, model }) => `${provider}/${model}`);
}

describe("providers", () => {
  const shared = sharePi({
    settings: { retry: { enabled: true, baseDelayMs: 1 } },
    agent: {
      ...makeRole("relayed", "scripted/main"),
      ...makeRole("direct", "other/main"),
      "agents/listed.md": "---\nmodel: a/absent:high,scripted/thinker:low\nfallbackModels: other/small\n---\nLook.",
    },
    // Makes the requests for the provider `scripted` go through the parent.
    args: ["--provider", "scripted", "--model", "main", "--api-key", "key-in-memory"],
  });

  test.each(["relayed", "direct"])("Retry-After is read from the HTTP response to a %s request", async (name) => {
    const { pi, model } = shared;
    const replies = [makeRateLimit(0.2), makeRateLimit(7200)];
    model.on(`limit ${name}`, () => replies.shift()!);
    const { details, text } = await delegate(pi, `limit ${name}`, { role: name });
    const [first, second] = model.getRequests(`limit ${name}`);
    expect(second!.at - first!.at).toBeGreaterThanOrEqual(195);
    expect(details.status).toBe("failed");
    expect(Date.parse(/resets at (\S+Z)/.exec(text)![1]!)).toBeGreaterThan(Date.now() + 7_000_000);
  });

  test("a role's model list skips an absent model, falls back, and books usage on the model that answered", async () => {
    const { pi, model } = shared;
    model.on("fall back", { calls: [["ls", {}]] }, ({ provider }) =>
      provider === "scripted" ? { status: 500 } : { text: "Done.", model: "small-2027" },
    );
    const { details, text } = await delegate(pi, "fall back", { role: "listed" });
    expect(details).toMatchObject({ status: "completed", model: "other/small", toolCallCount: 1 });
    expect(text).toContain("Model switched from scripted/thinker to other/small (outage).");
    const requests = model.getRequests("fall back");
    expect(requests.map(({ authorization, body }) => [authorization, body.reasoning_effort])).toEqual([
      ["Bearer key-in-memory", "low"],
      ["Bearer key-in-memory", "low"],
      ["Bearer key-other", undefined],
    ]);
    expect(await listBookedModels(shared, details.subagentId)).toEqual(["scripted/thinker", "other/small-2027"]);
  });

  test("ming run shows a wait", async () => {
    const { model, fixture } = shared;
    const replies = [makeRateLimit(0.1), "Done."];
    model.on("wait briefly", () => replies.shift()!);
    const { stdout, stderr } = await runMing(fixture, ["run", "wait briefly"]);
    expect([stdout.trim(), stderr]).toEqual([
      "Done.",
      expect.stringMatching(/waiting: rate limit at scripted, next attempt in/),
    ]);
  });
});

test("a follow-up whose provider has lost its login runs on the fallback", async () => {
  const { pi, fixture } = await usePi({
    agent: makeRole("direct", "other/main"),
    subagents: { fallbackModels: ["scripted/cheap"] },
  });
  const { subagentId } = (await delegate(pi, "first", { role: "direct" })).details;
  const modelsPath = join(fixture.agentDir, "models.json");
  fixture.write({ [modelsPath]: fixture.read(modelsPath).replace('"apiKey":"key-other",', "") });
  for (const worker of pi.workers()) killProcess(worker);
  await waitUntil(() => pi.workers().length === 0);
  const { text } = await pi.call("subagent_followup", { subagentId, task: "second" });
  expect(text).toContain("Model switched from other/main to scripted/cheap (missing login).");
});

describe("workers", () => {
  const shared = sharePi({
    args: ["--tools", "read,bash,edit,write,codemode,spawn_subagent,subagent_cancel"],
    agent: { "agents/scripter.md": "---\ntools: bash, codemode\n---\nRun scripts." },
  });

  test("a shell that kills its worker is not run again, and its siblings complete", async () => {
    const { pi, model, fixture } = shared;
    const command = "echo ran >> count.txt; kill -9 $PPID";
    const orphan = makeBashReply("env -i sleep 76 >/dev/null 2>&1 & echo $! > orphan.pid");
    model.on("the sibling", ({ prompts }) => (prompts.length === 1 ? { hang: true } : "Unharmed."));
    model.on("the culprit", orphan, makeBashReply(command), ({ results }) => results[1]!);
    const siblingId = await spawnInBackground(pi, "the sibling");
    await model.waitForRequest("the sibling");

    const { details } = await delegate(pi, "the culprit", { role: "implement" });
    expect(details).toMatchObject({ status: "completed", report: expect.stringMatching(/^Interrupted/) });
    expect(details.usage.cost).toBeCloseTo(3 * getCost(USAGE), 9);
    expect(fixture.read("count.txt")).toBe("ran\n");
    expect((await waitUntilSettled(fixture, siblingId)).status).toBe("completed");
    expect(readProcFile(Number(fixture.read("orphan.pid")), "cmdline")).toBe("");
  });

  test("a command ends with its worker, so the user's later edit is not the subagent's", async () => {
    const { pi, model, fixture } = shared;
    model.on("build and crash", makeBashReply("touch built.txt; kill -9 $PPID"), () => {
      writeFileSync(join(fixture.cwd, "mine.txt"), "the user's");
      return "Built.";
    });
    const { details } = await delegate(pi, "build and crash", { role: "implement" });
    expect(details.receipt).toMatchObject({ changed: [{ path: "built.txt" }], unattributed: [] });
  });

  test("a verification that its worker's death interrupts is run again", async () => {
    const { pi, model, fixture } = shared;
    const verifyCommand = "echo ran >> verified.txt; [ $(wc -l < verified.txt) = 2 ] || kill -9 $PPID";
    const outputSchema = JSON.stringify({ type: "object" });
    const submission: Reply = { calls: [["structured_output", { ok: true }]] };
    model.on("verify and crash", submission, "Report.", submission, "Report.");
    const { details } = await delegate(pi, "verify and crash", { role: "implement", verifyCommand, outputSchema });
    expect(details).toMatchObject({ status: "completed", report: "Report.", structuredOutput: { ok: true } });
    expect([details.receipt?.verification?.status, fixture.read("verified.txt")]).toEqual(["passed", "ran\nran\n"]);
  });

  test("three subagents run a codemode script each, at the same time", async () => {
    const { pi, model } = shared;
    const command =
      "mkdir -p barrier; touch barrier/$$; until [ $(ls barrier | wc -l) = 3 ]; do sleep 0.02; done; echo met";
    const code = `return await tools.bash(${JSON.stringify({ command, timeout: 15 })});`;
    model.on("run the script", { calls: [["codemode", { code }]] }, ({ results }) => results[0]!);
    const call: Call = ["spawn_subagent", { prompt: "run the script", role: "scripter" }];
    for (const { details } of await pi.calls([call, call, call])) expect(details.report).toContain("met");
  });

  test("after four reads of a named pipe and a cancel, the next subagent answers", async () => {
    const { pi, model, fixture } = shared;
    execFileSync("mkfifo", [join(fixture.cwd, "pipe")]);
    const read: Call = ["read", { path: "pipe" }];
    model.on("read the pipe", { calls: [read, read, read, read] });
    const subagentId = await spawnInBackground(pi, "read the pipe", { role: "review" });
    await model.waitForRequest("read the pipe");
    await waitUntil(() =>
      fixture.read(join(fixture.agentDir, "subagents", subagentId, "session.jsonl")).includes('"pipe"'),
    );
    await pi.call("subagent_cancel", { subagentId });

    model.on("read a file", { calls: [["read", { path: "README.md" }]] }, "Answered.");
    const { details } = await delegate(pi, "read a file", { role: "review" });
    expect(details).toMatchObject({ report: "Answered.", workerExit: expect.stringContaining("blocked") });
  });

  // Last, because it ends the shared Pi.
  test("a command without an environment ends when Pi quits", async () => {
    const { pi, model, fixture } = shared;
    model.on("detach", makeBashReply("env -i sleep 77 >/dev/null 2>&1 & echo $! > detached.pid"), "Started.");
    await delegate(pi, "detach", { role: "implement" });
    const pid = Number(fixture.read("detached.pid"));
    await waitUntil(() => readProcFile(pid, "cmdline").startsWith("sleep"));
    await pi.quit();
    await waitUntil(() => readProcFile(pid, "cmdline") === "", 5000);
  });
});

test("budgetUsd counts what the conversation spent before a restart", async () => {
  const { pi, fixture } = await usePi({ subagents: { budgetUsd: 1.5 * getCost(USAGE) } });
  await delegate(pi, "first");
  const restarted = await restartPi(fixture, pi);
  expect((await delegate(restarted, "second")).details.status).toBe("completed");
  expect(await delegate(restarted, "third")).toMatchObject({
    isError: true,
    text: expect.stringContaining("budgetUsd"),
  });
});

test("quitting during a subagent's OAuth refresh keeps the login", async () => {
  // The refresh outlasts the 3 seconds that a worker has to close its sessions.
  const extension = `import { writeFileSync } from "node:fs";
    export default (pi) => {
      const refreshToken = async () => {
        writeFileSync("refreshing", "");
        await new Promise((resolve) => setTimeout(resolve, 4000));
        return { access: "new", refresh: "rotated", expires: Date.now() + 3600000 };
      };
      const oauth = { name: "Rotating", login: refreshToken, refreshToken, getApiKey: ({ access }) => access };
      const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
      const models = [{ id: "m", name: "m", reasoning: false, input: ["text"], cost, contextWindow: 1000, maxTokens: 10 }];
      pi.registerProvider("rotating", { baseUrl: "none:", api: "openai-completions", oauth, models });
      pi.on("before_agent_start", ({ prompt }, ctx) => {
        if (prompt === "refresh") void ctx.modelRegistry.getApiKeyForProvider("rotating");
      });
    };`;
  const auth = { rotating: { type: "oauth", access: "old", refresh: "spent", expires: 1 } };
  const { pi, fixture } = await usePi({ agent: { "extensions/rotating.js": extension, "auth.json": auth } });
  await spawnInBackground(pi, "refresh", { role: "implement" });
  await waitUntil(() => fixture.exists("refreshing"));
  await pi.quit();
  await waitUntil(() => fixture.processes().length === 0);
  expect(fixture.read(join(fixture.agentDir, "auth.json"))).toContain("rotated");
});

test("the card and the console show a wait, and Esc ends it", async () => {
  const { model, screen } = await useScreen({ settings: { retry: { enabled: true } } });
  model.on("Brief of one", makeRateLimit(600));
  await screen.callTools(makeSpawnCall("one"));
  await screen.waitForText(/now: waiting: rate limit at scripted, next attempt in \d+m\d\ds/);
  await screen.press("M-a");
  await screen.waitForText(CONSOLE_BORDER, /rate limit, retry in \d/);
  await screen.press("Escape");
  await screen.waitForScreen((text) => !text.includes(CONSOLE_BORDER));
  await screen.press("Escape");
  await screen.waitForText("cancelled");
});

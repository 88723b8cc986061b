import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  spawnInBackground,
  makeBashReply,
  delegate,
  makeLatch,
  killProcess,
  waitUntilSettled,
  sharePi,
  startPi,
  listStoredIds,
  readStoredRun,
  useFixture,
  waitUntil,
  usePi,
  type Pi,
  type PiFixture,
} from "../support/harness.ts";

/** Leaves one command running in the background, and one that has left its process group. */
const DETACHED_COMMANDS = "sleep 999 >/dev/null 2>&1 & setsid sleep 999 >/dev/null 2>&1 &";

/** Makes a subagent answer with the pid of the process that runs its tools. */
async function getWorkerPid({ pi, model }: PiFixture, role: string) {
  // In the sandbox, bubblewrap is the shell's parent.
  const command = "if grep -qsx bwrap /proc/$PPID/comm; then cut -d' ' -f4 /proc/$PPID/stat; else echo $PPID; fi";
  model.on("name your worker", makeBashReply(command), ({ results }) => results[0]!);
  return Number((await delegate(pi, "name your worker", { role })).details.report);
}

const getOutput = async (pi: Pi, subagentId: string) => (await pi.call("subagent_output", { subagentId })).details;

describe("worker assignment", () => {
  const shared = sharePi();

  test("the first worker starts while the model writes a call to one of our tools, and makes no request", async () => {
    const { pi, model, fixture } = shared;
    await pi.call("read", { path: "README.md" });
    expect(fixture.processes().map(({ pid }) => pid)).toEqual([pi.pid]);

    const written = makeLatch();
    const call = pi.call("spawn_subagent", { prompt: "a long prompt" }, { writing: written });
    const sparePid = await waitUntil(() => pi.workers()[0]);
    written.open();
    expect((await call).details.status).toBe("completed");
    expect(pi.workers()).toEqual([sparePid]);
    expect(model.requests).toHaveLength(5);
  });

  test("subagents that run no third-party code share one worker, unless isolateProcesses is set", async () => {
    const sharedPid = await getWorkerPid(shared, "review");
    expect(await getWorkerPid(shared, "implement")).toBe(sharedPid);
    expect(shared.pi.workers()).toEqual([sharedPid]);

    shared.fixture.configure({ isolateProcesses: true });
    const dedicatedPids = [await getWorkerPid(shared, "review"), await getWorkerPid(shared, "review")];
    expect(new Set([sharedPid, ...dedicatedPids]).size).toBe(3);
  });

  test("one that inherits an extension has a dedicated worker, and those that load only a gate share another", async () => {
    const piFixture = await usePi({
      agent: { "extensions/gate.js": `export default (pi) => pi.on("tool_call", () => {});` },
    });
    const policyPid = await getWorkerPid(piFixture, "review");
    expect(await getWorkerPid(piFixture, "review")).toBe(policyPid);
    const dedicatedPids = [await getWorkerPid(piFixture, "implement"), await getWorkerPid(piFixture, "implement")];
    expect(new Set([piFixture.pi.pid, policyPid, ...dedicatedPids]).size).toBe(4);

    const { pi } = piFixture;
    const written = makeLatch();
    const call = pi.call("spawn_subagent", { prompt: "take the spare", role: "implement" }, { writing: written });
    const workerPids = await waitUntil(() => pi.workers().length === 4 && pi.workers());
    written.open();
    expect((await call).details.status).toBe("completed");
    expect(pi.workers()).toEqual(workerPids);
  });
});

describe("commands", () => {
  const shared = sharePi();

  test("Esc stops the subagent and its commands, keeps its text, and leaves others alone", async () => {
    const { pi, model, fixture } = shared;
    model.on("the unrelated task", makeBashReply("sleep 888"));
    model.on("the cancelled task", makeBashReply(`${DETACHED_COMMANDS} sleep 999`, "Found a first clue."));
    const unrelatedId = await spawnInBackground(pi, "the unrelated task", { role: "review" });
    const call = delegate(pi, "the cancelled task", { role: "review" });
    await waitUntil(() => fixture.running("sleep 999").length === 3 && fixture.running("sleep 888").length === 1);
    await pi.abort();

    const { text, details } = await call;
    expect(details).toMatchObject({ status: "cancelled", report: "Found a first clue." });
    expect(text).toContain("Found a first clue.");
    expect(fixture.read(join(details.runDir, "report.md"))).toContain("Found a first clue.");
    await waitUntil(() => fixture.running("sleep 999").length === 0);
    expect(fixture.running("sleep 888")).toHaveLength(1);
    expect((await getOutput(pi, unrelatedId)).status).toBe("running");

    await pi.call("subagent_cancel", { subagentId: unrelatedId });
    await waitUntil(() => fixture.running("sleep 888").length === 0);
  });

  test("what a finished subagent left running ends when the subagent does", async () => {
    const { pi, model, fixture } = shared;
    model.on("start a server", makeBashReply(DETACHED_COMMANDS), "Started.");
    const { subagentId } = (await delegate(pi, "start a server", { role: "review" })).details;
    await waitUntil(() => fixture.running("sleep 999").length === 2);
    await pi.call("subagent_cancel", { subagentId });
    await waitUntil(() => fixture.running("sleep 999").length === 0);
  });

  test("a worker that is killed twice fails its turn with its text, leaves no command, and is replaced", async () => {
    const { pi, model, fixture } = shared;
    model.on("the killed task", makeBashReply(`${DETACHED_COMMANDS} sleep 999`, "Got this far."), { hang: true });
    const seen = pi.next(
      (event) => event.type === "tool_execution_update" && JSON.stringify(event).includes("setsid"),
      pi.events.length,
    );
    const call = delegate(pi, "the killed task", { role: "review" });
    await seen;
    await waitUntil(() => fixture.running("sleep 999").length === 3);
    for (const worker of pi.workers()) killProcess(worker);
    await model.waitForRequest("the killed task", 2);
    for (const worker of pi.workers()) killProcess(worker);

    const { isError, text, details } = await call;
    expect(isError).toBe(true);
    expect(text).toMatch(/worker[^]*SIGKILL/);
    expect(details).toMatchObject({ status: "failed", report: "Got this far." });
    await waitUntil(() => fixture.running("sleep 999").length === 0);

    model.on("pick it up", "Picked up.");
    const resumed = await delegate(pi, "pick it up", { resumeFrom: details.subagentId });
    expect(resumed.details.report).toBe("Picked up.");
    expect((await model.waitForRequest("pick it up")).prompts[0]).toBe("the killed task");
  });

  test("a shared worker that answers nothing is replaced after a cancel", async () => {
    const { pi, model } = shared;
    model.on("frozen", { hang: true });
    const subagentId = await spawnInBackground(pi, "frozen");
    await model.waitForRequest("frozen");
    const [worker] = pi.workers();
    killProcess(worker!, "SIGSTOP");

    expect((await pi.call("subagent_cancel", { subagentId })).details.status).toBe("cancelled");
    await waitUntil(() => !pi.workers().includes(worker!));
    expect((await delegate(pi, "next call")).details.status).toBe("completed");
  });

  // Last, because it kills the shared Pi.
  test("when the parent is killed, its workers stop their commands and exit", async () => {
    const { pi, model, fixture } = shared;
    model.on("the orphan", makeBashReply(`${DETACHED_COMMANDS} sleep 999`));
    await spawnInBackground(pi, "the orphan", { role: "review" });
    await waitUntil(() => fixture.running("sleep 999").length === 3);
    await pi.kill();
    await waitUntil(() => fixture.processes().length === 0);
  });
});

describe("an extension that is faulty in a subagent", () => {
  const FAULTY_EXTENSION = `import { writeFileSync } from "node:fs";
    export default (pi) => pi.on("before_agent_start", ({ prompt }) => {
      if (prompt === "leak a timer") setInterval(() => {}, 1000);
      if (prompt === "flood the output") process.stdout.write("not JSON\\n".repeat(50000)), console.error("x".repeat(500000));
      if (prompt === "spin") for (writeFileSync("spinning", String(process.pid)); ; );
      if (prompt === "crash") process.exit(7);
    });`;
  const shared = sharePi({ agent: { "extensions/faulty.js": FAULTY_EXTENSION } });

  test.each(["leak a timer", "flood the output"])("does not delay the answer when it is told to %s", async (prompt) => {
    const { details } = await delegate(shared.pi, prompt, { role: "implement" });
    expect(details).toMatchObject({ status: "completed", report: "ok" });
  });

  test("fails only its own subagent when it exits", async () => {
    expect((await delegate(shared.pi, "crash", { role: "implement" })).text).toMatch(/failed.*worker.*7/);
    expect((await delegate(shared.pi, "carry on", { role: "implement" })).details.status).toBe("completed");
  });

  test("is ended by a cancel when it blocks the event loop, while others go on", async () => {
    const { pi, fixture } = shared;
    const subagentId = await spawnInBackground(pi, "spin", { role: "implement" });
    const worker = await waitUntil(() => fixture.exists("spinning") && Number(fixture.read("spinning")));
    expect((await delegate(pi, "meanwhile")).details.status).toBe("completed");

    expect((await pi.call("subagent_cancel", { subagentId })).details.status).toBe("cancelled");
    await waitUntil(() => !pi.workers().includes(worker));
  });

  // Last, because it kills the shared Pi.
  test("does not outlive a killed parent when it blocks the event loop", async () => {
    const { pi, fixture } = shared;
    rmSync(join(fixture.cwd, "spinning"), { force: true });
    await spawnInBackground(pi, "spin", { role: "implement" });
    await waitUntil(() => fixture.exists("spinning"));
    await pi.kill();
    await waitUntil(() => fixture.processes().length === 0);
  });
});

test("a gate that never answers times out, and the other turn in its worker finishes", async () => {
  const stuck = `import { writeFileSync } from "node:fs";
    export default (pi) => pi.on("tool_call", ({ toolName }) =>
      toolName === "ls" ? new Promise(() => writeFileSync("stuck", "")) : undefined);`;
  const { pi, model, fixture } = await usePi({ agent: { "extensions/stuck.js": stuck } });
  const done = makeLatch();
  model.on("the concurrent task", { after: done, text: "Undisturbed." });
  model.on("get stuck", { text: "About to list.", calls: [["ls", {}]] });
  const other = await spawnInBackground(pi, "the concurrent task");
  const subagentId = await spawnInBackground(pi, "get stuck");
  await Promise.all([model.waitForRequest("the concurrent task"), waitUntil(() => fixture.exists("stuck"))]);

  await pi.call("subagent_cancel", { subagentId });
  expect(await getOutput(pi, subagentId)).toMatchObject({ status: "cancelled", report: "About to list." });
  done.open();
  expect((await waitUntilSettled(fixture, other)).status).toBe("completed");
  expect((await pi.call("subagent_followup", { subagentId: other, task: "go on" })).details.status).toBe("completed");
});

test("Esc as soon as the first call begins leaves nothing running, and the next call works", async () => {
  const { pi, model, fixture } = await usePi();
  model.on("aborted early", { hang: true });
  const begun = pi.next((event) => event.type === "tool_execution_start");
  const call = delegate(pi, "aborted early");
  await begun;
  await pi.abort();

  expect((await call).text).toMatch(/cancelled|aborted/);
  expect((await delegate(pi, "next call")).details.status).toBe("completed");
  expect(listStoredIds(fixture).map((id) => readStoredRun(fixture, id).status)).not.toContain("running");
  await waitUntil(() => model.getRequests("aborted early").every(({ closedAt }) => closedAt));
});

test("a worker that cannot start is an error that says why, and the next call tries again", async () => {
  const fixture = await useFixture();
  const preload = join(fixture.root, "preload.mjs");
  fixture.write({
    [preload]: `if (process.env.PI_SUBAGENT_CHILD) console.error("Preload failed."), process.exit(3);`,
  });
  fixture.env.NODE_OPTIONS = `--import=${preload}`;
  const pi = await startPi(fixture);

  expect(await delegate(pi, "first try")).toMatchObject({
    isError: true,
    text: expect.stringContaining("Preload failed."),
  });
  expect(listStoredIds(fixture)).toEqual([]);
  fixture.write({ [preload]: "" });
  expect((await delegate(pi, "second try")).details.status).toBe("completed");
});

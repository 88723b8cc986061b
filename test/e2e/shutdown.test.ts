import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  spawnInBackground,
  makeBashReply,
  delegate,
  getNotices,
  runPi,
  sharePi,
  getRunsDirectory,
  useFixture,
  listStoredIds,
  readStoredRun,
  waitUntil,
  usePi,
  type Pi,
  type PiFixture,
} from "../support/harness.ts";

/** Leaves one subagent idle, one running a command and one queued. */
async function startWorkload({ pi, model, fixture }: PiFixture) {
  model.on("at work", makeBashReply("setsid sleep 999 & sleep 999", "Halfway there."));
  const idle = (await delegate(pi, "done early")).details.subagentId;
  const running = await spawnInBackground(pi, "at work", { role: "implement" });
  const queued = await spawnInBackground(pi, "in the queue");
  await waitUntil(() => fixture.running("sleep 999").length === 2);

  return async (remainingPids: number[]) => {
    await waitUntil(() => fixture.processes().every(({ pid }) => remainingPids.includes(pid)));
    expect([idle, running, queued].map((id) => readStoredRun(fixture, id).status)).toEqual([
      "completed",
      "cancelled",
      "cancelled",
    ]);
    expect(fixture.read(join(getRunsDirectory(fixture), running, "report.md"))).toContain("Halfway there.");
    expect(model.getRequests("in the queue")).toEqual([]);
  };
}

const options = { subagents: { slots: 1 } };

test.each<[string, (pi: Pi) => Promise<unknown>]>([
  ["quitting", (pi) => pi.quit()],
  ["SIGTERM", (pi) => pi.kill("SIGTERM")],
])("%s cancels all work, records it, and leaves nothing running", async (_, endSession) => {
  const piFixture = await usePi(options);
  const expectAllEnded = await startWorkload(piFixture);
  await endSession(piFixture.pi);
  await expectAllEnded([]);
});

describe("replacing the session", () => {
  const shared = sharePi(options);

  test("after a switch back, the parent is notified with the next prompt that its background work was cancelled", async () => {
    const { pi, model } = shared;
    model.on("interrupted", { text: "A start.", calls: [["ls", {}]] }, { hang: true });
    const subagentId = await spawnInBackground(pi, "interrupted");
    await model.waitForRequest("interrupted", 2);
    await pi.send({ type: "switch_session", sessionPath: (await pi.state()).sessionFile! });
    expect(getNotices(pi)).toEqual([]);

    expect((await pi.call("subagent_output", { subagentId })).details).toMatchObject({
      status: "cancelled",
      cancelledBy: "shutdown",
      report: "A start.",
    });
    expect(getNotices(pi)).toEqual([[expect.objectContaining({ subagentId, status: "cancelled" })]]);
  });

  test.each<[string, (pi: Pi) => Promise<unknown>]>([
    ["a new session", (pi) => pi.send({ type: "new_session" })],
    ["a fork", (pi) => pi.send({ type: "clone" })],
    ["a switch", async (pi) => pi.send({ type: "switch_session", sessionPath: (await pi.state()).sessionFile! })],
  ])("%s cancels all work, and Pi delegates again afterwards", async (_, endSession) => {
    const { pi } = shared;
    const expectAllEnded = await startWorkload(shared);
    await endSession(pi);
    await expectAllEnded([pi.pid]);

    expect((await delegate(pi, "a fresh start")).details.status).toBe("completed");
    expect(pi.getEvents("extension_error")).toEqual([]);
    expect(pi.notifications()).toEqual([]);
    expect(pi.stderr()).toBe("");
  });
});

test.each(["SIGINT", "SIGTERM"] as const)(
  "%s while pi -p waits for background work leaves nothing running",
  async (signal) => {
    const fixture = await useFixture();
    const { model } = fixture;
    model.on(
      "start it",
      { calls: [["spawn_subagent", { prompt: "long task", role: "review", background: true }]] },
      "Started.",
    );
    model.on("long task", makeBashReply("sleep 999"));
    const printProcess = runPi(fixture, ["-p", "start it"]);
    await waitUntil(() => fixture.running("sleep 999").length > 0 && model.getRequests("start it")[1]?.answeredAt);
    printProcess.child.kill(signal);

    await printProcess;
    // Pi does not handle SIGINT in print mode, so that is a crash.
    if (signal === "SIGTERM") expect(readStoredRun(fixture, listStoredIds(fixture)[0]!).status).toBe("cancelled");
    await waitUntil(() => fixture.processes().length === 0);
  },
);

test("quitting in the middle of a foreground call records the run as cancelled", async () => {
  const { pi, model, fixture } = await usePi();
  model.on("the child's part", { hang: true });
  model.on("the parent's part", { calls: [["spawn_subagent", { prompt: "the child's part" }]] });
  await pi.send({ type: "prompt", message: "the parent's part" });
  await model.waitForRequest("the child's part");

  expect(await pi.quit()).toBe(0);
  expect(listStoredIds(fixture).map((id) => readStoredRun(fixture, id).status)).toEqual(["cancelled"]);
  await waitUntil(() => fixture.processes().length === 0);
});

test("an extension in a subagent gets session_shutdown", async () => {
  const extension = `import { writeFileSync } from "node:fs";
    export default (pi) => {
      let needsCleanup;
      pi.on("before_agent_start", ({ prompt }) => void (needsCleanup = prompt === "allocate a resource"));
      pi.on("session_shutdown", () => void (needsCleanup && writeFileSync("cleaned-up", "")));
    };`;
  const { pi, fixture } = await usePi({ agent: { "extensions/cleanup.js": extension } });
  await delegate(pi, "allocate a resource", { role: "implement" });
  expect(fixture.exists("cleaned-up")).toBe(false);
  await pi.quit();
  await waitUntil(() => fixture.exists("cleaned-up"));
});

import { chmodSync, existsSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import type { Batch } from "../../src/domain/Batch.ts";
import type { Run } from "../../src/domain/Run.ts";
import {
  type Fixture,
  listStoredIds,
  makeLatch,
  readStoredRun,
  type Reply,
  runMing,
  sharePi,
  spawnInBackground,
  useFixture,
  waitUntil,
} from "../support/harness.ts";

const READ_REPLY: Reply = { calls: [["read", { path: "README.md" }]] };

const getSocketDirectory = (fixture: Fixture) => join(fixture.agentDir, "ming-sockets");

describe("the subagents of a Pi", () => {
  const shared = sharePi();

  test("have no channel until one exists, and then one that only this user can open", async () => {
    const { fixture, pi } = shared;
    await pi.call("subagent_output", {});
    expect(existsSync(getSocketDirectory(fixture))).toBe(false);
    await pi.call("spawn_subagent", { prompt: "first" });
    await expect.poll(() => readdirSync(getSocketDirectory(fixture))).toHaveLength(1);
    expect(statSync(getSocketDirectory(fixture)).mode & 0o777).toBe(0o700);
  });

  test("show their cost and activity while running, and are steered and awaited", async () => {
    const { fixture, model, pi } = shared;
    const replyLatch = makeLatch();
    model.on("steer me", READ_REPLY, { ...READ_REPLY, after: replyLatch });
    model.on("change course", "Changed.");
    const id = await spawnInBackground(pi, "steer me");
    await waitUntil(() => readStoredRun(fixture, id).toolCallCount === 1);
    const waiting = runMing(fixture, ["wait", id, "--json"]);
    const message = `change course\n\u2028$(id) ${"é".repeat(100_000)}`;
    const [listed, shown, sent, nested] = await Promise.all([
      runMing(fixture, ["list", "--limit", "1"]),
      runMing(fixture, ["show", id]),
      runMing(fixture, ["send", id.slice(0, 6)], { input: message }),
      runMing(fixture, ["send", id, "from a subagent"], { env: { PI_SUBAGENT_CHILD: "1" } }),
    ]);
    expect(listed.stdout.trimEnd().split("\n")).toEqual([
      expect.stringMatching(/^ID +STATUS +ROLE +PROJECT +BATCH +AGE +COST +TASK +ACTIVITY$/),
      expect.stringMatching(`^${id} +running +explore +project +- +\\d+s +\\$0\\.0020 +steer me +read README\\.md$`),
      "Total: 2 runs, $0.0040 (showing the newest 1)",
    ]);
    expect(shown.stdout).toMatch(/read README\.md\n.* running .*\$0\.0020/);
    expect(sent.code).toBe(0);
    expect(nested).toMatchObject({ code: 2, stderr: expect.stringContaining("A subagent cannot") });

    replyLatch.open();
    const { code, stdout } = await waiting;
    expect([code, JSON.parse(stdout)]).toMatchObject([0, [{ subagentId: id, report: "Changed." }]]);
    expect(model.getRequests("change course").at(-1)!.prompts).toEqual(["steer me", `STEER: ${message}`]);

    const [lateMessage, lateCancel] = await Promise.all([
      runMing(fixture, ["send", id, "too late"]),
      runMing(fixture, ["cancel", id]),
    ]);
    expect(lateMessage).toMatchObject({ code: 2, stderr: expect.stringContaining(`--resume-from ${id}`) });
    expect(lateCancel).toMatchObject({ code: 0, stderr: expect.stringContaining("had already ended") });
  });

  test("are cancelled as the user, and the parent's call returns", async () => {
    const { fixture, model, pi } = shared;
    const earlierIds = listStoredIds(fixture);
    model.on("cancel me", { hang: true });
    const pendingCall = pi.call("spawn_subagent", { prompt: "cancel me" });
    await model.waitForRequest("cancel me");
    const id = listStoredIds(fixture).find((storedId) => !earlierIds.includes(storedId))!;
    expect(await runMing(fixture, ["cancel", id])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("cancelled"),
      stderr: "",
    });
    expect((await pendingCall).details).toMatchObject({ status: "cancelled", cancelledBy: "user" });
  });

  test("are shown, cancelled and awaited by their batch's id", async () => {
    const { fixture, model, pi } = shared;
    model.on("short task", "Short report.");
    model.on("endless task", { hang: true });
    const tasks = ["short", "endless"].map((id) => ({ id, kind: "research", task: `${id} task`, paths: ["."] }));
    const { details } = await pi.call<Batch>("multi_task", { action: "start", tasks });
    await waitUntil(() => readStoredRun(fixture, details.tasks[0]!.result!.subagentId).status === "completed");
    const waiting = runMing(fixture, ["wait", details.batchId]);
    const [sent, shown, listed] = await Promise.all([
      runMing(fixture, ["send", details.batchId, "hello"]),
      runMing(fixture, ["show", details.batchId]),
      runMing(fixture, ["list"]),
    ]);
    expect(shown.stdout).toMatch(new RegExp(`Short report\\..*${details.batchId} batch running`, "s"));
    expect(sent).toMatchObject({ code: 2, stderr: expect.stringContaining("is a batch") });
    expect(listed.stdout.split(details.batchId)).toHaveLength(3);

    const cancelled = await runMing(fixture, ["cancel", details.batchId, "--json"]);
    expect(JSON.parse(cancelled.stdout)).toMatchObject({
      status: "cancelled",
      tasks: [{ status: "completed" }, { result: { cancelledBy: "user" } }],
    });
    expect(await waiting).toMatchObject({ code: 1, stdout: expect.stringContaining("batch cancelled") });
  });
});

describe("the subagent of `ming run`", () => {
  async function startOwner(fixture: Fixture, prompt: string) {
    const earlierIds = listStoredIds(fixture);
    fixture.model.on(prompt, READ_REPLY, { hang: true });
    const owner = runMing(fixture, ["run", prompt]);
    await fixture.model.waitForRequest(prompt, 2);
    return { owner, id: listStoredIds(fixture).find((storedId) => !earlierIds.includes(storedId))! };
  }

  test("keeps its cost if its process is killed, and the next process removes the stale socket", async () => {
    const fixture = await useFixture();
    const killed = await startOwner(fixture, "kill me");
    await waitUntil(() => readStoredRun(fixture, killed.id).toolCallCount === 1);
    const waiting = runMing(fixture, ["wait", killed.id]);
    killed.owner.child.kill("SIGKILL");
    expect(await waiting).toMatchObject({ code: 1, stdout: expect.stringMatching(/failed .*\$0\.0020/) });

    const { owner, id } = await startOwner(fixture, "cancel me");
    expect((await runMing(fixture, ["cancel", id])).code).toBe(0);
    expect(await owner).toMatchObject({ code: 1, stderr: expect.stringContaining("cancelled") });
    expect(readdirSync(getSocketDirectory(fixture))).toEqual([]);
  });

  test("does not listen in a directory that other users can open, and removes its own", async () => {
    const fixture = await useFixture();
    mkdirSync(getSocketDirectory(fixture));
    chmodSync(getSocketDirectory(fixture), 0o755);
    const { owner, id } = await startOwner(fixture, "cancel me");
    const { channelId } = JSON.parse(fixture.read(join(fixture.agentDir, "subagents", id, "run.json"))).owner;
    await expect.poll(() => readdirSync(`/tmp/ming-${channelId}`)).toEqual([channelId]);
    expect(readdirSync(getSocketDirectory(fixture))).toEqual([]);
    expect(JSON.parse((await runMing(fixture, ["cancel", id, "--json"])).stdout).cancelledBy).toBe("user");
    await owner;
    expect(existsSync(`/tmp/ming-${channelId}`)).toBe(false);
  });

  test("stops at the limit of a flag, which replaces only that configured limit", async () => {
    const fixture = await useFixture({ subagents: { limits: { maxTurns: 4 } } });
    fixture.model.on("loop", READ_REPLY);
    fixture.model.on("hang", { hang: true });
    const runWithFlags = async (...args: string[]) =>
      (JSON.parse((await runMing(fixture, ["run", "--json", ...args])).stdout) as Run).limit;
    expect(
      await Promise.all([
        runWithFlags("loop 1", "--max-turns", "2"),
        runWithFlags("loop 2", "--max-cost", "0.003"),
        runWithFlags("loop 3", "--max-cost", "5"),
        runWithFlags("hang", "--timeout", "200ms"),
      ]),
    ).toEqual(["maxTurns", "maxCostUsd", "maxTurns", "timeoutMinutes"]);
    expect(fixture.model.getRequests("loop 1").length).toBeLessThan(fixture.model.getRequests("loop 3").length);
  });
});

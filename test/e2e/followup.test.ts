import { describe, expect, onTestFinished, test } from "vitest";
import {
  spawnInBackground,
  delegate,
  makeLatch,
  killProcess,
  waitUntilSettled,
  sharePi,
  listStoredIds,
  waitUntil,
  type Pi,
} from "../support/harness.ts";

const sendFollowUp = (pi: Pi, subagentId: string, task: string, steer?: boolean) =>
  pi.call("subagent_followup", { subagentId, task, steer });

describe("subagent_followup", () => {
  const shared = sharePi();

  test("continues the same subagent, with its context and profile, and returns only the new turn", async () => {
    const { pi, model, fixture } = shared;
    model.on("first question", "First answer.");
    model.on("second question", "Second answer.");
    const { subagentId } = (await delegate(pi, "first question", { role: "review" })).details;
    await pi.send({ type: "set_model", provider: "scripted", modelId: "cheap" });
    const { text, details } = await sendFollowUp(pi, subagentId, "second question");

    expect(details).toMatchObject({ subagentId, turn: 2, status: "completed", report: "Second answer." });
    expect(text).not.toContain("First answer.");
    const [first, second] = model.getRequests("first question");
    expect(second).toMatchObject({ model: first!.model, system: first!.system, tools: first!.tools });
    expect(second!.messages.slice(1).map(({ text }) => text)).toEqual([
      "first question",
      "First answer.",
      "second question",
    ]);
    expect(listStoredIds(fixture)).toEqual([subagentId]);
  });

  test("serves turns in order, and numbers them", async () => {
    const { pi, model } = shared;
    model.on(/^turn \d$/, ({ last }) => `Did ${last.text}.`);
    const { subagentId } = (await delegate(pi, "turn 1")).details;
    const results = await pi.calls(
      [2, 3, 4].map((turn) => ["subagent_followup", { subagentId, task: `turn ${turn}` }]),
    );

    expect(results.map(({ details }) => [details.turn, details.report])).toEqual(
      [2, 3, 4].map((turn) => [turn, `Did turn ${turn}.`]),
    );
    expect((await model.waitForRequest("turn 4")).prompts).toEqual(["turn 1", "turn 2", "turn 3", "turn 4"]);
  });

  test("a turn that fails at the provider never returns the previous answer, and the next one works", async () => {
    const { pi, model } = shared;
    model.on("goes well", "The old answer.");
    model.on("goes wrong", { status: 400, error: "Quota spent." });
    model.on("goes well again", "A new answer.");
    const { subagentId } = (await delegate(pi, "goes well")).details;

    for (const result of [
      await sendFollowUp(pi, subagentId, "goes wrong"),
      await pi.call("subagent_output", { subagentId }),
    ]) {
      expect(result.details).toMatchObject({ status: "failed", report: "" });
      expect(result.text).toContain("Quota spent.");
      expect(result.text).not.toContain("The old answer.");
    }
    expect((await sendFollowUp(pi, subagentId, "goes well again")).details.report).toBe("A new answer.");
  });

  test("Esc cancels the turn, and the subagent takes another", async () => {
    const { pi, model } = shared;
    model.on("never ends", { hang: true });
    model.on("after Esc", "Back again.");
    const { subagentId } = (await delegate(pi, "before Esc")).details;
    const call = sendFollowUp(pi, subagentId, "never ends");
    await model.waitForRequest("never ends");
    await pi.abort();

    expect((await call).details).toMatchObject({ status: "cancelled", turn: 2, report: "" });
    expect((await sendFollowUp(pi, subagentId, "after Esc")).details).toMatchObject({ turn: 3, report: "Back again." });
  });

  test("an idle subagent whose worker has exited answers from its saved session", async () => {
    const { pi, model } = shared;
    model.on("remember 7", "Remembered.");
    const { subagentId } = (await delegate(pi, "remember 7")).details;
    for (const worker of pi.workers()) killProcess(worker);
    // Once a new subagent completes, the parent knows of the loss.
    await waitUntil(async () => !(await delegate(pi, "anyone there?")).isError);

    expect((await sendFollowUp(pi, subagentId, "what was it?")).details).toMatchObject({
      status: "completed",
      turn: 2,
    });
    expect((await model.waitForRequest("what was it?")).prompts).toEqual(["remember 7", "what was it?"]);
  });

  test("steer puts a message into the running turn, and returns at once", async () => {
    const { pi, model, fixture } = shared;
    const steered = makeLatch();
    model.on("wander", { after: steered, calls: [["ls", {}]] }, "Went nowhere.");
    model.on("/go north", "Went north.");
    const subagentId = await spawnInBackground(pi, "wander");
    await model.waitForRequest("wander");

    expect(await sendFollowUp(pi, subagentId, "/go north", true)).toMatchObject({
      isError: false,
      details: { status: "running" },
    });
    steered.open();
    await waitUntilSettled(fixture, subagentId);
    expect((await pi.call("subagent_output", { subagentId })).details).toMatchObject({
      turn: 1,
      report: "Went north.",
    });
    expect((await sendFollowUp(pi, subagentId, "too late", true)).isError).toBe(true);
  });

  test("a steering message that comes during the last reply is still answered", async () => {
    const { pi, model, fixture } = shared;
    const steered = makeLatch();
    model.on("almost there", { text: "The end.", hold: steered });
    model.on("one more thing", "The end, and one more thing.");
    const subagentId = await spawnInBackground(pi, "almost there");
    await model.waitForRequest("almost there");
    await sendFollowUp(pi, subagentId, "one more thing", true);
    steered.open();

    await waitUntilSettled(fixture, subagentId);
    expect((await pi.call("subagent_output", { subagentId })).details.report).toContain("and one more thing.");
  });

  test("never starts a new subagent for an id that it cannot reach, or for an empty task", async () => {
    const { pi, model, fixture } = shared;
    const { subagentId } = (await delegate(pi, "short-lived")).details;
    expect((await sendFollowUp(pi, subagentId, " ")).text).toMatch(/empty/);
    await pi.call("subagent_cancel", { subagentId });
    const initialIds = listStoredIds(fixture);

    expect(await sendFollowUp(pi, subagentId, "undelivered")).toMatchObject({
      isError: true,
      text: expect.stringContaining("resumeFrom"),
    });
    for (const id of ["0badc0de", subagentId.slice(0, 6), `../${subagentId}`])
      expect(await sendFollowUp(pi, id, "undelivered")).toMatchObject({
        isError: true,
        text: expect.stringContaining(id),
      });
    expect(model.getRequests("undelivered")).toEqual([]);
    expect(listStoredIds(fixture)).toEqual(initialIds);
  });

  test("keepOpen: false disables follow-ups, but not resumeFrom", async () => {
    const { pi, fixture } = shared;
    fixture.configure({ keepOpen: false });
    onTestFinished(() => fixture.configure({}));
    const { text, details } = await delegate(pi, "just once");
    expect(text).toMatch(new RegExp(`^subagentId: ${details.subagentId}$`, "m"));
    expect((await sendFollowUp(pi, details.subagentId, "again")).isError).toBe(true);
    expect((await delegate(pi, "again", { resumeFrom: details.subagentId })).details.status).toBe("completed");
  });
});

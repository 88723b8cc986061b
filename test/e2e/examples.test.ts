import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { makeLatch, restartPi, ROOT, sharePi, waitUntil, usePi, type Pi } from "../support/harness.ts";
import { CONSOLE_BORDER, makeSpawnCall, useScreen } from "../support/screen.ts";

const getExampleOptions = (name: string) => ({ args: ["-e", join(ROOT, "docs/examples", name)] });

test("a todo completes when its subagent succeeds, and only then", async () => {
  const { pi, model, fixture } = await usePi(getExampleOptions("todos.ts"));
  const getWidgetLines = (pi: Pi) =>
    pi.getEvents("extension_ui_request").findLast((event) => event.method === "setWidget")?.widgetLines;
  const endLatch = makeLatch();
  model.on("Brief of good", { after: endLatch, text: "Found." });
  model.on("Brief of bad", { after: endLatch, status: 400 });
  const started = await pi.calls([
    makeSpawnCall("good", { background: true }),
    makeSpawnCall("bad", { background: true }),
    makeSpawnCall("early"),
  ]);
  const subagentIds = started.map(({ details }) => details.subagentId);
  const todos = started.map(({ details: { subagentId, description } }) => ({
    id: description,
    content: description,
    status: "in_progress",
    subagentId,
  }));
  await pi.call("agent_todo_write", { merge: true, todos });
  expect(getWidgetLines(pi)).toEqual(["[~] good", "[~] bad", "[x] early"]);

  const waiting = pi.call("subagent_wait", { subagentIds });
  await pi.next((event) => event.type === "tool_execution_start");
  endLatch.open();
  await waiting;
  expect(getWidgetLines(pi)).toEqual(["[x] good", "[~] bad", "[x] early"]);
  const restartedPi = await restartPi(fixture, pi, getExampleOptions("todos.ts"));
  expect(await waitUntil(() => getWidgetLines(restartedPi))).toEqual(["[x] good", "[~] bad", "[x] early"]);
});

describe("modes.ts", () => {
  const shared = sharePi(getExampleOptions("modes.ts"));

  test.each(["ask", "plan"])("/%s lets only read-only subagents start, until /build", async (mode) => {
    const { pi } = shared;
    await pi.prompt(`/${mode}`);
    const [writer, reader] = await pi.calls([makeSpawnCall("writer", { role: "implement" }), makeSpawnCall("reader")]);
    expect(writer).toMatchObject({ isError: true, text: expect.stringContaining(mode) });
    expect(reader!.details.status).toBe("completed");
    expect((await pi.call("write", { path: "a.txt", content: "a" })).isError).toBe(true);
    await pi.prompt("/build");
    expect((await pi.call(...makeSpawnCall("writer", { role: "implement" }))).details.status).toBe("completed");
  });
});

test("/review shows its subagent until it ends, and Esc cancels it", async () => {
  const { model, screen } = await useScreen(getExampleOptions("review.ts"));
  const endLatch = makeLatch();
  model.on("changes since HEAD", { text: "One finding.", hold: endLatch });
  await screen.submit("/review");
  await screen.waitForText(CONSOLE_BORDER, "Review since HEAD", "One finding.", "esc cancel");
  endLatch.open();
  await screen.waitForAbsence(CONSOLE_BORDER);
  await screen.waitForText("[review]", "One finding.");

  model.on("changes since v1", { text: "Half a thought", hang: true });
  await screen.submit("/review v1");
  await screen.waitForText(CONSOLE_BORDER, "Half a thought");
  await screen.press("Escape");
  await screen.waitForText("The review was cancelled.");
  await screen.waitForAbsence(CONSOLE_BORDER);
});

test("/review runs without an overlay in RPC mode", async () => {
  const { pi, model } = await usePi(getExampleOptions("review.ts"));
  model.on("changes since HEAD", "One finding.");
  await pi.prompt("/review");
  const sent = await pi.next((event) => event.type === "message_end" && event.message.role === "custom", 0);
  expect(JSON.stringify(sent)).toContain("One finding.");
});

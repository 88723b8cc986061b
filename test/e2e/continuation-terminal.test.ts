// One terminal session, from a cancelled first turn to quitting.
import { afterAll, beforeAll, expect, test } from "vitest";
import { makeTask } from "../support/batches.ts";
import { type Fixture, makeBashReply, makeFixture, makeLatch, PI_CLI, ROOT, waitUntil } from "../support/harness.ts";
import { CONSOLE_BORDER, makeSpawnCall, startTmux } from "../support/screen.ts";
import type { Screen } from "../support/tmux.ts";

/** Its slow `resources_discover` handler keeps Pi's reload box open after this package has attached again. */
const GATE = `import { existsSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
export default (pi) => {
  pi.on("tool_call", async ({ input }, ctx) => {
    if (input.command !== "touch approved") return;
    const answer = ctx.ui.confirm("Run this?", input.command);
    writeFileSync("asked", "");
    if (!(await answer)) return { block: true };
  });
  pi.on("session_start", ({ reason }) => {
    if (reason === "reload") pi.on("resources_discover", () => setTimeout(100));
  });
  pi.on("session_shutdown", async ({ reason }) => {
    if (reason !== "reload") return;
    writeFileSync("reloading", "");
    while (!existsSync("asked")) await setTimeout(10);
  });
};`;

let fixture: Fixture;
let screen: Screen;

beforeAll(async () => {
  fixture = await makeFixture({
    agent: { "gate/package.json": { pi: { extensions: ["gate.js"] } }, "gate/gate.js": GATE },
    settings: { packages: [ROOT, "./gate"] },
  });
  screen = await startTmux(fixture, { shell: true, rows: 100 });
  await screen.type(`node '${PI_CLI}'\n`);
  await screen.waitForPi();
});
afterAll(() => fixture.close());

async function pressInConsole(key: string, expectedText: string) {
  await screen.press("M-a");
  await screen.waitForText("B background");
  await screen.press(key);
  await screen.waitForText(expectedText);
  await screen.press("Escape");
  await screen.waitForAbsence(CONSOLE_BORDER);
}

test("C on a first turn, and then a follow-up runs", async () => {
  const { model } = fixture;
  model.on("Brief of first", { hang: true });
  model.on("try again", ({ prompts }) => `Continued after ${prompts[0]}.`);
  await screen.callTools(makeSpawnCall("first"));
  await model.waitForRequest("Brief of first");
  await pressInConsole("C", "Cancelled ");

  const result = await waitUntil(() => model.requests.find(({ last }) => last.role === "tool")?.last.text);
  expect(result).toContain("Subagent cancelled by the user.");
  await screen.waitForText("Done.");
  await screen.callTools(["subagent_followup", { subagentId: result.slice(-8), task: "try again" }]);
  await screen.waitForText("Continued after Brief of first.");
});

test("B moves a subagent and a batch to the background, and their cards show how they ended", async () => {
  const { model } = fixture;
  const latch = makeLatch();
  model.on("Brief of moved", { after: latch, text: "Report." });
  model.on("[batched]", { after: latch, status: 400, error: "Bad request" });
  await screen.callTools(makeSpawnCall("moved"));
  await model.waitForRequest("Brief of moved");
  await pressInConsole("B", "to the background.");
  await screen.callTools(["multi_task", { action: "run", tasks: [makeTask("batched", "src")] }]);
  await model.waitForRequest("[batched]");
  await pressInConsole("B", "to the background.");
  await screen.waitForText(/spawn_subagent moved\s+→ in the background/, /1 task\s+→ in the background/);

  latch.open();
  await screen.waitForText(/spawn_subagent moved\s+✓ completed/, /1 task\s+✗ failed · batch/);
  await model.waitForRequest("Subagent completed (explore)");
  await model.waitForRequest("Batch failed (batched: failed)");
});

test("/subagents run starts a subagent, whose approval is visible although it arrives during a reload", async () => {
  const { model } = fixture;
  model.on(
    "Create The File",
    { ...makeBashReply("touch approved"), after: waitUntil(() => fixture.exists("reloading")) },
    "Created.",
  );
  await screen.submit("/subagents run implement");
  await screen.waitForText("takes a role and a task");
  await screen.submit("/subagents run implement Create The File");
  await screen.waitForText(/Started \w{8} \(implement\) in the background/);
  await screen.submit("/reload");
  await screen.waitForText("Reloaded", "Run this?", /spawn_subagent moved\s+✓ completed/);
  await screen.press("Enter");
  await model.waitForRequest("Subagent completed (implement)");
  expect(fixture.exists("approved")).toBe(true);
});

test("/new, /resume and /fork ask before they cancel work, and the fork hears of it", async () => {
  const { model } = fixture;
  model.on("left behind", { hang: true });
  await screen.submit("/subagents run explore left behind");
  const request = await model.waitForRequest("left behind");
  const answerPrompt = async (key: string) => {
    await screen.waitForText("Leaving this conversation cancels 1 subagent", "(explore) left behind");
    expect(request.closedAt).toBeUndefined();
    await screen.press(key);
    await screen.waitForAbsence("Leaving this conversation");
  };
  await screen.submit("/new");
  await answerPrompt("Escape");
  await screen.submit("/resume");
  await screen.waitForText("Resume Session", /^› /m);
  await screen.press("Enter");
  await answerPrompt("Escape");
  await screen.submit("/fork");
  await screen.waitForText("Fork from Message");
  await screen.press("Enter");
  await answerPrompt("Enter");

  await screen.waitForText("Forked to new session");
  await waitUntil(() => request.closedAt);
  await screen.press("C-c");
  await screen.submit("What happened?");
  await screen.waitForText(/cancelled.*left behind|left behind.*cancelled/);
  await model.waitForRequest("Subagent cancelled (explore)");
});

test("quitting prints what it cancelled", async () => {
  const { model } = fixture;
  model.on("never ends", { hang: true });
  await screen.submit("/subagents run explore never ends");
  await model.waitForRequest("never ends");
  await screen.submit("/quit");
  await screen.waitForText(/Cancelled 1 subagent:\s+\w{8} \(explore\) never ends\s+To continue, run "pi --session/);
});

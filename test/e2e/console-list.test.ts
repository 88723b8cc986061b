import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { makeLatch, startPi, useFixture } from "../support/harness.ts";
import { CONSOLE_BORDER, makeSpawnCall, startTmux, useScreen } from "../support/screen.ts";

describe("the list", () => {
  test("Alt+A opens it when nothing is live, and Tab adds other conversations, which are read-only", async () => {
    const fixture = await useFixture();
    fixture.model.on("Brief of elsewhere", "The other report.");
    await (await startPi(fixture)).call(...makeSpawnCall("elsewhere"));

    const screen = await startTmux(fixture);
    await screen.press("M-a");
    expect(await screen.waitForText("[CURRENT]", "no subagents yet", "esc close")).not.toContain("D delete");
    await screen.press("Tab");
    await screen.waitForText("[ALL]", /› elsewhere +✓ completed/, "1.1k tokens · $0.0020", "D delete");
    await screen.press("s");
    await screen.waitForText("takes no messages");
    // The letters of a message that was typed anyway are not commands.
    await screen.type("fix docs\t");
    await screen.press("Enter");
    expect(await screen.waitForAbsence("takes no messages")).toContain("› elsewhere");
    await screen.press("x");
    await screen.waitForText("belongs to another session");
    await screen.press("Enter");
    await screen.waitForText("Brief of elsewhere", "The other report.");
    await screen.press("Escape");
    await screen.waitForText("[ALL]");
    await screen.press("Escape");
    await screen.waitForAbsence(CONSOLE_BORDER);
  });

  test("S steers and follows up, C cancels, X terminates, and D deletes only what has ended", async () => {
    const { fixture, model, screen } = await useScreen();
    const readLatch = makeLatch();
    model.on("Brief of one", { calls: [["read", { path: "README.md" }]], hold: readLatch });
    model.on("STEER: look left", "Looked left.");
    model.on("and right", { text: "Looking right", hang: true });
    await screen.callTools(makeSpawnCall("one"));
    await model.waitForRequest("Brief of one");
    await screen.submit("/subagents");
    const id = /(\w{8}) · explore/.exec(await screen.waitForText(/› one +● running · \d+s/))![1]!;

    await screen.press("D");
    await screen.waitForText("still running");
    await screen.press("S");
    await screen.waitForText(`To ${id}:`);
    await screen.submit("look left");
    await screen.waitForText("Sent to");
    readLatch.open();
    await screen.waitForText(/✓ completed · .* idle/);
    await screen.press("d");
    await screen.waitForText("Terminate it first");

    await screen.press("Enter");
    await screen.waitForText("STEER: look left", "Looked left.");
    await screen.press("s");
    await screen.waitForText(`To ${id}:`);
    await screen.submit("and right");
    await screen.waitForText("Queued a new turn", "Looking right", "● running");
    await screen.press("c");
    await screen.waitForText("■ cancelled", `Cancelled ${id}`);
    await screen.press("Escape");
    await screen.waitForText("[CURRENT]");

    await screen.press("x");
    await screen.waitForText(`Terminated ${id}`);
    expect(existsSync(join(fixture.agentDir, "subagents", id))).toBe(true);
    await screen.press("d");
    await screen.waitForText("Deleted 1 record.", "no subagents yet");
    expect(existsSync(join(fixture.agentDir, "subagents", id))).toBe(false);
    // The turn that the user queued never reached the parent.
    expect(model.getRequests("Go ahead")).toHaveLength(2);
  });
});

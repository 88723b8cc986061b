import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { type Call, makeLatch, startPi, waitUntil, useFixture } from "../support/harness.ts";
import { CONSOLE_BORDER, makeSpawnCall, startTmux, useScreen } from "../support/screen.ts";

const makeNumberedRows = (count: number) =>
  Array.from({ length: count }, (_, index) => `row ${index + 1}.`).join("\n\n");
const findTranscriptPath = (runDir: string) =>
  join(
    runDir,
    readdirSync(runDir).find((name) => name.endsWith(".jsonl"))!,
  );
const READ: Call = ["read", { path: "README.md" }];

describe("a transcript", () => {
  test.each(["fullscreen", "regular"])("scrolls, follows and switches in %s mode", async (tuiMode) => {
    const { model, screen } = await useScreen({ settings: { tuiMode } });
    const continueLatch = makeLatch();
    model.on("Brief of first", { text: "First is thinking", hang: true });
    model.on(
      "Brief of second",
      { text: makeNumberedRows(60), calls: [READ] },
      { after: continueLatch, text: "Fresh words", hang: true },
    );
    await screen.callTools(makeSpawnCall("first", { background: true }));
    await screen.waitForText("Done.");
    await screen.callTools(makeSpawnCall("second"));
    await model.waitForRequest("Brief of second", 2);

    await screen.press("M-a");
    await screen.waitForText(/1\/2 second .*● running/, "row 60.", "read README.md");
    expect(await screen.getVariable("mouse_sgr_flag")).toBe("1");
    await screen.press("Home");
    await screen.waitForText("Brief of second", "end follow");
    await screen.type("\x1b[<65;20;10M".repeat(8));
    await screen.waitForAbsence("Brief of second");
    await screen.press("Home", "NPage");
    await screen.waitForText("row 20.");
    continueLatch.open();
    await screen.press("End");
    await screen.waitForText("Fresh words");

    await screen.press("Right");
    await screen.waitForText("2/2 first", "First is thinking");
    await screen.press("Right");
    await screen.waitForText("1/2 second", "Fresh words");
    await screen.press("Escape");
    await screen.waitForAbsence(CONSOLE_BORDER);
    await screen.waitForText("subagent 2 run");
    expect(await screen.getVariable("mouse_sgr_flag")).toBe(tuiMode === "regular" ? "0" : "1");
  });

  test("keeps the scroll position while output is appended", async () => {
    const { model, screen } = await useScreen();
    const continueLatch = makeLatch();
    model.on(
      "Brief of one",
      { text: makeNumberedRows(60), calls: [READ] },
      { after: continueLatch, text: "Fresh words" },
    );
    await screen.callTools(makeSpawnCall("one"));
    await model.waitForRequest("Brief of one", 2);
    await screen.press("M-a");
    await screen.waitForText("row 60.");
    await screen.press("Home");
    await screen.waitForText("row 1.");
    continueLatch.open();
    expect(await screen.waitForText("✓ completed")).toContain("row 1.");
  });

  test("uses the user's keys, renderers and Mermaid setting", async () => {
    const renderer = `import { Text } from "@earendil-works/pi-tui";
      export default (pi) => pi.registerToolRenderer((name, next) =>
        name === "ls" ? { renderCall: () => new Text("MY OWN LS", 0, 0) } : next());`;
    const { model, screen } = await useScreen({
      columns: 160,
      rows: 60,
      settings: { defaultModel: "thinker", defaultThinkingLevel: "high" },
      agent: {
        "keybindings.json": { "app.thinking.toggle": "f2", "app.tools.expand": "f3" },
        "extensions/renderer.ts": renderer,
      },
    });
    const diagram = "```mermaid\ngraph LR\nAlpha --> Beta\n```";
    model.on("Brief of one", { thinking: "Private musing", calls: [READ, ["ls", {}]] }, diagram);
    await screen.callTools(makeSpawnCall("one"));
    await screen.waitForText("Done.");
    await screen.press("M-a");
    const collapsedScreen = await screen.waitForText(
      "f2 thinking",
      "f3 tools",
      "MY OWN LS",
      /Alpha ├─+.│ Beta/,
      "thinker · high",
    );
    expect(collapsedScreen).not.toMatch(/Private musing|A scratch project/);
    await screen.press("F2", "F3");
    await screen.waitForText("Private musing", "A scratch project.");
  });

  test("falls back to the report, the tool calls, and a plain notice", async () => {
    const fixture = await useFixture();
    fixture.model.on("Brief of read", { calls: [READ] }, "The **saved** words.");
    const pi = await startPi(fixture);
    const runSubagent = async (name: string) => (await pi.call(...makeSpawnCall(name))).details;
    const [nothing, calls, report] = [
      await runSubagent("nothing"),
      await runSubagent("read calls"),
      await runSubagent("read report"),
    ];
    await pi.quit();
    for (const { runDir } of [nothing, calls, report]) {
      writeFileSync(findTranscriptPath(runDir), '\0\0{"type":"mess\n{"type":"message"}\n');
    }
    for (const { reportPath } of [nothing, calls]) rmSync(reportPath!);

    const screen = await startTmux(fixture);
    await screen.submit("/subagents");
    await screen.waitForText("[CURRENT]");
    await screen.press("Tab", "Enter");
    await screen.waitForText("The saved words.", "This is the saved report");
    await screen.press("Right");
    await screen.waitForText("Its tool calls", "read README.md");
    await screen.press("Right");
    await screen.waitForText("No reply was recorded");
  });

  test("reads past a damaged message", async () => {
    const fixture = await useFixture();
    fixture.model.on("Brief of one", { text: "Before it.", calls: [READ] }, "After it.");
    const { runDir } = (await (await startPi(fixture)).call(...makeSpawnCall("one"))).details;
    const lines = readFileSync(findTranscriptPath(runDir), "utf8").trimEnd().split("\n");
    const broken = [
      { type: "message" },
      { type: "message", message: { role: "assistant", content: [{ type: "text" }] } },
    ];
    writeFileSync(
      findTranscriptPath(runDir),
      [...lines.toSpliced(-1, 0, ...broken.map((entry) => JSON.stringify(entry))), ""].join("\r\n"),
    );

    const screen = await startTmux(fixture);
    await screen.submit("/subagents");
    await screen.waitForText("[CURRENT]");
    await screen.press("Tab", "Enter");
    await screen.waitForText(/Before it\.[^]*damaged message[^]*damaged message[^]*After it\./);
  });

  test("fits Chinese, emoji and long lines at every width, and keeps the time in the header", async () => {
    const { model, screen } = await useScreen({ columns: 200, settings: { tuiMode: "regular" } });
    const wide = "查找所有权限校验入口🚀".repeat(12);
    model.on(
      "Brief of",
      { calls: [["grep", { pattern: wide }]] },
      { text: `${wide}\n\n${"x".repeat(700)} 完`, hang: true },
    );
    await screen.callTools(makeSpawnCall(wide));
    await screen.waitForText("now: grep");
    await screen.press("M-a");
    await screen.waitForText(/scripted\/main · \w{8} turn 1 · .* tokens/);
    for (const columns of [80, 40, 200]) {
      await screen.resize(columns, 40);
      const top = `╭${"─".repeat(columns - 2)}╮`;
      const hasCompleteFrame = (text: string) =>
        text.split("\n").filter((line) => /^[│├].*[│┤]$/.test(line)).length === 37;
      const text = await screen.waitForScreen(
        (text) => text.includes(top) && hasCompleteFrame(text) && text.includes("完"),
      );
      expect(text).toMatch(/● (running · )?\w+s │/);
      expect(text.includes("scripted/main ·")).toBe(columns === 200);
    }
    await screen.press("Escape");
    await screen.waitForAbsence(CONSOLE_BORDER);
    await screen.resize(40, 40);
    await screen.waitForText(/now: grep.*… · \w+s/);
  });
});

describe("a dialog under the console", () => {
  const dialogExtension = `export default (pi) => {
    pi.on("session_start", (_, { ui }) => void pi.events.on("ming:settled", async () => {
      ui.notify("Answer: " + (await ui.select("Pick one", ["apple", "pear"])));
    }));
  };`;

  test.each(["fullscreen", "regular"])("gets no key until the first Esc in %s mode", async (tuiMode) => {
    const { model, screen } = await useScreen({
      settings: { tuiMode },
      agent: { "extensions/asker.ts": dialogExtension },
    });
    const endLatch = makeLatch();
    model.on("Brief of one", { text: makeNumberedRows(60), hold: endLatch });
    await screen.callTools(makeSpawnCall("one"));
    await screen.waitForText("● running");
    await screen.submit("/subagents");
    await screen.waitForText("[CURRENT]");
    await screen.press("Enter");
    await screen.waitForText("row 60.");
    endLatch.open();
    await screen.waitForText("A question is waiting");
    await screen.press("Down", "Enter", "Home");
    await screen.waitForText("Brief of one");

    await screen.press("Escape");
    await screen.waitForAbsence(CONSOLE_BORDER);
    await screen.waitForText("Pick one", "→ apple");
    await screen.press("Down", "Enter");
    await screen.waitForText("Answer: pear");
    await screen.type("still typing");
    await screen.waitForText("still typing");
  });
});

test("a reload closes the console and disables mouse reporting", async () => {
  const reloadExtension = `export default (pi) => pi.registerCommand("later", { handler: async (_, ctx) => {
    ctx.ui.onTerminalInput((data) => void (data === "!" && ctx.reload()));
  } });`;
  const { screen } = await useScreen({
    settings: { tuiMode: "regular" },
    agent: { "extensions/later.ts": reloadExtension },
  });
  await screen.submit("/later");
  await screen.press("M-a");
  await screen.waitForText("[CURRENT]");
  await screen.type("!");
  await screen.waitForText("Reloaded");
  await waitUntil(async () => (await screen.getVariable("mouse_sgr_flag")) === "0");
  await screen.press("M-a");
  await screen.waitForText("[CURRENT]");
});

import { describe, expect, test } from "vitest";
import { type Call, makeLatch, startPi, waitUntil, useFixture } from "../support/harness.ts";
import { CONSOLE_BORDER, type Screen, makeSpawnCall, startTmux, useScreen } from "../support/screen.ts";

const makeGrepCalls = (name: string, count: number): Call[] =>
  Array.from({ length: count }, (_, index) => ["grep", { pattern: `${name}_${index + 1}_` }]);
const countListedCalls = (text: string, name: string) =>
  text.match(new RegExp(`└ grep .*${name}_\\d+_`, "g"))?.length ?? 0;

/** Waits until the last elapsed time on the screen has changed twice. */
async function waitForTwoTicks(screen: Screen) {
  const seen = new Set<string | undefined>();
  await screen.waitForScreen((text) => seen.add(text.match(/· \d+s\b/g)?.at(-1)).size > 2);
}

describe("a card", () => {
  test("shows the latest calls while it runs, then the status, cost and receipt", async () => {
    const { model, screen } = await useScreen();
    const endLatch = makeLatch();
    const write: Call = ["write", { path: "made.txt", content: "made" }];
    model.on(
      "Brief of one",
      { calls: makeGrepCalls("one", 9) },
      { after: endLatch, calls: [write] },
      "It is **made**.",
    );
    await screen.callTools(makeSpawnCall("one", { role: "implement" }));
    const running = await screen.waitForText(
      "spawn_subagent implement · one",
      /now: grep .*one_9_.* · \d+s/,
      "subagent 1 run",
    );
    expect(countListedCalls(running, "one")).toBe(6);
    expect(running.match(/one_9_/g), "occurrences of the current call").toHaveLength(1);
    await waitForTwoTicks(screen);
    await screen.press("C-o");
    await screen.waitForScreen((text) => countListedCalls(text, "one") === 8);
    await screen.press("C-o");

    endLatch.open();
    await screen.waitForText(
      /✓ completed · [\d.]+s · 3\.3k tokens · \$0\.0060/,
      "It is made.",
      "Files changed: made.txt (added)",
      "subagent 1 idle",
      /Task took [\d.]+s · subagents ran [\d.]+s, peak 1 in parallel/,
    );
    model.on("No subagent this time.", "None needed.");
    await screen.submit("No subagent this time.");
    const later = await screen.waitForScreen((text) => text.includes("None needed.") && !text.includes("Working"));
    expect(later.match(/Task took/g)).toHaveLength(1);
  });

  test("covers a whole batch, with at most 8 calls a task", async () => {
    const { model, screen } = await useScreen({ rows: 50 });
    const endLatch = makeLatch();
    const tasks = ["left", "right", "late"].map((id) => ({ id, kind: "research", task: `Task ${id}`, paths: ["."] }));
    for (const { id } of tasks)
      model.on(`Task ${id}`, { calls: makeGrepCalls(id, 10) }, { after: endLatch, text: `Report ${id}` });
    await screen.callTools(["multi_task", { action: "run", tasks, maxConcurrency: 2 }]);
    const text = await screen.waitForText(
      "left_10_",
      "right_10_",
      "○ queued late",
      "0/3 done",
      "subagent 2 run · 1 queued",
    );
    expect([countListedCalls(text, "left"), countListedCalls(text, "right")]).toEqual([8, 8]);
    endLatch.open();
    await screen.waitForText(/✓ completed · batch \w{8} · 3\/3 done/, "peak 2 in parallel");
    await screen.press("C-o");
    await screen.waitForText("Report late");
  });

  test("is rendered for background work, its notice, a wait, a refusal and a chain", async () => {
    const { model, screen } = await useScreen({ rows: 70 });
    const endLatch = makeLatch();
    model.on("Brief of slow", { after: endLatch, status: 400, error: "Out of luck" });
    await screen.callTools(makeSpawnCall("slow", { background: true }));
    const id = /in the background · (\w{8})/.exec(await screen.waitForText("in the background", "Done."))![1]!;
    await screen.callTools(["subagent_wait", { subagentIds: [id], timeoutMs: 1 }]);
    await screen.waitForText("subagent_wait 1 subagent", "The wait timed out");
    endLatch.open();
    await screen.waitForText("Background work has ended", `✗ failed · ${id} · explore · slow`);

    const chain = ["a", "b"].map((task) => ({ agent: "explore", task }));
    await screen.callTools(["subagent_output", { subagentId: id }], makeSpawnCall("x", { role: "nobody" }), [
      "subagent",
      { chain },
    ]);
    await screen.waitForText("Out of luck", /nobody[^]*nobody/, "subagent 2 steps", /chain \w{8} · 2\/2 done/);
  });

  test("is rendered for a restored session", async () => {
    const fixture = await useFixture();
    const pi = await startPi(fixture);
    await pi.call("repo_search", { task: "Find the entry" });
    const { sessionFile } = await pi.state();
    await pi.quit();
    const screen = await startTmux(fixture, { args: ["--session", sessionFile!] });
    expect(await screen.waitForText("repo_search Find the entry", /✓ completed · .* · \$0\.0020/)).not.toContain(
      "subagent 1",
    );
  });
});

describe("in regular mode", () => {
  const countScreenClears = (screen: Screen) => screen.readOutput().split("\x1b[2J").length;
  const tasks = ["a", "b", "c", "d"].map((name) => ({ agent: "explore", task: `Brief of ${name}` }));

  test.each<[string, Call[]]>([
    ["a card with more calls than the screen has rows", [makeSpawnCall("a")]],
    ["a parallel run", [["subagent", { tasks }]]],
    ["more cards than fit", ["a", "b", "c", "d"].map((name) => makeSpawnCall(name))],
  ])("%s does not make the screen flicker", async (_name, calls) => {
    const { model, screen } = await useScreen({ rows: 24, settings: { tuiMode: "regular" } });
    const continueLatch = makeLatch();
    model.on(
      "Brief of",
      { calls: makeGrepCalls("x", 30) },
      { after: continueLatch, calls: makeGrepCalls("y", 30) },
      { hang: true },
    );
    await screen.press("C-o");
    await screen.callTools(...calls);
    await screen.waitForText("x_30_");
    await waitForTwoTicks(screen);
    const clearCount = countScreenClears(screen);
    continueLatch.open();
    await screen.waitForText("y_30_");
    await waitForTwoTicks(screen);
    expect(countScreenClears(screen)).toBe(clearCount);
  });
});

test("no escape sequence that a subagent writes reaches the terminal", async () => {
  const escapes = "\x1b]0;HIJACK\x07\x1b[41;5mHIJACK\x9b41;5mHIJACK\r&#27;[41;5mHIJACK";
  const { model, screen } = await useScreen({ columns: 160, rows: 60, project: { "trap.txt": escapes } });
  const calls: Call[] = [
    ["read", { path: "trap.txt" }],
    ["grep", { pattern: escapes }],
    ["write", { path: `${escapes}.txt`, content: escapes }],
    [`odd${escapes}`, { [escapes]: escapes }],
  ];
  const diagram = '```mermaid\ngraph LR\nA["#27;[41;5m &#27;[41;5m &#x9b;"] --> B\n```';
  const text = `${escapes}\n\n[link](http://localhost/&#27;]0;HIJACK&#7;) $\\char27[41;5m$\n\n${diagram}`;
  const endLatch = makeLatch();
  model.on("Brief of", { thinking: escapes, text, calls }, { text: `Last ${escapes}`, hold: endLatch });
  await screen.callTools(makeSpawnCall(escapes, { role: "implement" }));
  await screen.waitForText("now: ", "␛]0;HIJACK␇");
  await screen.press("M-a");
  await screen.waitForText(CONSOLE_BORDER, "Last ␛]0;HIJACK␇");
  await screen.press("C-t", "C-o", "Home");
  await screen.waitForText("Brief of ␛");
  await screen.press("End");
  endLatch.open();
  await screen.waitForText("✓ completed");
  await screen.press("Escape");
  await screen.waitForAbsence(CONSOLE_BORDER);
  const id = /\$[\d.]+ · (\w{8})/.exec(await screen.waitForText("✓ completed", "␛]0;HIJACK␇", "Done."))![1]!;
  await screen.submit(`/subagents tail ${id}`);
  await screen.waitForText(`${id} · completed`);
  await screen.submit("/subagents");
  await screen.waitForText("[CURRENT]");

  for (const sequence of ["\x1b]0;HIJACK", "\x1b[41;5m", "\x9b"]) expect(screen.readOutput()).not.toContain(sequence);
  expect(await screen.getVariable("pane_title")).not.toContain("HIJACK");
});

test("no render is requested once the cards have ended and the console is closed", async () => {
  // The probe waits for more than two periods of the 1-second render timers.
  const probe = `export default (pi) => pi.registerCommand("quiet", { handler: async (_, { ui }) => {
    let tui, requestCount = 0;
    ui.setWidget("probe", (instance) => ((tui = instance), { render: () => [], invalidate() {} }));
    await new Promise((resolve) => setTimeout(resolve, 300));
    tui.requestRender = () => requestCount++;
    await new Promise((resolve) => setTimeout(resolve, 2500));
    tui.requestRender = Object.getPrototypeOf(tui).requestRender;
    ui.notify("Redraws: " + requestCount);
  } });`;
  const { model, screen } = await useScreen({ agent: { "extensions/probe.ts": probe } });
  model.on("Brief of background", { hang: true });
  await screen.callTools(makeSpawnCall("quick"), makeSpawnCall("background", { background: true }));
  await screen.waitForText("Task took", "subagent 1 run · 1 idle");
  await waitUntil(() => model.getRequests("Brief of background").length > 0);
  await screen.press("M-a");
  await screen.waitForText("Brief of background");
  await screen.press("Escape");
  await screen.waitForAbsence(CONSOLE_BORDER);
  await screen.submit("/quiet");
  expect(await screen.waitForText("Redraws:")).toContain("Redraws: 0");
});

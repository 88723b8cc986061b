import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { makeLatch, waitUntil, usePi, useFixture } from "../support/harness.ts";
import { type Screen, makeSpawnCall, startTmux, useScreen } from "../support/screen.ts";

const FORMAT = "#{pane_id} #{window_id} #{pane_width} #{pane_active}";

/** Waits until there are `count` panes, and returns them, Pi's first. */
const waitForPanes = (screen: Screen, count: number) =>
  waitUntil(async () => {
    const lines = (await screen.tmux("list-panes", "-s", "-F", FORMAT)).trim().split("\n");
    const rows = lines.map((line) => line.split(" "));
    return (
      rows.length === count &&
      rows.map(([id, window, width, active]) => ({ id: id!, window, width: Number(width), active }))
    );
  });

test("a split follows its subagent, leaves the keyboard with Pi, and closes at the end", async () => {
  const fixture = await useFixture({ subagents: { presentation: "auto", windowsTerminal: { size: 0.4 } } });
  // The tmux server does not know this directory, and no shell may interpret its name.
  const agentDir = join(fixture.root, "it's $HOME #{pane_id} 代理;");
  cpSync(fixture.agentDir, agentDir, { recursive: true });
  fixture.env.PI_CODING_AGENT_DIR = agentDir;
  const screen = await startTmux(fixture, { columns: 200 });
  await screen.tmux("set-environment", "-gu", "PI_CODING_AGENT_DIR");

  const endLatch = makeLatch();
  fixture.model.on(
    "Brief of",
    { text: "Reading now", calls: [["read", { path: "README.md" }]] },
    { after: endLatch, text: "ok" },
  );
  await screen.callTools(makeSpawnCall("one"), makeSpawnCall("two"), makeSpawnCall("three"));
  const [piPane, ...others] = await waitForPanes(screen, 4);
  expect(piPane).toMatchObject({ id: screen.pane, width: 119, active: "1" });
  for (const { id } of others) await screen.waitForScreen((text) => text.includes("Reading now"), "the transcript", id);
  endLatch.open();
  await waitForPanes(screen, 1);
  await screen.waitForText("subagent 3 idle");
});

test("repoSearch has a presentation of its own, here a tab", async () => {
  const config = { subagents: { presentation: "manual" }, repoSearch: { presentation: "tab" } };
  const { model, screen } = await useScreen({ agent: { "ming-core.json": config } });
  model.on(/Brief of|Find it/, { hang: true });
  await screen.callTools(makeSpawnCall("plain"), ["repo_search", { task: "Find it" }]);
  await screen.waitForText("subagent 2 run");
  const [piPane, tab] = await waitForPanes(screen, 2);
  expect(tab!.window).not.toBe(piPane!.window);
  await screen.waitForScreen((text) => text.includes("Find it"), "the brief", tab!.id);
  await screen.press("Escape");
  await waitForPanes(screen, 1);
});

test("a pane that tmux refuses is reported, and the subagent keeps running", async () => {
  const { fixture, screen } = await useScreen({ subagents: { presentation: "split" } });
  await screen.tmux("set-option", "-s", "command-alias[100]", "split-window=no-such-command");
  fixture.model.on("Brief of one", "Still here.");
  await screen.callTools(makeSpawnCall("one"));
  await screen.waitForText("No pane for subagent", "Still here.");
});

test("without panes, the fallback decides", async () => {
  const { pi, fixture } = await usePi();
  const getPresentation = async (subagents: object) => {
    fixture.configure(subagents);
    const { isError, details } = await pi.call(...makeSpawnCall("one"));
    return isError ? "refused" : details.reusable ? "manual" : "inline";
  };
  expect(await getPresentation({})).toBe("manual");
  expect(await getPresentation({ presentation: "inline" })).toBe("inline");
  expect(await getPresentation({ presentation: "auto" })).toBe("inline");
  expect(await getPresentation({ presentation: "split", fallback: "manual" })).toBe("manual");
  expect(await getPresentation({ presentation: "tab", fallback: "error" })).toBe("refused");
});

// Contract tests for the internals of Pi's terminal UI, run by a probe extension in the real Pi.
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/harness.ts";
import { useScreen } from "../support/screen.ts";

const PROBE = `
  import * as Pi from "@earendil-works/pi-coding-agent";
  import { getConversationRenderers, getFocusBelowOverlays } from ${JSON.stringify(join(ROOT, "src/platform/PiInternals.ts"))};

  export default (pi) => {
    const renderCall = () => undefined;
    pi.registerToolRenderer((name, next) => (name === "ls" ? { renderCall } : next()));
    pi.registerMarkdownTransformer((text) => text.toUpperCase());

    pi.registerCommand("renderers", { handler: async (_, { ui }) => {
      const { getToolRenderers, transformers, markdownTheme } = getConversationRenderers(Pi, ui);
      ui.notify("renderers: " + [
        getToolRenderers("ls").renderCall === renderCall,
        transformers.some((transform) => transform("text", { messageType: "assistant" }) === "TEXT"),
        typeof markdownTheme.heading === "function",
      ]);
    } });

    pi.registerCommand("focus", { handler: async (_, { ui }) => {
      const component = { render: () => [], invalidate() {} };
      let tui;
      ui.setWidget("probe", (instance) => ((tui = instance), component));
      const isEditorFocused = "getText" in getFocusBelowOverlays(tui);
      const handle = tui.showOverlay(component);
      const isOverlayFocused = getFocusBelowOverlays(tui) === undefined;
      handle.hide();
      ui.notify("focus: " + [isEditorFocused, isOverlayFocused]);
    } });
  };`;

test("getConversationRenderers and getFocusBelowOverlays find their private methods", async () => {
  const { screen } = await useScreen({ packages: [], agent: { "extensions/probe.ts": PROBE } });
  await screen.submit("/renderers");
  expect(await screen.waitForText("renderers: ")).toContain("renderers: true,true,true");
  await screen.submit("/focus");
  expect(await screen.waitForText("focus: ")).toContain("focus: true,true");
});

import type { ExtensionContext, MarkdownTransformer, ToolRenderers } from "@earendil-works/pi-coding-agent";
import type { MarkdownTheme } from "@earendil-works/pi-tui";
import { getConversationRenderers } from "../../platform/PiInternals.ts";
import type { Pi } from "../../platform/PiModules.ts";
import { splitLongParagraphs } from "../cards/Layout.ts";

/** The tool renderers and Markdown settings that the console shares with the main conversation. */
export interface Renderers {
  readonly getToolRenderers: (toolName: string) => ToolRenderers | undefined;
  readonly transformers: ReadonlyArray<MarkdownTransformer>;
  readonly markdownTheme: MarkdownTheme;
}

const makeBuiltInLookup = (Pi: Pi, cwd: string): Renderers["getToolRenderers"] => {
  const tools = [
    Pi.createReadToolDefinition,
    Pi.createBashToolDefinition,
    Pi.createPowerShellToolDefinition,
    Pi.createEditToolDefinition,
    Pi.createWriteToolDefinition,
    Pi.createGrepToolDefinition,
    Pi.createFindToolDefinition,
    Pi.createLsToolDefinition,
  ].map((createDefinition) => createDefinition(cwd));
  // Each definition is typed for its own arguments, and receives only those.
  return (toolName) => tools.find(({ name }) => name === toolName) as ToolRenderers | undefined;
};

/** Falls back to Pi's public exports for whatever its internals no longer provide. */
export const getRenderers = (Pi: Pi, { ui, cwd }: ExtensionContext): Renderers => {
  const { getToolRenderers, transformers = [], markdownTheme } = getConversationRenderers(Pi, ui);
  return {
    getToolRenderers: getToolRenderers ?? makeBuiltInLookup(Pi, cwd),
    transformers: [splitLongParagraphs, ...transformers],
    markdownTheme: markdownTheme ?? Pi.getMarkdownTheme(),
  };
};

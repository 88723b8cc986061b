// Tool cards as Pi components. The start-up entry imports this file, so it must not import Effect.
import type { AgentToolResult, ExtensionUIContext, Theme, ToolRenderers } from "@earendil-works/pi-coding-agent";
import type { Component, TUI } from "@earendil-works/pi-tui";
import type { Batch } from "../../domain/Batch.ts";
import type { WaitResult } from "../../domain/tools/ToolSchemas.ts";
import type { RunResult } from "../../domain/Run.ts";
import { getMessageText } from "../../shared/Messages.ts";
import { formatCount, truncateLine } from "../../shared/Text.ts";
import type { Pi, PiTui } from "../../platform/PiModules.ts";
import { renderBatchCard, type CardContext, renderResultCard, renderTextCard, renderWaitCard } from "./CardLines.ts";
import type { FinalStates } from "./FinalStates.ts";
import { joinFields, truncateToWidth, splitLongParagraphs, sanitizeText } from "./Layout.ts";

/** The rows that Pi's editor, its footer and a card's frame occupy. */
const RESERVED_ROWS = 13;

interface ViewContext {
  readonly Pi: Pi;
  readonly piTui: PiTui;
  readonly finalStates: FinalStates;
  /** Returns undefined outside the terminal UI. */
  readonly getActiveTui: () => TUI | undefined;
}

/** Persists across the updates of one card. */
interface CardState {
  refreshTimer?: NodeJS.Timeout | undefined;
  lastFrame?: { readonly lines: Array<string>; readonly width: number; readonly expanded: boolean };
}

/** Calls `render` again only after a width change or an invalidation. */
export const makeCachedComponent = (render: (width: number) => Array<string>): Component => {
  let cache: { readonly width: number; readonly lines: Array<string> } | undefined;
  return {
    render: (width) => (cache = cache?.width === width ? cache : { width, lines: render(width) }).lines,
    invalidate: () => (cache = undefined),
  };
};

/** Pi passes its TUI only to component factories, so a temporary widget captures it. */
export const getTui = (ui: ExtensionUIContext): TUI | undefined => {
  let capturedTui: TUI | undefined;
  ui.setWidget("subagents", (tui) => {
    capturedTui = tui;
    return makeCachedComponent(() => []);
  });
  ui.setWidget("subagents", undefined);
  return capturedTui;
};

/** `args` comes from a model and may be incomplete. */
const formatTitle = (theme: Theme, toolName: string, args: unknown): string => {
  const fields = new Map<string, unknown>(Object.entries(args ?? {}));
  const findText = (...names: ReadonlyArray<string>): string | undefined => {
    const value = names.map((name) => fields.get(name)).find((field) => typeof field === "string" && field !== "");
    return typeof value === "string" ? truncateLine(value, 300) : undefined;
  };
  const countItems = (name: string, noun: string): string | false => {
    const list = fields.get(name);
    return Array.isArray(list) && list.length > 0 && formatCount(list.length, noun);
  };
  const subject = joinFields([
    findText("role", "agent", "action"),
    findText("subagentId", "batchId"),
    countItems("tasks", "task") || countItems("chain", "step") || countItems("subagentIds", "subagent"),
    findText("description", "task", "prompt"),
  ]);
  return `${theme.fg("toolTitle", theme.bold(toolName))} ${theme.fg("accent", subject)}`;
};

/** A refusal has no details, and a session may hold those of another package's tool of the same name. */
const renderBody = (
  context: CardContext,
  result: AgentToolResult<unknown>,
  { isError, invalidate }: { readonly isError: boolean; readonly invalidate: () => void },
  finalStates: FinalStates | undefined,
): Array<string> => {
  const { details } = result;
  if (typeof details === "object" && details !== null) {
    // Each cast follows a check of fields that only that result type has.
    if ("subagentId" in details && "totalUsage" in details) {
      const run = details as RunResult;
      return renderResultCard(context, finalStates?.resolveRun(run, invalidate) ?? run);
    }
    if ("batchId" in details && "unclaimedChanges" in details) {
      const batch = details as Batch;
      return renderBatchCard(context, finalStates?.resolveBatch(batch, invalidate) ?? batch);
    }
    if ("runs" in details && "timedOut" in details) return renderWaitCard(context, details as WaitResult);
  }
  return renderTextCard(context, getMessageText(result), isError ? "error" : "toolOutput");
};

/** In regular mode, a change to a line that has scrolled off the top makes Pi clear and redraw the whole screen. */
const isAboveViewport = (piTui: PiTui, tui: TUI | undefined, line: string | undefined): boolean => {
  if (!(tui instanceof piTui.TuiMainScreen) || line === undefined) return false;
  const { previousLines, previousViewportTop } = tui.captureRenderState();
  const text = piTui.stripTerminalSequences(line);
  return !previousLines.slice(previousViewportTop).some((row) => piTui.stripTerminalSequences(row).includes(text));
};

export const makeToolRenderers = (
  { Pi, piTui, finalStates, getActiveTui }: ViewContext,
  toolName: string,
): ToolRenderers => ({
  renderCall: (args, theme) =>
    makeCachedComponent((width) => [truncateToWidth({ piTui, theme, width }, formatTitle(theme, toolName, args))]),
  renderResult: (result, { expanded, isPartial }, theme, toolRow) => {
    // Pi initializes it to an empty object for each tool row.
    const state = toolRow.state as CardState;
    const tui = isPartial ? getActiveTui() : undefined;
    const render = (width: number): Array<string> => {
      const isScrollable = tui === undefined || (expanded && tui.mode === "fullscreen");
      const context: CardContext = {
        piTui,
        theme,
        width,
        expanded,
        now: isPartial ? Date.now() : undefined,
        maxLineCount: isScrollable ? Infinity : tui.terminal.rows - RESERVED_ROWS,
        expandHint: toolRow.keyHint("app.tools.expand", "to expand"),
        renderMarkdown: (text) =>
          new piTui.Markdown(splitLongParagraphs(sanitizeText(text)), 0, 0, Pi.getMarkdownTheme()).render(width),
      };
      // A card with the text so far stays what the model read.
      return renderBody(
        context,
        result,
        toolRow,
        isPartial || toolName === "subagent_output" ? undefined : finalStates,
      );
    };
    clearTimeout(state.refreshTimer);
    if (tui === undefined) return makeCachedComponent(render);
    return makeCachedComponent((width) => {
      // Each render schedules the next, so the timer stops when Pi removes the card.
      clearTimeout(state.refreshTimer);
      state.refreshTimer = setTimeout(toolRow.invalidate, 1000).unref();
      const { lastFrame } = state;
      if (
        lastFrame?.width === width &&
        lastFrame.expanded === expanded &&
        isAboveViewport(piTui, tui, lastFrame.lines[0])
      ) {
        return lastFrame.lines;
      }
      state.lastFrame = { lines: render(width), width, expanded };
      return state.lastFrame.lines;
    });
  },
});

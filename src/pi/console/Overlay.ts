import type { Component, Focusable, TUI } from "@earendil-works/pi-tui";
import * as Effect from "effect/Effect";
import * as Queue from "effect/Queue";
import type * as Scope from "effect/Scope";
import { getFocusBelowOverlays } from "../../platform/PiInternals.ts";
import type { PiTui } from "../../platform/PiModules.ts";
import { getTui } from "../cards/Cards.ts";
import { type RenderContext, truncateToWidth } from "../cards/Layout.ts";
import type { PiSession } from "../PiSession.ts";

const ENABLE_MOUSE_REPORTING = "\x1b[?1000h\x1b[?1006h";
const DISABLE_MOUSE_REPORTING = "\x1b[?1006l\x1b[?1000l";
const LINES_PER_WHEEL_STEP = 3;
const MIN_HEIGHT = 8;

export type InputEvent =
  { readonly _tag: "Key"; readonly data: string } | { readonly _tag: "Wheel"; readonly lineDelta: number };

/** One screen of the console. */
interface Page {
  readonly renderHeader: (context: RenderContext) => string;
  /** `rowCount` is the height between the header and the footer. */
  readonly renderBody: (context: RenderContext, rowCount: number) => ReadonlyArray<string>;
  readonly renderFooter: (context: RenderContext) => ReadonlyArray<string>;
  /** Called after a theme change. */
  readonly invalidate?: () => void;
}

export interface Overlay {
  readonly tui: TUI;
  readonly piTui: PiTui;
  readonly takeInput: Effect.Effect<InputEvent>;
  readonly setPage: (page: Page) => Effect.Effect<void>;
  /** Shows `page` until the scope closes, and then the previous one. */
  readonly pushPage: (page: Page) => Effect.Effect<void, never, Scope.Scope>;
  readonly requestRender: Effect.Effect<void>;
  /** Whether a dialog is waiting under the overlay. */
  readonly isDialogOpen: () => boolean;
}

const renderFrame = (outerContext: RenderContext, height: number, page: Page): Array<string> => {
  const context = { ...outerContext, width: Math.max(1, outerContext.width - 4) };
  const { piTui, theme, width } = context;
  const sideBorder = theme.fg("border", "│");
  const renderRule = (left: string, right: string): string => theme.fg("border", left + "─".repeat(width + 2) + right);
  const renderRow = (line: string): string => {
    const padding = width - piTui.visibleWidth(line);
    const text = padding < 0 ? piTui.truncateToWidth(line, width, "…", true) : line + " ".repeat(padding);
    return `${sideBorder} ${text}\x1b[0m ${sideBorder}`;
  };
  const footer = page.renderFooter(context);
  const rowCount = Math.max(1, height - 5 - footer.length);
  const body = page.renderBody(context, rowCount);
  return [
    renderRule("╭", "╮"),
    renderRow(truncateToWidth(context, page.renderHeader(context))),
    renderRule("├", "┤"),
    ...Array.from({ length: rowCount }, (_, index) => renderRow(body[index] ?? "")),
    renderRule("├", "┤"),
    ...footer.map(renderRow),
    renderRule("╰", "╯"),
  ];
};

const parseInput = (data: string): InputEvent | undefined => {
  if (!data.startsWith("\x1b[<")) return { _tag: "Key", data };
  // An SGR mouse report. Buttons 64 and 65 are the wheel; the masked bits are modifier keys.
  const button = Number.parseInt(data.slice(3)) & 0b1000011;
  if (button !== 64 && button !== 65) return undefined;
  return { _tag: "Wheel", lineDelta: (button === 64 ? -1 : 1) * LINES_PER_WHEEL_STEP };
};

/**
 * Covers Pi's screen and holds the keyboard focus until the scope closes. It does not use `ui.custom`, which counts as a
 * prompt: Pi emits no `ui_prompt_start` for a dialog that opens during another prompt.
 */
export const openOverlay = Effect.fnUntraced(function* ({ ctx: { ui }, piTui, isDialogOpen }: PiSession) {
  const tui = getTui(ui);
  if (tui === undefined) return yield* Effect.die("ui.setWidget did not provide a TUI");
  const inputs = yield* Queue.unbounded<InputEvent>();
  let page: Page | undefined;
  let isClosed = false;
  let isFocused = false;
  /** The last component that took the focus from the overlay. It receives the focus when the overlay closes. */
  let pendingFocus: Component | null | undefined;

  // Pi focuses a dialog that opens under the overlay, where the user would answer it without seeing it.
  const restoreFocus = (): void => {
    const focusedComponent = isClosed ? undefined : getFocusBelowOverlays(tui);
    if (focusedComponent === undefined) return;
    pendingFocus = focusedComponent;
    tui.setFocus(component);
  };

  const component: Component & Focusable = {
    get focused() {
      return isFocused;
    },
    set focused(value) {
      isFocused = value;
      if (!value) queueMicrotask(restoreFocus);
    },
    // The last row is left to Pi's footer, which has the subagent counts.
    render: (width) =>
      page ? renderFrame({ piTui, theme: ui.theme, width }, Math.max(MIN_HEIGHT, tui.terminal.rows - 1), page) : [],
    invalidate: () => page?.invalidate?.(),
    handleInput: (data) => {
      const input = parseInput(data);
      if (input) Queue.offerUnsafe(inputs, input);
    },
    handleMouse: ({ type, wheelDelta = 0 }) =>
      type === "wheel" ? { handled: Queue.offerUnsafe(inputs, { _tag: "Wheel", lineDelta: wheelDelta }) } : undefined,
  };

  yield* Effect.acquireRelease(
    Effect.sync(() => tui.showOverlay(component, { width: "100%", anchor: "top-center" })),
    (handle) =>
      Effect.sync(() => {
        isClosed = true;
        handle.hide();
        if (pendingFocus !== undefined && getFocusBelowOverlays(tui) !== undefined) tui.setFocus(pendingFocus);
      }),
  );
  // In fullscreen mode Pi enables mouse reporting itself, and needs it after the overlay has closed.
  if (tui.mode !== "fullscreen") {
    yield* Effect.acquireRelease(
      Effect.sync(() => tui.terminal.write(ENABLE_MOUSE_REPORTING)),
      () => Effect.sync(() => tui.terminal.write(DISABLE_MOUSE_REPORTING)),
    );
  }

  const swapPage = (nextPage: Page): Effect.Effect<Page | undefined> =>
    Effect.sync(() => {
      const previousPage = page;
      page = nextPage;
      tui.requestRender();
      return previousPage;
    });

  return {
    tui,
    piTui,
    isDialogOpen,
    takeInput: Queue.take(inputs),
    requestRender: Effect.sync(() => tui.requestRender()),
    setPage: (nextPage) => Effect.asVoid(swapPage(nextPage)),
    pushPage: (nextPage) =>
      Effect.asVoid(Effect.acquireRelease(swapPage(nextPage), (previousPage) => swapPage(previousPage ?? nextPage))),
  } satisfies Overlay;
});

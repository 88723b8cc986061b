import type { Input, Keybinding, KeyId } from "@earendil-works/pi-tui";
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import { isSettled } from "../../shared/Status.ts";
import { truncateLine } from "../../shared/Text.ts";
import { joinFields, type RenderContext, wrapText } from "../cards/Layout.ts";
import {
  type Action,
  cancelRun,
  type ConsoleServices,
  findControllableRun,
  moveToBackground,
  sendMessage,
  terminateRun,
} from "./Actions.ts";
import type { Overlay } from "./Overlay.ts";

const MAX_MESSAGE_LINES = 3;
const MAX_MESSAGE_LENGTH = 400;
const MAX_HINT_LINES = 3;

export type KeyHint = readonly [keys: string, label: string];

const STATE_HINTS: Partial<Record<FooterState["_tag"], ReadonlyArray<KeyHint>>> = {
  Discarding: [["enter", "continue"]],
  Confirming: [
    ["Y", "yes"],
    ["N", "no"],
  ],
};

const INPUT_HINTS: ReadonlyArray<KeyHint> = [
  ["enter", "send"],
  ["esc", "discard"],
];

/** The footer and the key handling that every page of the console shares. */
export interface Controls {
  readonly matchesKey: (data: string, key: KeyId) => boolean;
  /** Case-insensitive. */
  readonly matchesLetter: (data: string, letter: "a" | "w" | "u" | "v" | "y" | "b" | "s" | "c" | "x" | "d") => boolean;
  readonly matchesBinding: (data: string, binding: Keybinding) => boolean;
  readonly renderFooter: (context: RenderContext, hints: ReadonlyArray<KeyHint>) => Array<string>;
  readonly showMessage: (text: string) => Effect.Effect<void>;
  /** Asks in the footer. Any key but `Y` declines. */
  readonly confirm: (question: string) => Effect.Effect<boolean>;
  readonly clearMessage: Effect.Effect<void>;
  /** Starts `action` and shows its result. The action continues if the console is closed. */
  readonly forkAction: (action: Action) => Effect.Effect<void, never, ConsoleServices>;
  /** Handles `S`, `C`, `X` and `B`. */
  readonly handleActionKey: (data: string, subagentId: string) => Effect.Effect<void, never, ConsoleServices>;
}

type FooterState =
  | { readonly _tag: "Hints" }
  | { readonly _tag: "Message"; readonly text: string; readonly color: "text" | "error" }
  | { readonly _tag: "Confirming"; readonly text: string; readonly color: "warning" }
  | { readonly _tag: "Editing"; readonly input: Input }
  | { readonly _tag: "Discarding"; readonly text: string; readonly color: "error" };

/** Joins the lines of `text`, so that more of it fits into `MAX_MESSAGE_LINES`. */
const formatMessage = (text: string): string => truncateLine(joinFields(text.split("\n")), MAX_MESSAGE_LENGTH);

const renderHints = ({ piTui, theme, width }: RenderContext, hints: ReadonlyArray<KeyHint>): Array<string> => {
  const lines: Array<string> = [];
  for (const [keys, label] of hints) {
    if (keys === "") continue;
    const hint = `${theme.fg("accent", keys)} ${theme.fg("muted", label)}`;
    const extendedLine = `${lines.at(-1)}  ${hint}`;
    if (lines.length > 0 && piTui.visibleWidth(extendedLine) <= width) lines.splice(-1, 1, extendedLine);
    else lines.push(hint);
  }
  return lines.slice(0, MAX_HINT_LINES);
};

export const makeControls = (overlay: Overlay, actionScope: Scope.Scope): Controls => {
  const { piTui } = overlay;
  let footerState: FooterState = { _tag: "Hints" };

  const setFooter = (state: FooterState): Effect.Effect<void> =>
    Effect.suspend(() => {
      footerState = state;
      return overlay.requestRender;
    });
  const clearMessage = setFooter({ _tag: "Hints" });

  /** The result of an earlier action does not replace an input in progress. */
  const showMessage = (text: string, color: "text" | "error" = "text"): Effect.Effect<void> =>
    Effect.suspend(() =>
      footerState._tag !== "Hints" && footerState._tag !== "Message"
        ? Effect.void
        : setFooter({ _tag: "Message", text, color }),
    );

  const forkAction: Controls["forkAction"] = (action) =>
    action.pipe(
      Effect.matchEffect({ onSuccess: showMessage, onFailure: (error) => showMessage(error.message, "error") }),
      Effect.forkIn(actionScope),
      Effect.asVoid,
    );

  /** Returns an empty string after Esc. */
  const readLine = Effect.fnUntraced(function* (prompt: string) {
    const input = new piTui.Input({ prompt });
    const submissions: Array<string> = [];
    input.focused = true;
    input.onSubmit = (text) => submissions.push(text);
    input.onEscape = () => submissions.push("");
    while (submissions.length === 0) {
      yield* setFooter({ _tag: "Editing", input });
      const event = yield* overlay.takeInput;
      if (event._tag === "Key") input.handleInput(event.data);
    }
    yield* clearMessage;
    return submissions.join("").trim();
  });

  /** The user may already be typing the message, and its letters must not be handled as `X` or `D`. */
  const discardLine = Effect.fnUntraced(function* (reason: string) {
    yield* setFooter({ _tag: "Discarding", text: reason, color: "error" });
    yield* Effect.repeat(overlay.takeInput, {
      until: (event) =>
        event._tag === "Key" && (piTui.matchesKey(event.data, "escape") || piTui.matchesKey(event.data, "enter")),
    });
    yield* clearMessage;
  });

  const promptForMessage = Effect.fnUntraced(function* (subagentId: string) {
    const run = yield* Effect.orElseSucceed(findControllableRun(subagentId), () => undefined);
    if (run === undefined || (isSettled(run) && !run.reusable)) {
      return yield* discardLine(`Subagent ${subagentId} takes no messages: it has ended, or is another session's.`);
    }
    const text = yield* readLine(`To ${subagentId}: `);
    if (text !== "") yield* forkAction(sendMessage(subagentId, text));
  });

  const matchesLetter: Controls["matchesLetter"] = (data, letter) =>
    piTui.matchesKey(data, letter) || piTui.matchesKey(data, `shift+${letter}`);

  return {
    matchesKey: piTui.matchesKey,
    matchesLetter,
    matchesBinding: (data, binding) => piTui.getKeybindings().matches(data, binding),
    showMessage,
    confirm: Effect.fnUntraced(function* (question) {
      yield* setFooter({ _tag: "Confirming", text: question, color: "warning" });
      const input = yield* overlay.takeInput;
      yield* clearMessage;
      return input._tag === "Key" && matchesLetter(input.data, "y");
    }),
    clearMessage,
    forkAction,
    renderFooter: (context, hints) => {
      const state = footerState;
      if (state._tag === "Editing") return [...state.input.render(context.width), ...renderHints(context, INPUT_HINTS)];
      const messageLines = state._tag === "Hints" ? [] : wrapText(context, state.color, formatMessage(state.text));
      return [
        ...(overlay.isDialogOpen() ? wrapText(context, "warning", "A question is waiting behind this window.") : []),
        ...messageLines.slice(0, MAX_MESSAGE_LINES),
        ...renderHints(context, STATE_HINTS[state._tag] ?? hints),
      ];
    },
    handleActionKey: Effect.fnUntraced(function* (data, subagentId) {
      if (matchesLetter(data, "c")) {
        yield* showMessage(`Cancelling ${subagentId}…`);
        yield* forkAction(cancelRun(subagentId));
      } else if (matchesLetter(data, "x")) {
        yield* showMessage(`Terminating ${subagentId}…`);
        yield* forkAction(terminateRun(subagentId));
      } else if (matchesLetter(data, "b")) yield* forkAction(moveToBackground(subagentId));
      else if (matchesLetter(data, "s")) yield* promptForMessage(subagentId);
    }),
  };
};

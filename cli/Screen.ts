// Serializes the use of stderr while subagents run: messages, dialogs, and a live region below them on a terminal.
import * as Effect from "effect/Effect";
import * as Ref from "effect/Ref";
import * as Semaphore from "effect/Semaphore";
import type { UserCallbacks } from "../services/UserInterface.ts";
import { escapeControlCharacters } from "../src/shared/Text.ts";
import { showDialog } from "./Dialogs.ts";
import { printError, writeError } from "./Output.ts";

export interface Screen extends UserCallbacks {
  /** Whether stderr supports `drawLiveRegion`. */
  readonly canRedraw: boolean;
  readonly drawLiveRegion: (lines: ReadonlyArray<string>) => Effect.Effect<void>;
  readonly printMessage: (text: string) => Effect.Effect<void>;
}

// With wrapping off the terminal truncates each line, so the row count does not depend on character widths.
const WRAP_OFF = "\x1b[?7l";
const WRAP_ON = "\x1b[?7h";
const ERASE_BELOW = "\x1b[J";
const DEFAULT_TERMINAL_ROWS = 24;

export const makeScreen: Effect.Effect<Screen> = Effect.gen(function* () {
  const isTerminal = process.stderr.isTTY;
  const withLock = (yield* Semaphore.make(1)).withPermits(1);
  const liveRowCount = yield* Ref.make(0);

  const replaceLiveRegion = Effect.fnUntraced(function* (lines: ReadonlyArray<string>) {
    const visibleLines = lines.slice(-Math.max(1, (process.stderr.rows || DEFAULT_TERMINAL_ROWS) - 1));
    const previousRowCount = yield* Ref.getAndSet(liveRowCount, visibleLines.length);
    if (previousRowCount + visibleLines.length === 0) return;
    const cursorUp = previousRowCount === 0 ? "" : `\r\x1b[${previousRowCount}A`;
    const text = visibleLines.map((line) => `${line}\n`).join("");
    yield* writeError(`${cursorUp}${ERASE_BELOW}${WRAP_OFF}${text}${WRAP_ON}`);
  }, Effect.uninterruptible);

  const withClearedRegion = <A>(effect: Effect.Effect<A>): Effect.Effect<A> =>
    withLock(Effect.andThen(replaceLiveRegion([]), effect));
  const printMessage = (text: string): Effect.Effect<void> => withClearedRegion(printError(text));

  return {
    canRedraw: isTerminal && process.env.TERM !== "dumb",
    drawLiveRegion: (lines) => withLock(replaceLiveRegion(lines)),
    printMessage,
    tell: (message, level) =>
      printMessage(escapeControlCharacters(level === "info" ? message : `${level}: ${message}`)),
    ask: isTerminal ? (dialog) => withClearedRegion(showDialog(dialog)) : undefined,
  };
});

// Dialogs on the controlling terminal. `effect/cli/Prompt` uses stdin and stdout, which carry the prompt and the report.
import { openSync } from "node:fs";
import { createInterface } from "node:readline";
import { ReadStream } from "node:tty";
import * as Effect from "effect/Effect";
import * as Option from "effect/Option";
import type { Answer, Dialog } from "../src/domain/WorkerProtocol.ts";
import { escapeControlCharacters, truncateLine } from "../src/shared/Text.ts";
import { applyStyle, printError, writeError } from "./Output.ts";

const TERMINAL_DEVICE = process.platform === "win32" ? "\\\\.\\CONIN$" : "/dev/tty";

/** The terminal stays in canonical mode, so that Ctrl+C still sends SIGINT. */
const awaitLine = (input: ReadStream): Effect.Effect<string | null> =>
  Effect.callback((resume) => {
    createInterface({ input, terminal: false })
      .once("line", (line) => resume(Effect.succeed(line)))
      .once("close", () => resume(Effect.as(writeError("\n"), null)))
      .once("error", () => resume(Effect.succeed(null)));
  });

/** Succeeds with `null` at end of input, or if the process has no controlling terminal. */
const readLine = (prompt: string): Effect.Effect<string | null> =>
  Effect.acquireUseRelease(
    Effect.try(() => new ReadStream(openSync(TERMINAL_DEVICE, "r"))),
    (input) =>
      writeError(prompt).pipe(
        Effect.andThen(awaitLine(input)),
        Effect.onInterrupt(() => writeError("\n")),
      ),
    (input) => Effect.sync(() => input.destroy()),
  ).pipe(Effect.orElseSucceed(() => null));

const parseAnswer = (dialog: Dialog, line: string): Option.Option<Answer> => {
  const input = line.trim().toLowerCase();
  switch (dialog._tag) {
    case "Input":
      return Option.some(line);
    case "Confirm":
      return /^(y|yes|n|no|)$/.test(input) ? Option.some(input.startsWith("y")) : Option.none();
    case "Select":
      if (input === "") return Option.some(null);
      return Option.fromUndefinedOr(
        dialog.options.find((option, index) => input === String(index + 1) || input === option.toLowerCase()),
      );
  }
};

const formatDialog = (dialog: Dialog): { readonly body: ReadonlyArray<string>; readonly prompt: string } => {
  switch (dialog._tag) {
    case "Input":
      return { body: dialog.placeholder ? [`(${dialog.placeholder})`] : [], prompt: "> " };
    case "Confirm":
      return { body: [dialog.message], prompt: "Yes or no? [y/N] " };
    case "Select":
      return {
        body: dialog.options.map((option, index) => `  ${index + 1}. ${truncateLine(option, 500)}`),
        prompt: "Option number, or Enter for none: ",
      };
  }
};

/** Repeats the prompt until the input is a valid answer. */
export const showDialog = Effect.fnUntraced(function* (dialog: Dialog): Effect.fn.Return<Answer> {
  const { body, prompt } = formatDialog(dialog);
  const title = applyStyle("bold", escapeControlCharacters(dialog.title), process.stderr);
  yield* printError([title, ...body.map(escapeControlCharacters)].join("\n"));
  while (true) {
    const line = yield* readLine(prompt);
    if (line === null) return null;
    const answer = parseAnswer(dialog, line);
    if (Option.isSome(answer)) return answer.value;
  }
});

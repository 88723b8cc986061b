// Results go to stdout and everything else to stderr. Each effect completes when its write has been flushed.
import { styleText } from "node:util";
import * as Data from "effect/Data";
import * as Effect from "effect/Effect";
import type { HasStatus } from "../src/shared/Status.ts";
import { escapeControlCharacters } from "../src/shared/Text.ts";

/** The reader of stdout has exited, as `head` does. */
export class PipeClosed extends Data.TaggedError("PipeClosed") {}

export class OutputFailed extends Data.TaggedError("OutputFailed")<{ readonly message: string }> {}

/** Exit code 1, for a failure that the command's output has already described. */
export class CommandFailed extends Data.TaggedError("CommandFailed") {}

/** Exit code 3: a subagent ended its turn with a question. */
export class InputNeeded extends Data.TaggedError("InputNeeded") {}

/** Fails with the error that selects the exit code of `status`. */
export const checkExitStatus = ({ status }: HasStatus): Effect.Effect<void, CommandFailed | InputNeeded> => {
  if (status === "completed") return Effect.void;
  return Effect.fail(status === "needs_input" ? new InputNeeded() : new CommandFailed());
};

export type OutputError = PipeClosed | OutputFailed;

export type Style = Parameters<typeof styleText>[0];

/** `styleText` returns `text` unchanged unless `stream` is a terminal with colour enabled, so `NO_COLOR` applies. */
export const applyStyle = (style: Style, text: string, stream: NodeJS.WriteStream = process.stdout): string =>
  styleText(style, text, { stream });

const appendNewline = (text: string): string => (text === "" || text.endsWith("\n") ? text : `${text}\n`);

const writeText = (stream: NodeJS.WriteStream, text: string): Effect.Effect<void, NodeJS.ErrnoException> =>
  Effect.callback((resume) => {
    stream.write(text, (error) => resume(error ? Effect.fail(error) : Effect.void));
  });

export const printText = (text: string): Effect.Effect<void, OutputError> =>
  Effect.mapError(writeText(process.stdout, appendNewline(text)), (error) =>
    error.code === "EPIPE" || error.code === "ECONNRESET"
      ? new PipeClosed()
      : new OutputFailed({ message: `Writing to standard output failed: ${error.message}` }),
  );

/** Waits for the writes of `Console`, which are asynchronous for a pipe on some platforms. */
export const flushOutput: Effect.Effect<void> = Effect.ignore(writeText(process.stdout, ""));

/** A pipe may end in a terminal too, so only `--json` prints a report's control characters. CRLF is preserved. */
export const escapeReport = (report: string): string => report.split("\r\n").map(escapeControlCharacters).join("\r\n");

/** `JSON.stringify` escapes the C0 control characters but not C1, which some terminals interpret. */
export const printJson = (value: unknown): Effect.Effect<void, OutputError> =>
  printText(
    JSON.stringify(value, null, 2).replace(/[\x7f-\x9f]/g, (control) => `\\u00${control.charCodeAt(0).toString(16)}`),
  );

/** A closed stderr does not stop the command. */
export const writeError = (text: string): Effect.Effect<void> => Effect.ignore(writeText(process.stderr, text));

export const printError = (text: string): Effect.Effect<void> => writeError(appendNewline(text));

type Row = ReadonlyArray<string>;

interface TableOptions {
  readonly header?: Row;
  /** Applied after padding, because escape sequences have no width. */
  readonly styleCell?: (cell: string, columnIndex: number) => string;
}

export const formatTable = (rows: ReadonlyArray<Row>, { header, styleCell }: TableOptions = {}): string => {
  const allRows = header === undefined ? rows : [header, ...rows];
  const columnWidths: Array<number> = [];
  for (const row of allRows) {
    for (const [index, cell] of row.entries()) columnWidths[index] = Math.max(columnWidths[index] ?? 0, cell.length);
  }
  const formatRow = (row: Row): string => {
    const cells = row.map((cell, index) => (index === row.length - 1 ? cell : cell.padEnd(columnWidths[index] ?? 0)));
    if (row === header) return applyStyle("bold", cells.join("  "));
    return (styleCell ? cells.map(styleCell) : cells).join("  ").trimEnd();
  };
  return allRows.map(formatRow).join("\n");
};

// Layout helpers for cards and the console. The start-up entry imports this file, so it must not import Effect.
import type { Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import type { Run } from "../../domain/Run.ts";
import { formatTurnWarnings } from "../../domain/format/Answer.ts";
import { formatReceipt } from "../../domain/format/Receipt.ts";
import { truncateLine, formatDuration, escapeControlCharacters } from "../../shared/Text.ts";
import { formatConsoleAction, formatWorktreeState, formatWorktreeWarnings } from "../../domain/format/Worktree.ts";
import type { PiTui } from "../../platform/PiModules.ts";

export interface RenderContext {
  readonly piTui: PiTui;
  readonly theme: Theme;
  readonly width: number;
}

const STATUS_ICONS: Readonly<Record<string, readonly [string, ThemeColor]>> = {
  queued: ["○", "muted"],
  running: ["●", "accent"],
  completed: ["✓", "success"],
  succeeded: ["✓", "success"],
  needs_input: ["?", "warning"],
  failed: ["✗", "error"],
  terminated: ["✗", "error"],
  cancelled: ["■", "warning"],
  aborted: ["■", "warning"],
};

/** The icon of `status` followed by `text`, in the status's color. */
export const formatBadge = (theme: Theme, status: string, text = ` ${status}`): string => {
  const [icon, color] = STATUS_ICONS[status] ?? ["–", "muted"];
  return theme.fg(color, icon + text);
};

/** Empty and absent fields are omitted. */
export type Fields = ReadonlyArray<string | false | undefined>;

export const joinFields = (fields: Fields): string => fields.filter(Boolean).join(" · ");

/** For a duration that is rendered once a second. */
export const formatWholeSeconds = (ms: number): string => formatDuration(ms).replace(/\.\ds$/, "s");

/** The run time so far, or undefined if the work never started. */
export const formatElapsed = (
  { startedAt, endedAt }: Pick<Run, "startedAt" | "endedAt">,
  now: number,
): string | undefined => {
  if (startedAt === undefined) return undefined;
  return endedAt === undefined ? formatWholeSeconds(now - startedAt) : formatDuration(endedAt - startedAt);
};

export const truncateToWidth = ({ piTui, width }: RenderContext, line: string): string =>
  // Truncation emits a full SGR reset, which would also clear a card's background.
  piTui.truncateToWidth(line, Math.max(0, width), "…").replaceAll("\x1b[0m", "\x1b[22;23;39m");

/** Laying out a longer text blocks Pi's event loop. */
const MAX_TEXT_LENGTH = 100_000;

/** Escapes control characters in untrusted `text`, and truncates it to `MAX_TEXT_LENGTH`. */
export const sanitizeText = (text: string): string =>
  escapeControlCharacters(text.slice(0, MAX_TEXT_LENGTH)) +
  (text.length > MAX_TEXT_LENGTH ? `\n\n… ${text.length - MAX_TEXT_LENGTH} more characters` : "");

const MAX_PARAGRAPH_LENGTH = 3000;
const PARAGRAPH_CHUNK = new RegExp(`[^]{1,${MAX_PARAGRAPH_LENGTH}}`, "gu");

/** A looping model writes very long paragraphs, and parsing one can take quadratic time. */
export const splitLongParagraphs = (markdown: string): string => {
  let isInCodeFence = false;
  let paragraphLength = 0;
  const splitLine = (line: string): string => {
    if (/^\s*(```|~~~)/.test(line)) isInCodeFence = !isInCodeFence;
    // A blank line, a table row and a list item each start a new paragraph.
    if (isInCodeFence || /^\s*($|\||([-*+]|\d+\.) )/.test(line)) paragraphLength = 0;
    paragraphLength += line.length;
    if (isInCodeFence || paragraphLength <= MAX_PARAGRAPH_LENGTH) return line;
    paragraphLength = line.length;
    return `\n${line.replace(PARAGRAPH_CHUNK, "$&\n\n").trimEnd()}`;
  };
  return markdown.length <= MAX_PARAGRAPH_LENGTH ? markdown : markdown.split("\n").map(splitLine).join("\n");
};

/** Sanitizes, wraps and colors untrusted `text`. */
export const wrapText = ({ piTui, theme, width }: RenderContext, color: ThemeColor, text: string): Array<string> =>
  piTui
    .wrapTextWithAnsi(sanitizeText(text).replaceAll("\t", "   "), Math.max(1, width))
    .map((line) => theme.fg(color, line));

export const renderIndented = <P extends RenderContext>(
  context: P,
  columnCount: number,
  render: (context: P) => ReadonlyArray<string>,
): Array<string> =>
  render({ ...context, width: context.width - columnCount }).map((line) => " ".repeat(columnCount) + line);

/** The error, receipt, outputs and notes of a settled turn. */
export const renderOutcome = (context: RenderContext, run: Run): Array<string> => [
  ...(run.error === undefined ? [] : wrapText(context, "error", run.error.slice(0, 2000))),
  ...(run.question === undefined ? [] : wrapText(context, "warning", `Question: ${run.question.slice(0, 2000)}`)),
  ...(run.structuredOutput === undefined
    ? []
    : wrapText(context, "muted", `Structured output: ${truncateLine(JSON.stringify(run.structuredOutput), 500)}`)),
  ...[
    ...(run.receipt === undefined ? [] : formatReceipt(run.receipt, run.turn)),
    ...run.outputs.map(({ name, path, exists }) => `Output ${name}: ${exists ? path : "missing"}`),
    ...(run.findingsPath === undefined ? [] : [`Findings: ${run.findingsPath}`]),
    ...formatWorktreeState(run, formatConsoleAction),
  ].flatMap((line) => wrapText(context, "muted", line)),
  ...[...formatTurnWarnings(run), ...run.notes, ...(run.worktree ? formatWorktreeWarnings(run.worktree) : [])].flatMap(
    (note) => wrapText(context, "warning", note),
  ),
];

/** Aligns `left` and `right` to the two ends of a line. Only `left` is truncated. */
export const justifyLine = (context: RenderContext, left: string, right: string): string => {
  const leftWidth = context.width - context.piTui.visibleWidth(right);
  const leftText = truncateToWidth({ ...context, width: leftWidth - 2 }, left);
  return leftText + " ".repeat(Math.max(0, leftWidth - context.piTui.visibleWidth(leftText))) + right;
};

// Formats a run for the terminal.
import { formatDetails } from "../src/domain/format/Result.ts";
import { formatShellAction } from "../src/domain/format/Worktree.ts";
import type { Run } from "../src/domain/Run.ts";
import { formatProviderWait } from "../src/shared/ProviderWait.ts";
import { getStatusLabel } from "../src/shared/Status.ts";
import { escapeControlCharacters, formatDuration, formatUsage, truncateLine } from "../src/shared/Text.ts";
import { applyStyle, formatTable, type Style } from "./Output.ts";

const MAX_RECENT_CALLS = 5;

const STATUS_STYLES: Readonly<Record<string, Style>> = {
  running: "cyan",
  completed: "green",
  succeeded: "green",
  failed: "red",
  queued: "dim",
};

/** `label` may be padded. */
export const styleStatus = (label: string, stream?: NodeJS.WriteStream): string =>
  applyStyle(STATUS_STYLES[label.trim()] ?? "yellow", label, stream);

export const formatRunName = (run: Run): string => `${run.subagentId} ${truncateLine(run.role, 40)}`;

/** The id, role and status; once the run has started, also its duration and usage. */
export const formatStatusLine = (run: Run, now: number, stream: NodeJS.WriteStream): string => {
  const status = `${formatRunName(run)} ${styleStatus(getStatusLabel(run), stream)}`;
  if (run.startedAt === undefined) return status;
  const wait = formatProviderWait(run, now);
  return [
    status,
    formatDuration((run.endedAt ?? now) - run.startedAt),
    formatUsage(run.totalUsage),
    ...(wait === undefined ? [] : [wait]),
  ].join(" · ");
};

export const formatRunHeader = (run: Run): string =>
  formatTable([
    ["Task:", truncateLine(run.description, 200)],
    [
      "Model:",
      escapeControlCharacters(run.thinking === undefined ? run.model : `${run.model}, thinking ${run.thinking}`),
    ],
    ["Directory:", escapeControlCharacters(run.cwd)],
    ["Created:", new Date(run.createdAt).toISOString()],
    ["Stored in:", escapeControlCharacters(run.runDir)],
  ]);

const formatRecentCalls = ({ status, toolCalls, toolCallCount }: Run): Array<string> => {
  if (status !== "running" || toolCalls.length === 0) return [];
  const callLines = toolCalls.slice(-MAX_RECENT_CALLS).map((call) => `  ${truncateLine(call, 200)}`);
  return [`Latest tool calls, of ${toolCallCount}:`, ...callLines];
};

/** The receipt or the current activity, status line and error, which follow a report. */
export const formatRunFooter = (run: Run, now: number, stream: NodeJS.WriteStream): string =>
  [
    ...formatDetails(run, formatShellAction).map(escapeControlCharacters),
    ...formatRecentCalls(run),
    formatStatusLine(run, now, stream),
    ...(run.error === undefined ? [] : [escapeControlCharacters(run.error)]),
  ].join("\n");

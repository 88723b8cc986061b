// The lines of each kind of card. The start-up entry imports this file, so it must not import Effect.
import type { Batch, Task } from "../../domain/Batch.ts";
import type { WaitResult } from "../../domain/tools/ToolSchemas.ts";
import { formatUnclaimedChanges } from "../../domain/format/Receipt.ts";
import type { Notice } from "../../domain/Notice.ts";
import type { RunResult, Run } from "../../domain/Run.ts";
import { formatProviderWait } from "../../shared/ProviderWait.ts";
import { isSettled, getStatusLabel } from "../../shared/Status.ts";
import { truncateLine, formatUsage } from "../../shared/Text.ts";
import {
  formatBadge,
  joinFields,
  formatElapsed,
  type Fields,
  truncateToWidth,
  renderIndented,
  renderOutcome,
  type RenderContext,
  wrapText,
} from "./Layout.ts";

const RECENT_CALL_COUNT = 6;
const CALLS_PER_TASK = 8;
const PREVIEW_LINE_COUNT = 6;

export interface CardContext extends RenderContext {
  readonly expanded: boolean;
  /** Undefined after the tool call has returned: unfinished work is then shown without an elapsed time. */
  readonly now: number | undefined;
  readonly maxLineCount: number;
  readonly expandHint: string;
  readonly renderMarkdown: (text: string) => ReadonlyArray<string>;
}

const formatRunTime = ({ now }: CardContext, work: Pick<Run, "startedAt" | "endedAt">): string | undefined =>
  now === undefined && work.endedAt === undefined ? undefined : formatElapsed(work, now ?? 0);

const formatMutedFields = (context: RenderContext, fields: Fields): string =>
  context.theme.fg("muted", `· ${joinFields(fields)}`);

const renderHeading = (context: RenderContext, status: string, fields: Fields): string =>
  truncateToWidth(context, `${formatBadge(context.theme, status)} ${formatMutedFields(context, fields)}`);

const renderToolCalls = (
  context: RenderContext,
  toolCalls: Run["toolCalls"],
  count: number,
  indent = "",
): Array<string> =>
  (count > 0 ? toolCalls.slice(-count) : []).map((call) =>
    truncateToWidth(
      context,
      context.theme.fg("dim", `${indent}└ `) + context.theme.fg("toolOutput", truncateLine(call, context.width)),
    ),
  );

/** The call is truncated, so that the elapsed time stays visible. */
const renderCurrentCall = (context: CardContext, run: Run): string => {
  const tail = context.theme.fg("muted", ` · ${formatRunTime(context, run) ?? "0s"}`);
  const activity =
    run.status === "queued"
      ? "waiting for its turn"
      : (formatProviderWait(run, context.now ?? Date.now()) ?? run.toolCalls.at(-1) ?? "thinking");
  const head =
    context.theme.fg("dim", "└ ") + context.theme.fg("accent", "now: ") + truncateLine(activity, context.width);
  return truncateToWidth(
    context,
    truncateToWidth({ ...context, width: context.width - context.piTui.visibleWidth(tail) }, head) + tail,
  );
};

export const renderTextCard = (context: CardContext, text: string, color: "toolOutput" | "error"): Array<string> => {
  if (context.expanded) return wrapText(context, color, text);
  const lines = wrapText(context, color, text.slice(0, (PREVIEW_LINE_COUNT + 1) * context.width * 2));
  return lines.length > PREVIEW_LINE_COUNT
    ? [...lines.slice(0, PREVIEW_LINE_COUNT), truncateToWidth(context, `… ${context.expandHint}`)]
    : lines;
};

const renderReport = (context: CardContext, text: string): ReadonlyArray<string> => {
  if (text.trim() === "") return [];
  if (context.expanded) return ["", ...context.renderMarkdown(text)];
  const head = text.slice(0, 2000);
  const lines = context.renderMarkdown(head);
  const isTruncated = lines.length > PREVIEW_LINE_COUNT || head !== text;
  return [
    "",
    ...lines.slice(0, PREVIEW_LINE_COUNT),
    ...(isTruncated ? [truncateToWidth(context, `… ${context.expandHint}`)] : []),
  ];
};

const renderFollowUpHint = (context: RenderContext, { status, reusable }: Run): Array<string> => {
  if (status === "completed" || !reusable) return [];
  const verb = status === "needs_input" ? "answer" : "continue";
  return wrapText(context, "muted", `To ${verb} it, ask Pi, or open /subagents and press S.`);
};

export const renderResultCard = (context: CardContext, result: RunResult): Array<string> => {
  const turn = result.turn > 1 && `turn ${result.turn}`;
  const model = joinFields([truncateLine(result.model, 80), result.thinking]);
  if (isSettled(result)) {
    const fields = [formatRunTime(context, result), formatUsage(result.usage), result.subagentId, turn, model];
    const outcomeLines = renderOutcome(context, result);
    return [
      renderHeading(context, getStatusLabel(result), fields),
      ...renderToolCalls(context, result.toolCalls, context.expanded ? Infinity : 0),
      ...renderReport(context, result.report),
      ...(outcomeLines.length > 0 ? ["", ...outcomeLines] : []),
      ...renderFollowUpHint(context, result),
    ];
  }
  // While the card is live, the last call is on the `now:` line, unless a wait is.
  const listedCalls = context.now === undefined || result.wait ? result.toolCalls : result.toolCalls.slice(0, -1);
  const callLines = renderToolCalls(
    context,
    listedCalls,
    Math.min(context.expanded ? Infinity : RECENT_CALL_COUNT, context.maxLineCount - 2),
  );
  if (context.now === undefined) {
    const line =
      context.theme.fg("accent", "→ in the background ") + formatMutedFields(context, [result.subagentId, turn, model]);
    return [truncateToWidth(context, line), ...callLines, ...renderReport(context, result.report)];
  }
  const fields = [result.subagentId, formatUsage(result.usage), turn, model];
  return [renderHeading(context, result.status, fields), renderCurrentCall(context, result), ...callLines];
};

const renderTask = (context: CardContext, { id, kind, status, result }: Task, callCount: number): Array<string> => {
  const name = context.theme.bold(truncateLine(id, 40));
  const fields = result && [
    context.now !== undefined && formatProviderWait(result, context.now),
    formatRunTime(context, result),
    result.startedAt !== undefined && formatUsage(result.usage),
    result.subagentId,
    result.thinking,
    result.description !== id && truncateLine(result.description, 200),
  ];
  const details = formatMutedFields(context, [truncateLine(kind, 40), ...(fields ?? [])]);
  const line = truncateToWidth(context, `${formatBadge(context.theme, status)} ${name} ${details}`);
  if (result === undefined) return [line];
  const callLines = renderToolCalls(
    context,
    result.toolCalls,
    status === "running" || context.expanded ? callCount : 0,
    "  ",
  );
  if (context.now !== undefined || !isSettled(result)) return [line, ...callLines];
  const outcomeLines = renderIndented(context, 2, (innerContext) => renderOutcome(innerContext, result));
  return [
    line,
    ...callLines,
    ...outcomeLines,
    ...(context.expanded ? [...renderReport(context, result.report), ""] : []),
  ];
};

export const renderBatchCard = (context: CardContext, batch: Batch): Array<string> => {
  const doneCount = batch.tasks.filter(({ status }) => status !== "queued" && status !== "running").length;
  const detailedTaskCount = batch.tasks.filter(({ status }) => status === "running" || context.expanded).length;
  const callCount = Math.min(
    CALLS_PER_TASK,
    Math.floor((context.maxLineCount - 1 - batch.tasks.length) / Math.max(1, detailedTaskCount)),
  );
  // A chain that exceeds `maxLineCount` omits its earliest finished steps.
  const firstTaskIndex = Math.max(0, Math.min(doneCount, batch.tasks.length + 1 - context.maxLineCount));
  const fields = [
    `${batch.mode} ${batch.batchId}`,
    `${doneCount}/${batch.tasks.length} done`,
    formatRunTime(context, batch),
    formatUsage(batch.usage),
  ];
  return [
    context.now === undefined && !isSettled(batch)
      ? truncateToWidth(
          context,
          context.theme.fg("accent", "→ in the background ") + formatMutedFields(context, fields),
        )
      : renderHeading(context, batch.status, fields),
    ...batch.tasks
      .slice(batch.mode === "chain" ? firstTaskIndex : 0)
      .flatMap((task) => renderIndented(context, 2, (innerContext) => renderTask(innerContext, task, callCount))),
    ...(batch.unclaimedChanges.length > 0
      ? wrapText(context, "warning", formatUnclaimedChanges(batch.unclaimedChanges))
      : []),
    ...(isSettled(batch) && !context.expanded ? [truncateToWidth(context, context.expandHint)] : []),
  ].slice(0, Math.max(1, context.maxLineCount));
};

export const renderWaitCard = (context: CardContext, { runs, timedOut }: WaitResult): Array<string> => [
  ...runs.map((run) =>
    renderHeading(context, getStatusLabel(run), [
      run.subagentId,
      formatRunTime(context, run),
      formatUsage(run.usage),
      truncateLine(run.description, 200),
    ]),
  ),
  ...(timedOut ? wrapText(context, "warning", "The wait timed out. The subagents keep running.") : []),
];

export const renderNoticeCard = (context: RenderContext, notices: ReadonlyArray<Notice>): Array<string> => [
  truncateToWidth(context, context.theme.fg("customMessageLabel", context.theme.bold("Background work has ended"))),
  ...notices.flatMap((notice) =>
    notice._tag === "Batch"
      ? [
          renderHeading(context, notice.status, [`batch ${notice.batchId}`]),
          ...notice.tasks.map(({ id, status }) =>
            truncateToWidth(context, `  ${formatBadge(context.theme, status)} ${truncateLine(id, 40)}`),
          ),
        ]
      : [
          renderHeading(context, notice.status, [
            notice.subagentId,
            truncateLine(notice.role, 40),
            truncateLine(notice.description, 200),
          ]),
          ...(notice.findingsPath === undefined ? [] : wrapText(context, "muted", `Findings: ${notice.findingsPath}`)),
        ],
  ),
];

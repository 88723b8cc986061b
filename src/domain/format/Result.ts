// The one formatter: what the parent model reads of a result.
import { join } from "node:path";
import type { Batch, Task } from "../Batch.ts";
import type { Output, RunResult, Run } from "../Run.ts";
import { isSettled, getStatusLabel } from "../../shared/Status.ts";
import { escapeControlCharacters, truncateLine, formatCacheShare, formatList } from "../../shared/Text.ts";
import {
  type FormatAction,
  formatGitCommands,
  formatShellAction,
  formatToolAction,
  formatWorktreeState,
  formatWorktreeWarnings,
  getWorktreeState,
} from "./Worktree.ts";
import { formatAnswer, formatTurnWarnings } from "./Answer.ts";
import { formatReceipt, formatUnclaimedChanges } from "./Receipt.ts";
import { formatCanceller, formatContinueHint, formatRetryHint } from "./Continuation.ts";

interface Size {
  readonly bytes: number;
  readonly lines: number;
}

export const MAX_RESULT_SIZE: Size = { bytes: 50_000, lines: 2000 };

/** The longest prefix of `text` within `maxSize`. Its cost does not depend on the length of the remainder. */
export const truncateText = (text: string, maxSize: Size): string => {
  const { read } = new TextEncoder().encodeInto(
    text,
    new Uint8Array(Math.max(0, Math.min(maxSize.bytes, text.length * 3))),
  );
  return text.slice(0, read).split("\n", Math.max(0, maxSize.lines)).join("\n");
};

const measureText = (text: string): Size => ({ bytes: Buffer.byteLength(text), lines: text.split("\n").length });

/** The max-min fair share of `total`: capacity that a small demand leaves unused goes to the larger ones. */
const computeFairShare = (demands: ReadonlyArray<number>, total: number): number => {
  let remaining = total;
  for (const [index, demand] of demands.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(remaining / (demands.length - index));
    if (demand > share) return share;
    remaining -= demand;
  }
  return total;
};

const formatOutputs = (outputs: ReadonlyArray<Output>): Array<string> =>
  outputs.length === 0
    ? []
    : [
        "Output files:",
        ...outputs.map(
          ({ name, path, exists, required }) =>
            `- ${name}: ${exists ? path : "missing"}${required ? " (required)" : ""}`,
        ),
      ];

const formatWorktree = (run: Run, formatAction: FormatAction): Array<string> => {
  const { worktree } = run;
  if (worktree === undefined) return [];
  if (!worktree.changed)
    return ["Worktree: nothing changed in it, so it is not kept.", ...formatWorktreeWarnings(worktree)];
  return [
    ...formatWorktreeState(run, formatAction),
    ...formatWorktreeWarnings(worktree),
    ...(getWorktreeState(worktree) === "notApplied" ? formatGitCommands(worktree) : []),
  ];
};

/** The lines that follow a report. None of them is model output. */
export const formatDetails = (run: Run, formatAction = formatToolAction): Array<string> => [
  ...formatTurnWarnings(run),
  ...(run.usage.cacheRead > 0 ? [`Input read from cache: ${formatCacheShare(run.usage)}`] : []),
  ...run.notes.map((note) => `Note: ${note}`),
  ...(run.findingsPath === undefined ? [] : [`Findings: ${run.findingsPath}`]),
  ...(isSettled(run) && run.findingsPath === undefined ? formatOutputs(run.outputs) : []),
  ...(run.receipt ? formatReceipt(run.receipt, run.turn) : []),
  ...(isSettled(run) ? formatWorktree(run, formatAction) : []),
];

const formatIdentifiers = (run: Run): Array<string> => [
  ...(run.turn > 1 ? [`Turn: ${run.turn}`] : []),
  `${run.reusable ? "Reusable " : ""}subagentId: ${run.subagentId}`,
];

const formatToolCalls = (run: Run, count: number): Array<string> =>
  run.toolCalls.length === 0 ? [] : ["Latest tool calls:", ...run.toolCalls.slice(-count).map((call) => `- ${call}`)];

const formatWait = ({ wait }: Run): Array<string> =>
  wait === undefined
    ? []
    : [`It is waiting for ${wait.provider} (${wait.cause}). Next attempt: ${new Date(wait.retryAt).toISOString()}`];

/** The error of a failed verification ends with the command's output, which is already limited in length. */
const formatError = ({ error, receipt }: Run): string => {
  if (error === undefined) return ".";
  const hasOutput = receipt?.verification !== undefined && receipt.verification.status !== "passed";
  return `: ${hasOutput ? escapeControlCharacters(error.slice(0, 5000)) : truncateLine(error, 1000)}`;
};

const formatHeading = (result: RunResult): Array<string> => {
  if (!isSettled(result)) return [`Subagent ${result.status}.`, ...formatWait(result), ...formatToolCalls(result, 8)];
  if (result.status === "completed") return [];
  if (result.status === "needs_input") return ["Subagent needs_input: its task is not finished."];
  return [
    `Subagent ${getStatusLabel(result)}${formatCanceller(result)}${formatError(result)}`,
    `Model: ${result.model}`,
    ...(result.report === "" ? [] : ["What it wrote before that:"]),
  ];
};

const joinParagraphs = (...parts: ReadonlyArray<string | ReadonlyArray<string>>): string =>
  parts
    .map((part) => (typeof part === "string" ? part : part.join("\n")))
    .filter((part) => part !== "")
    .join("\n\n");

const formatReport = (
  result: RunResult,
  report: string,
  {
    isTruncated = report.length < formatAnswer(result).length,
    hasContinueHint = false,
    formatAction = formatToolAction,
  } = {},
): string => {
  const fullReportHint =
    result.reportPath === undefined ? "The rest is in the result's details." : `Full report: ${result.reportPath}`;
  return joinParagraphs(formatHeading(result), report, [
    ...(isTruncated ? ["[Cut to fit.]", fullReportHint] : []),
    ...(isTruncated && result.structuredOutput !== undefined
      ? [`Full structuredOutput: ${join(result.runDir, "run.json")}`]
      : []),
    ...formatDetails(result, formatAction),
    ...(hasContinueHint ? formatContinueHint(result) : []),
    ...formatIdentifiers(result),
  ]);
};

/** Renders results within the limit. Only reports are truncated, each to a fair share of the remaining size. */
const formatWithinLimit = (
  results: ReadonlyArray<RunResult>,
  formatAll: (formatOne: (result: RunResult) => string) => string,
  { hasContinueHint = false } = {},
): string => {
  const overhead = measureText(
    formatAll((result) => formatReport(result, " ", { isTruncated: true, hasContinueHint })),
  );
  const demands = results.map((result) => measureText(truncateText(formatAnswer(result), MAX_RESULT_SIZE)));
  const computeShare = (unit: keyof Size): number =>
    computeFairShare(
      demands.map((demand) => demand[unit]),
      MAX_RESULT_SIZE[unit] - overhead[unit],
    );
  const share = { bytes: computeShare("bytes"), lines: computeShare("lines") };
  return formatAll((result) => formatReport(result, truncateText(formatAnswer(result), share), { hasContinueHint }));
};

export const formatResult = (result: RunResult): string =>
  formatWithinLimit([result], (formatOne) => formatOne(result), { hasContinueHint: true });

const formatTaskTitle = (batch: Batch, task: Task): string =>
  `${batch.mode === "chain" ? "Step" : "Task"} ${truncateLine(task.id, 80)} (${task.kind}): ${task.status}`;

const formatScopeWarning = ({ tasks }: Batch): string => {
  const taskIds = tasks.flatMap(({ id, result }) => (result?.receipt?.outOfScope ? [id] : []));
  return taskIds.length === 0 ? "" : ` Wrote out of scope: ${formatList(taskIds, 8)}.`;
};

const formatBatchSummary = (batch: Batch): Array<string> => [
  `${{ batch: "Batch", parallel: "Parallel run", chain: "Chain" }[batch.mode]} ${batch.status}: ${batch.tasks.filter((task) => task.status === "completed").length} of ${batch.tasks.length} completed.${formatScopeWarning(batch)}`,
  `batchId: ${batch.batchId}`,
  ...(batch.unclaimedChanges.length > 0 ? [formatUnclaimedChanges(batch.unclaimedChanges)] : []),
];

/** With `whole`, which is for a terminal, no report is truncated and no tool call is suggested. */
export const formatBatch = (batch: Batch, { whole = false } = {}): string => {
  const formatAll = (formatOne: (result: RunResult) => string): string =>
    joinParagraphs(
      [...formatBatchSummary(batch), ...(whole ? [] : formatRetryHint(batch))],
      ...batch.tasks.flatMap((task) => [
        `## ${formatTaskTitle(batch, task)}`,
        task.result ? formatOne(task.result) : "",
      ]),
    );
  const results = batch.tasks.flatMap(({ result }) => result ?? []);
  return whole
    ? formatAll((result) => formatReport(result, formatAnswer(result), { formatAction: formatShellAction }))
    : formatWithinLimit(results, formatAll);
};

/** States and ids, with no report. */
export const formatBatchStatus = (batch: Batch): string =>
  joinParagraphs(
    [...formatBatchSummary(batch), ...formatRetryHint(batch)],
    ...batch.tasks.map((task) => [
      formatTaskTitle(batch, task),
      ...(task.result ? [...formatToolCalls(task.result, 8), ...formatIdentifiers(task.result)] : []),
    ]),
  );

/** A run's state and id, with no report. */
export const formatStatus = (run: Run): string =>
  [`${run.role} (${run.description}): ${getStatusLabel(run)}`, ...formatIdentifiers(run)].join("\n");

export const IN_BACKGROUND = "Started in the background. Do not poll: a notice arrives when it ends.";

export const formatMoved = (work: Batch | Run): string =>
  joinParagraphs(
    "The user moved this to the background, where it keeps running. Do not poll: a notice arrives when it ends.",
    "tasks" in work ? formatBatchStatus(work) : formatStatus(work),
  );

export const formatStarted = (run: Run): string =>
  [
    IN_BACKGROUND,
    ...formatDetails(run),
    ...(run.worktree?.leftBehind ? ["The checkout's uncommitted work is not in its worktree."] : []),
    ...formatIdentifiers(run),
  ].join("\n");

// The table of `ming list`.
import { basename } from "node:path";
import type { Run } from "../src/domain/Run.ts";
import { formatProviderWait } from "../src/shared/ProviderWait.ts";
import { getStatusLabel } from "../src/shared/Status.ts";
import { formatCount, truncateLine } from "../src/shared/Text.ts";
import { formatTable } from "./Output.ts";
import { styleStatus } from "./RunFormat.ts";

const HEADER = ["ID", "STATUS", "ROLE", "PROJECT", "BATCH", "AGE", "COST", "TASK"];

const AGE_UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
] as const;

const formatAge = (ageMs: number): string => {
  const [suffix, unitMs] = AGE_UNITS.find(([, thresholdMs]) => ageMs >= thresholdMs) ?? ["s", 1000];
  return `${Math.max(0, Math.floor(ageMs / unitMs))}${suffix}`;
};

const formatCost = (runs: ReadonlyArray<Run>): string =>
  `$${runs.reduce((costUsd, run) => costUsd + run.totalUsage.cost, 0).toFixed(4)}`;

const formatActivity = (run: Run, now: number): string =>
  run.status === "running" ? (formatProviderWait(run, now) ?? truncateLine(run.toolCalls.at(-1) ?? "-", 60)) : "";

const formatTotal = (runs: ReadonlyArray<Run>, shownCount: number): string => {
  const total = `Total: ${formatCount(runs.length, "run")}, ${formatCost(runs)}`;
  return shownCount < runs.length ? `${total} (showing the newest ${shownCount})` : total;
};

/** Shows the first `limit` of `runs`, and the total of all. The ACTIVITY column exists only if one is running. */
export const formatRunTable = (runs: ReadonlyArray<Run>, now: number, limit: number = Infinity): string => {
  const shownRuns = runs.slice(0, limit);
  const hasActivity = shownRuns.some(({ status }) => status === "running");
  const rows = shownRuns.map((run) => [
    run.subagentId,
    getStatusLabel(run),
    truncateLine(run.role, 24),
    truncateLine(basename(run.project) || run.project, 24),
    truncateLine(run.batchId ?? "-", 8),
    formatAge(now - run.createdAt),
    formatCost([run]),
    truncateLine(run.description, 60),
    ...(hasActivity ? [formatActivity(run, now)] : []),
  ]);
  const table = formatTable(rows, {
    header: hasActivity ? [...HEADER, "ACTIVITY"] : HEADER,
    styleCell: (cell, index) => (HEADER[index] === "STATUS" ? styleStatus(cell) : cell),
  });
  return `${table}\n${formatTotal(runs, shownRuns.length)}`;
};

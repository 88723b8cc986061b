// Counts and timings of subagent activity.
import { type HasStatus, isSettled } from "./Status.ts";
import { formatDuration } from "./Text.ts";

/** The fields of a `LiveRun` that determine its activity. */
interface RunActivity extends HasStatus {
  readonly queuedTurns: number;
  readonly reusable: boolean;
  readonly inMemory: boolean;
}

export const isBusy = (run: RunActivity): boolean => !isSettled(run) || run.queuedTurns > 0;

/** Whether a process keeps the subagent's resources for a follow-up. */
export const isHeld = (run: { readonly reusable: boolean; readonly released?: boolean | undefined }): boolean =>
  run.reusable && run.released !== true;

/** Waiting for a follow-up, with its session still open. */
export const isIdle = (run: RunActivity): boolean => !isBusy(run) && run.reusable && run.inMemory;

/** `subagent 2 run · 1 queued · 1 idle`, or undefined when all three are zero. */
export const formatFooter = (runs: Iterable<RunActivity>): string | undefined => {
  const counts = { run: 0, queued: 0, idle: 0 };
  for (const run of runs) {
    counts.run += Number(run.status === "running");
    counts.queued += Number(run.status === "queued") + run.queuedTurns;
    counts.idle += Number(isIdle(run));
  }
  const parts = Object.entries(counts).flatMap(([label, count]) => (count > 0 ? [`${count} ${label}`] : []));
  return parts.length > 0 ? `subagent ${parts.join(" · ")}` : undefined;
};

/** The time interval of a turn. */
export interface Span {
  readonly startedAt: number;
  readonly endedAt?: number | undefined;
}

/** The `customType` of the session entry that holds a `TaskTime`. */
export const TASK_TIME_TYPE = "subagent-task-time";

export interface TaskTime {
  readonly totalMs: number;
  /** Wall time with at least one subagent running. */
  readonly subagentMs: number;
  readonly peak: number;
}

export const computeTaskTime = (from: number, to: number, spans: Iterable<Span>): TaskTime => {
  const transitions = Array.from(spans)
    .filter(({ startedAt, endedAt = to }) => startedAt <= to && endedAt >= from)
    .flatMap(({ startedAt, endedAt = to }) => [
      { time: Math.max(from, startedAt), delta: 1 },
      { time: Math.min(to, endedAt), delta: -1 },
    ])
    // At equal times an end sorts before a start, so adjacent turns do not count as concurrent.
    .sort((a, b) => a.time - b.time || a.delta - b.delta);
  let runningCount = 0;
  let peak = Math.min(1, transitions.length);
  let subagentMs = 0;
  let previousTime = from;
  for (const { time, delta } of transitions) {
    if (runningCount > 0) subagentMs += time - previousTime;
    runningCount += delta;
    previousTime = time;
    peak = Math.max(peak, runningCount);
  }
  return { totalMs: to - from, subagentMs, peak };
};

export const formatTaskTime = ({ totalMs, subagentMs, peak }: TaskTime): string =>
  `Task took ${formatDuration(totalMs)} · subagents ran ${formatDuration(subagentMs)}, peak ${peak} in parallel`;

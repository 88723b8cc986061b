// How the console and the `/subagents` command order runs and format their status.
import type { LiveRun } from "../../domain/Run.ts";
import { isBusy, isIdle } from "../../shared/Activity.ts";
import { getStatusLabel } from "../../shared/Status.ts";
import { formatBadge, formatElapsed, formatWholeSeconds, joinFields, type RenderContext } from "../cards/Layout.ts";

const MIN_TITLE_WIDTH = 16;

const getActivityRank = (run: LiveRun): number => {
  if (isBusy(run)) return 0;
  return isIdle(run) ? 1 : 2;
};

/** Busy runs first, then idle ones, then the rest; newest first within each group. */
export const sortRuns = (runs: ReadonlyArray<LiveRun>): Array<LiveRun> =>
  runs.toSorted((a, b) => getActivityRank(a) - getActivityRank(b) || b.createdAt - a.createdAt);

export const formatTiming = (run: LiveRun, now: number): string =>
  joinFields([
    formatElapsed(run, now),
    run.status === "running" && run.wait && `${run.wait.cause}, retry in ${formatWholeSeconds(run.wait.retryAt - now)}`,
    run.queuedTurns > 0 && `${run.queuedTurns} queued`,
    isIdle(run) && (run.reclaimAt === undefined ? "idle" : `idle ${formatWholeSeconds(run.reclaimAt - now)} left`),
  ]);

/** The status and timing. The status is reduced to its icon if less than `MIN_TITLE_WIDTH` would remain. */
export const renderStatus = ({ piTui, theme, width }: RenderContext, run: LiveRun, now: number): string => {
  const status = getStatusLabel(run);
  const timing = formatTiming(run, now);
  const fullText = formatBadge(theme, status) + (timing && theme.fg("muted", ` · ${timing}`));
  return timing === "" || piTui.visibleWidth(fullText) + MIN_TITLE_WIDTH <= width
    ? fullText
    : `${formatBadge(theme, status, "")} ${theme.fg("muted", timing)}`;
};

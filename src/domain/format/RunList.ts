// The conversation's subagents as the parent model reads them: ids, descriptions and states, never a report.
import { isBusy } from "../../shared/Activity.ts";
import { getStatusLabel, isSettled } from "../../shared/Status.ts";
import type { LiveRun } from "../Run.ts";

const MAX_LISTED_RUNS = 50;
/** These stay in the context until the next compaction. */
const MAX_RESTATED_RUNS = 20;

const isPending = (run: LiveRun): boolean => isBusy(run) || run.unread;

const formatRunLine = (run: LiveRun): string => {
  const states = [
    getStatusLabel(run),
    ...(run.unread && isSettled(run) ? ["unread"] : []),
    ...(run.reusable && isSettled(run) ? ["reusable"] : []),
    ...(run.batchId === undefined ? [] : [`batchId: ${run.batchId}`]),
  ];
  return `- ${run.subagentId} (${run.role}) ${JSON.stringify(run.description)}: ${states.join(", ")}`;
};

/** Every busy or unread run, then others up to `maxCount` in all. `runs` must be newest first. */
export const selectListedRuns = (runs: ReadonlyArray<LiveRun>, maxCount = MAX_LISTED_RUNS): Array<LiveRun> => {
  const pendingRuns = runs.filter(isPending);
  return [
    ...pendingRuns,
    ...runs.filter((run) => !isPending(run)).slice(0, Math.max(0, maxCount - pendingRuns.length)),
  ];
};

const formatLines = (runs: ReadonlyArray<LiveRun>, maxCount: number): Array<string> => {
  const listedRuns = selectListedRuns(runs, maxCount);
  const omittedCount = runs.length - listedRuns.length;
  return [...listedRuns.map(formatRunLine), ...(omittedCount > 0 ? [`Older ones not listed: ${omittedCount}`] : [])];
};

export const formatRunList = (runs: ReadonlyArray<LiveRun>): string =>
  runs.length === 0
    ? "This conversation has no subagents."
    : ["Subagents of this conversation:", ...formatLines(runs, MAX_LISTED_RUNS)].join("\n");

/** The `customType` of the message that restates the live subagents after a compaction. */
export const LIVE_RUNS_TYPE = "subagent-ids";

/** Undefined if no run is busy, unread or reusable. */
export const formatLiveRuns = (runs: ReadonlyArray<LiveRun>): string | undefined => {
  const liveRuns = runs.filter((run) => isPending(run) || run.reusable);
  if (liveRuns.length === 0) return undefined;
  const heading = `[${LIVE_RUNS_TYPE}] The subagents of this conversation at the time of the compaction:`;
  return [heading, ...formatLines(liveRuns, MAX_RESTATED_RUNS)].join("\n");
};

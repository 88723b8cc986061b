// The actions that the console and the `/subagents` command share. Each returns a message for the user.
import * as Effect from "effect/Effect";
import { Board } from "../../../services/Board.ts";
import { ParentSession } from "../../../services/ParentSession.ts";
import { Retention } from "../../../services/Retention.ts";
import { RunLookup } from "../../../services/RunLookup.ts";
import type { RunStore } from "../../../services/RunStore.ts";
import { Subagents } from "../../../services/Subagents.ts";
import type { RestoreAction } from "../../domain/changes/ChangeResults.ts";
import { type CallError, Refused } from "../../domain/Errors.ts";
import { formatRestoreResult } from "../../domain/format/Changes.ts";
import type { LiveRun } from "../../domain/Run.ts";
import { formatDiscardResult } from "../../domain/worktrees/DiscardResult.ts";
import { isBusy, isHeld, isIdle } from "../../shared/Activity.ts";
import { getStatusLabel, isSettled } from "../../shared/Status.ts";
import { formatCount } from "../../shared/Text.ts";
import { ForegroundCalls } from "../ForegroundCalls.ts";
import { type ChangeServices, discardWorktree, restoreChanges } from "../ChangeActions.ts";

export type ConsoleServices =
  Board | ChangeServices | ForegroundCalls | ParentSession | Retention | RunLookup | RunStore | Subagents;
export type Action = Effect.Effect<string, CallError, ConsoleServices>;

const formatAlreadyEnded = (run: LiveRun): string =>
  `Subagent ${run.subagentId} has already ended (${getStatusLabel(run)}).`;

/** Refuses a run that this process did not start, unless it is of this conversation and can be continued. */
export const findControllableRun = Effect.fnUntraced(function* (subagentId: string) {
  const board = yield* Board;
  const parentSession = yield* ParentSession;
  const runLookup = yield* RunLookup;
  const run = yield* runLookup.findRun(subagentId);
  if (board.get(subagentId) !== undefined) return run;
  if (parentSession.ownsRun(run) && isSettled(run) && run.reusable && !isHeld(run)) return run;
  return yield* new Refused(
    isSettled(run) && !run.reusable
      ? { problem: formatAlreadyEnded(run), fix: "It can only be read." }
      : { problem: `Subagent ${subagentId} belongs to another session.`, fix: "Control it from that session." },
  );
});

export const sendMessage = Effect.fnUntraced(function* (subagentId: string, text: string) {
  const subagents = yield* Subagents;
  const run = yield* findControllableRun(subagentId);
  const queueFollowUp = Effect.as(subagents.followUp(subagentId, text), `Queued a new turn for ${subagentId}.`);
  if (isSettled(run)) return yield* queueFollowUp;
  // The turn may end between the lookup and `steer`.
  return yield* subagents.steer(subagentId, text).pipe(
    Effect.as(`Sent to ${subagentId}.`),
    Effect.catchTag("Refused", () => queueFollowUp),
  );
});

export const cancelRun = Effect.fnUntraced(function* (subagentId: string) {
  const subagents = yield* Subagents;
  const run = yield* findControllableRun(subagentId);
  if (!isBusy(run)) return `Subagent ${subagentId} has no turn to cancel.`;
  yield* subagents.cancel(subagentId);
  return `Cancelled ${subagentId}.`;
});

export const moveToBackground = Effect.fnUntraced(function* (subagentId: string) {
  const foregroundCalls = yield* ForegroundCalls;
  return (yield* foregroundCalls.requestMove(subagentId))
    ? `Moved ${subagentId} to the background.`
    : `Subagent ${subagentId} is not in the foreground.`;
});

export const terminateRun = Effect.fnUntraced(function* (subagentId: string) {
  const subagents = yield* Subagents;
  const run = yield* findControllableRun(subagentId);
  if (!isBusy(run) && !run.reusable) return formatAlreadyEnded(run);
  yield* subagents.terminate(subagentId);
  return `Terminated ${subagentId}.`;
});

export const restoreRun = (action: RestoreAction, id: string): Action =>
  Effect.map(restoreChanges(action, { id }), formatRestoreResult);

export const discardRun = (id: string): Action => Effect.map(discardWorktree({ id }), formatDiscardResult);

/** Why `deleteRuns` would keep `run`, as far as this process's own state decides that. */
export const findRetentionReason = (run: LiveRun): string | undefined => {
  if (isBusy(run)) return "It is still running or queued.";
  if (run.unread) return "Its result has not been read yet.";
  return isIdle(run) ? "It is waiting for a follow-up. Terminate it first." : undefined;
};

/** Deletes the records of finished subagents. Live subagents, unread results and unmerged work are kept. */
export const deleteRuns = Effect.fnUntraced(function* (runs: ReadonlyArray<LiveRun>) {
  const board = yield* Board;
  const retention = yield* Retention;
  const subagents = yield* Subagents;
  const finishedRuns = runs.filter((run) => findRetentionReason(run) === undefined);
  for (const run of finishedRuns) {
    const { subagentId, worktree } = run;
    // `Retention` keeps a run that this process holds. One that it may keep for its worktree anyway stays reusable.
    if (isHeld(run) && worktree?.changed !== true && board.get(subagentId)) yield* subagents.terminate(subagentId);
  }
  const { removed, kept } = yield* retention.remove(finishedRuns.map((run) => run.subagentId));
  yield* Effect.forEach(removed, board.remove, { discard: true });
  const skippedRuns = runs.flatMap((run) => {
    const reason = findRetentionReason(run);
    return reason === undefined ? [] : [{ subagentId: run.subagentId, reason }];
  });
  const keptLines = [...skippedRuns, ...kept].map(({ subagentId, reason }) => `Kept ${subagentId}: ${reason}`);
  const summary = `Deleted ${formatCount(removed.length, "record")}.`;
  return (removed.length === 0 && keptLines.length > 0 ? keptLines : [summary, ...keptLines]).join("\n");
});

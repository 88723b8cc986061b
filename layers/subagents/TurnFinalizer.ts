// Runs once for each turn, on any exit: receipt, commit, outputs, report, announcement.
import * as Cause from "effect/Cause";
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Ref from "effect/Ref";
import { ParentSession } from "../../services/ParentSession.ts";
import { RunStore } from "../../services/RunStore.ts";
import { getErrorMessage } from "../../src/domain/Errors.ts";
import { toRunRecord } from "../../src/domain/Run.ts";
import { isFirstTurn } from "../../src/domain/SubagentState.ts";
import { computeOutcome, EMPTY_ACCUMULATOR, type TurnExit } from "../../src/domain/TurnOutcome.ts";
import { isHeld } from "../../src/shared/Activity.ts";
import { hasEndedNormally } from "../../src/shared/Status.ts";
import { formatCount, truncateLine } from "../../src/shared/Text.ts";
import { appendTerminationMarker, inspectOutputs } from "./OutputFiles.ts";
import { reviewReport } from "./ReportReview.ts";
import type { SubagentContext } from "./SubagentContext.ts";
import { finalizeWorktree } from "./TurnWorktree.ts";

export const toTurnExit = (exit: Exit.Exit<TurnExit, unknown>): TurnExit => {
  if (Exit.isSuccess(exit)) return exit.value;
  if (Cause.hasInterruptsOnly(exit.cause)) return { _tag: "Cancelled" };
  return { _tag: "Failed", error: getErrorMessage(Cause.squash(exit.cause)) };
};

const formatTranscriptNote = (reason: string): string =>
  `Its transcript could not be saved, so it cannot be resumed in full: ${truncateLine(reason, 200)}`;

const formatSkippedNote = (followUpCount: number): string =>
  `${formatCount(followUpCount, "queued follow-up")} did not start, and must be sent again.`;

/** The caller must be uninterruptible. */
export const finalizeTurn = Effect.fnUntraced(function* (context: SubagentContext, turnExit: TurnExit) {
  const parentSession = yield* ParentSession;
  const store = yield* RunStore;
  const { config } = context;
  const state = context.getState();
  const accumulator = state._tag === "Running" ? state.accumulator : EMPTY_ACCUMULATOR;

  const writerTurn = yield* Ref.get(context.writerTurn);
  const receipt = writerTurn && { ...(yield* writerTurn.receipt), verification: accumulator.end?.verification };
  const outputs = yield* inspectOutputs(config, state.initialFindingsSize);
  const outcome = computeOutcome(turnExit, accumulator, outputs);
  const review = yield* reviewReport(context, { ...state.run, ...outcome, receipt });
  const { worktree, notes: worktreeNotes } = yield* finalizeWorktree(context);
  const endedAt = yield* Clock.currentTimeMillis;
  if (outcome.limit === "wallClock" && outcome.status === "failed") yield* appendTerminationMarker(config, endedAt);

  // Read again, because the subagent may have been terminated during the commit.
  const { run: latestRun, cancelRequestedBy, pendingTurns } = context.getState();
  // A first turn that failed or was cancelled may have acquired only part of what a follow-up needs.
  const isReleased = isFirstTurn(state) && !hasEndedNormally(outcome);
  const run = toRunRecord({
    ...latestRun,
    released: isReleased || latestRun.released,
    cancelledBy: outcome.status === "cancelled" ? cancelRequestedBy : undefined,
  });

  const transcriptError = accumulator.end?.transcriptError;
  const notes = [
    ...(isFirstTurn(state) ? config.notes : []),
    ...worktreeNotes,
    ...(pendingTurns.length > 0 && run.reusable && !isHeld(run) ? [formatSkippedNote(pendingTurns.length)] : []),
    ...(accumulator.end?.sessionNotes ?? []),
    ...(transcriptError === undefined ? [] : [formatTranscriptNote(transcriptError)]),
  ];
  const result = yield* store.settle({ ...run, ...outcome, ...review, endedAt, outputs, worktree, receipt, notes });
  yield* context.dispatch({ _tag: "TurnSettled", run: result });
  yield* parentSession.announceTurn(toRunRecord(result));
  return result;
});

// Reconstructs the result of a run whose process exited before it settled.
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import type { Receipt, Run } from "../../src/domain/Run.ts";
import { readTranscript } from "../../src/platform/TranscriptReader.ts";
import { getMessageText } from "../../src/shared/Messages.ts";
import { isSettled } from "../../src/shared/Status.ts";
import { readSavedTurn } from "../changes/SavedChanges.ts";

/** The receipt as of its last save. Undefined if the turn made no call that may write. */
const recoverReceipt = (fs: FileSystem.FileSystem, run: Run): Effect.Effect<Receipt | undefined> =>
  readSavedTurn(run.runDir, run.turn).pipe(
    Effect.provideService(FileSystem.FileSystem, fs),
    Effect.match({
      onFailure: () => undefined,
      onSuccess: (turn) =>
        turn && { blind: "The process exited, so the changes of its last call may be missing.", ...turn.receipt },
    }),
  );

export const recoverOrphanedRun = Effect.fnUntraced(function* (
  fs: FileSystem.FileSystem,
  run: Run,
  lastWriteAt: number,
): Effect.fn.Return<Run> {
  if (isSettled(run)) return { ...run, released: true };
  const { worktree } = run;
  const hasWorktree = worktree !== undefined && (yield* Effect.orElseSucceed(fs.exists(worktree.path), () => true));
  return {
    ...run,
    status: "failed",
    error: "The process that ran it exited before it ended.",
    endedAt: lastWriteAt,
    receipt: yield* recoverReceipt(fs, run),
    unread: true,
    released: true,
    // The worktree has not been inspected since the turn began, so it counts as changed.
    worktree: hasWorktree
      ? { ...worktree, changed: true, commitError: "The process exited before it could commit." }
      : worktree,
  };
});

/** The assistant's text in the latest turn of `run`. Empty if the transcript cannot be read. */
export const recoverReport = (transcriptFile: string, { startedAt = Infinity }: Run): Effect.Effect<string> =>
  Effect.try(() =>
    readTranscript(transcriptFile)
      .entries.flatMap((entry) =>
        entry.type === "message" && entry.message.role === "assistant" && entry.message.timestamp >= startedAt
          ? getMessageText(entry.message)
          : [],
      )
      .filter((text) => text !== "")
      .join("\n\n"),
  ).pipe(Effect.orElseSucceed(() => ""));

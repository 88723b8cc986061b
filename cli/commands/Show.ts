import * as Command from "effect/cli/Command";
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import { Changes } from "../../services/Changes.ts";
import { Refused } from "../../src/domain/Errors.ts";
import { formatFileCount } from "../../src/domain/format/Changes.ts";
import { formatBatch } from "../../src/domain/format/Result.ts";
import { formatTranscript } from "../../src/domain/format/Transcript.ts";
import { formatAnswer } from "../../src/domain/format/Answer.ts";
import type { Run } from "../../src/domain/Run.ts";
import { jsonFlag, makeSwitch, targetArgument } from "../Flags.ts";
import { storeLayer } from "../Layers.ts";
import { applyStyle, escapeReport, printJson, printText } from "../Output.ts";
import { formatRunFooter, formatRunHeader } from "../RunFormat.ts";
import { readRunTranscript } from "../StoredRuns.ts";
import { formatTargetStatus, readBatch, readRunResult, resolveTarget } from "../Targets.ts";

interface ShowOptions {
  readonly transcript: boolean;
  readonly json: boolean;
}

/** The receipt does not change with an undo. A worktree has a state of its own. */
const readUndoNote = Effect.fnUntraced(
  function* ({ subagentId, worktree }: Run) {
    if (worktree !== undefined) return "";
    const changes = yield* Changes;
    const { unappliedFileCount } = yield* changes.getState(subagentId);
    return unappliedFileCount === 0
      ? ""
      : `Its changes in ${formatFileCount(unappliedFileCount)} are undone. To put them back: ming apply ${subagentId}`;
  },
  Effect.catch(({ message }) => Effect.succeed(escapeReport(message))),
);

const showRun = Effect.fnUntraced(function* (subagentId: string, { transcript, json }: ShowOptions) {
  const run = yield* readRunResult(subagentId);
  const entries = transcript ? (yield* readRunTranscript(subagentId)).entries : undefined;
  if (json) return yield* printJson({ ...run, transcript: entries });
  const body = entries?.length ? formatTranscript(entries, Infinity, applyStyle) : escapeReport(formatAnswer(run));
  const footer = formatRunFooter(run, yield* Clock.currentTimeMillis, process.stdout);
  const sections = [formatRunHeader(run), body.trimEnd(), footer, yield* readUndoNote(run)];
  yield* printText(sections.filter((section) => section !== "").join("\n\n"));
});

const showBatch = Effect.fnUntraced(function* (batchId: string, { transcript, json }: ShowOptions) {
  if (transcript) {
    return yield* new Refused({
      problem: `--transcript needs a subagent's id, and ${batchId} is a batch.`,
      fix: `"ming show ${batchId}" lists the ids of its tasks.`,
    });
  }
  const batch = yield* readBatch(batchId);
  if (json) return yield* printJson(batch);
  const reports = escapeReport(formatBatch(batch, { whole: true })).trimEnd();
  yield* printText(`${reports}\n\n${formatTargetStatus(batch, yield* Clock.currentTimeMillis)}`);
});

export const showCommand = Command.make(
  "show",
  { id: targetArgument, transcript: makeSwitch("transcript", "Show the whole conversation too"), json: jsonFlag },
  Effect.fnUntraced(function* ({ id, ...options }) {
    const target = yield* resolveTarget(id);
    if (target.kind === "batch") yield* showBatch(target.id, options);
    else yield* showRun(target.id, options);
  }),
).pipe(
  Command.provide(storeLayer),
  Command.withDescription("Show the report, receipt and cost of a run or a batch"),
  Command.withExamples([{ command: "ming show 3f9a" }, { command: "ming show 3f9a --transcript" }]),
);

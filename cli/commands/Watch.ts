import * as Command from "effect/cli/Command";
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import * as Ref from "effect/Ref";
import * as Schedule from "effect/Schedule";
import { RunStore } from "../../services/RunStore.ts";
import { formatTranscript } from "../../src/domain/format/Transcript.ts";
import { isSettled } from "../../src/shared/Status.ts";
import { idArgument, jsonFlag } from "../Flags.ts";
import { storeLayer } from "../Layers.ts";
import { applyStyle, checkExitStatus, printJson, printText } from "../Output.ts";
import { formatRunFooter, formatRunHeader } from "../RunFormat.ts";
import { readRunTranscript, resolveSubagentId } from "../StoredRuns.ts";
import { readRunResult } from "../Targets.ts";

/** No file changes when the owning process dies, so a file watcher would miss that. */
const POLL_SCHEDULE = Schedule.spaced("100 millis");
const MAX_TOOL_OUTPUT_LINES = 6;

export const watchCommand = Command.make(
  "watch",
  { id: idArgument, json: jsonFlag },
  Effect.fnUntraced(function* ({ id, json }) {
    const store = yield* RunStore;
    const subagentId = yield* resolveSubagentId(id);
    const transcriptOffset = yield* Ref.make(0);
    const printNewEntries = Effect.gen(function* () {
      const { entries, offset } = yield* readRunTranscript(subagentId, yield* Ref.get(transcriptOffset));
      yield* Ref.set(transcriptOffset, offset);
      if (entries.length > 0) yield* printText(formatTranscript(entries, MAX_TOOL_OUTPUT_LINES, applyStyle));
    });

    if (!json) yield* printText(`${formatRunHeader(yield* store.read(subagentId))}\n\n`);
    // The status is read before the transcript, so that the last entries of a settled run are printed.
    yield* store
      .read(subagentId)
      .pipe(
        Effect.tap(json ? Effect.void : printNewEntries),
        Effect.repeat({ schedule: POLL_SCHEDULE, until: isSettled }),
      );

    const run = yield* readRunResult(subagentId);
    if (json) yield* printJson(run);
    else yield* printText(formatRunFooter(run, yield* Clock.currentTimeMillis, process.stdout));
    yield* checkExitStatus(run);
  }),
).pipe(
  Command.provide(storeLayer),
  Command.withDescription("Follow a run until it ends"),
  Command.withExamples([{ command: "ming watch 3f9a" }]),
);

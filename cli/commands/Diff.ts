import * as Command from "effect/cli/Command";
import * as Effect from "effect/Effect";
import { Changes } from "../../services/Changes.ts";
import { formatDiffStat, type PatchLine, parsePatchLines } from "../../src/domain/format/Changes.ts";
import { makeSwitch } from "../Flags.ts";
import { storeLayer } from "../Layers.ts";
import { applyStyle, escapeReport, printJson, printText, type Style } from "../Output.ts";
import { selectionParameters } from "../Restore.ts";

const LINE_STYLES: Readonly<Record<PatchLine["kind"], Style | undefined>> = {
  header: "bold",
  hunk: "cyan",
  added: "green",
  removed: "red",
  context: undefined,
};

const styleLine = ({ kind, text }: PatchLine): string => {
  const style = LINE_STYLES[kind];
  return style === undefined ? text : applyStyle(style, text);
};

export const diffCommand = Command.make(
  "diff",
  { ...selectionParameters, stat: makeSwitch("stat", "Print only the files and their line counts") },
  Effect.fnUntraced(function* ({ id, paths, stat, json }) {
    const changes = yield* Changes;
    const diff = yield* changes.getDiff({ id, paths, maxPatchBytes: stat ? 0 : Infinity });
    if (json) return yield* printJson(stat ? { ...diff, patch: undefined, isPatchTruncated: undefined } : diff);
    yield* printText(stat ? formatDiffStat(diff) : parsePatchLines(escapeReport(diff.patch)).map(styleLine).join("\n"));
  }),
).pipe(
  Command.provide(storeLayer),
  Command.withDescription("Show what a subagent changed, without anyone else's edits"),
  Command.withExamples([{ command: "ming diff 3f9a" }, { command: "ming diff 3f9a --stat" }]),
);

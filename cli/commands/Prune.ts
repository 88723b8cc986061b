import * as Command from "effect/cli/Command";
import * as Duration from "effect/Duration";
import * as Effect from "effect/Effect";
import { Retention } from "../../services/Retention.ts";
import { RunStore } from "../../services/RunStore.ts";
import { escapeControlCharacters } from "../../src/shared/Text.ts";
import { jsonFlag, makeDurationFlag, makeSwitch } from "../Flags.ts";
import { storeLayer } from "../Layers.ts";
import { printJson, printText } from "../Output.ts";

export const pruneCommand = Command.make(
  "prune",
  {
    dryRun: makeSwitch("dry-run", "Only print what would be removed"),
    olderThanMs: makeDurationFlag("older-than", {
      description: "Overrides the configured retention",
      expected: "a duration such as 0, 12h or 3d",
    }),
    json: jsonFlag,
  },
  Effect.fnUntraced(function* ({ dryRun, olderThanMs, json }) {
    const retention = yield* Retention;
    const store = yield* RunStore;
    const minutes = olderThanMs === undefined ? undefined : Duration.toMinutes(olderThanMs);
    const { removed, kept } = yield* retention.prune({ dryRun, minutes });
    if (json) return yield* printJson({ dryRun, removed, kept });
    const lines = [
      ...removed.map((subagentId) => `${dryRun ? "Would remove" : "Removed"} ${subagentId}`),
      ...kept.map(({ subagentId, reason }) => `Kept ${subagentId}: ${escapeControlCharacters(reason)}`),
    ];
    const keptCount = kept.length + (dryRun ? removed.length : 0);
    const recentCount = (yield* store.ids).length - keptCount;
    const recentLines = recentCount > 0 ? [`Kept ${recentCount} more: not old enough.`] : [];
    yield* printText(
      lines.length === 0 ? "No run is old enough to be removed." : [...lines, ...recentLines].join("\n"),
    );
  }),
).pipe(
  Command.provide(storeLayer),
  Command.withDescription("Remove expired runs, except live runs and runs with unmerged work"),
  Command.withExamples([{ command: "ming prune --dry-run" }, { command: "ming prune --older-than 1d" }]),
);

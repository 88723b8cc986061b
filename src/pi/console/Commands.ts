// The subcommands of `/subagents`. Their output is plain text, so they also work in RPC mode.
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import * as Effect from "effect/Effect";
import { Board } from "../../../services/Board.ts";
import { Changes } from "../../../services/Changes.ts";
import { RunLookup } from "../../../services/RunLookup.ts";
import { RunStore } from "../../../services/RunStore.ts";
import { Refused } from "../../domain/Errors.ts";
import { formatLimitedDiff } from "../../domain/format/Changes.ts";
import { MAX_RESULT_SIZE } from "../../domain/format/Result.ts";
import { formatTranscript } from "../../domain/format/Transcript.ts";
import { resolveIdPrefix } from "../../domain/IdPrefix.ts";
import type { LiveRun } from "../../domain/Run.ts";
import { readTranscript } from "../../platform/TranscriptReader.ts";
import { isBusy } from "../../shared/Activity.ts";
import { getStatusLabel } from "../../shared/Status.ts";
import { escapeControlCharacters, formatUsage, limitLineLength, truncateLine } from "../../shared/Text.ts";
import { joinFields } from "../cards/Layout.ts";
import { type Action, type ConsoleServices, deleteRuns, discardRun, restoreRun, terminateRun } from "./Actions.ts";
import { startFromCommand } from "./RunCommand.ts";
import { formatTiming, sortRuns } from "./RunStatus.ts";
import { isSubcommand, type Subcommand, SUBCOMMANDS } from "./Subcommands.ts";

const TAIL_LINE_COUNT = 30;
const MAX_TAIL_LINE_LENGTH = 400;
const MAX_TOOL_OUTPUT_LINES = 5;

const formatSynopsis = (name: string, { takesId }: { readonly takesId: boolean }): string => {
  if (name === "run") return "run <role> <task>";
  return takesId ? `${name} <id>` : name;
};

const SYNOPSES = Object.entries(SUBCOMMANDS).map(([name, { takesId, description }]) => ({
  synopsis: formatSynopsis(name, { takesId }),
  description,
}));
const USAGE = `Usage: /subagents [${SYNOPSES.map(({ synopsis }) => synopsis).join(" | ")}]`;
const HELP = [USAGE, ...SYNOPSES.map(({ synopsis, description }) => `  ${synopsis.padEnd(19)}${description}`)].join(
  "\n",
);

const formatSummary = (run: LiveRun): string =>
  joinFields([
    run.subagentId,
    getStatusLabel(run),
    formatTiming(run, Date.now()),
    truncateLine(run.role, 40),
    truncateLine(run.description, 80),
    formatUsage(run.totalUsage),
    run.status === "running" && `now: ${truncateLine(run.toolCalls.at(-1) ?? "thinking", 80)}`,
  ]);

const resolveSubagentId = Effect.fnUntraced(function* (prefix: string) {
  const board = yield* Board;
  const store = yield* RunStore;
  const ids = [...Array.from(board.all(), (run) => run.subagentId), ...(yield* store.ids)];
  return yield* Effect.fromResult(resolveIdPrefix(prefix, ids));
});

const listConversationRuns = RunLookup.use((runLookup) => Effect.map(runLookup.listConversationRuns, sortRuns));

const readTail = Effect.fnUntraced(function* (subagentId: string) {
  const runLookup = yield* RunLookup;
  const store = yield* RunStore;
  const run = yield* runLookup.findRun(subagentId);
  // A queued run has no transcript yet.
  const entries = yield* Effect.try(() => readTranscript(store.files(subagentId).transcript).entries).pipe(
    Effect.orElseSucceed(() => []),
  );
  const text =
    formatTranscript(entries.slice(-TAIL_LINE_COUNT), MAX_TOOL_OUTPUT_LINES) ||
    escapeControlCharacters((yield* store.report(run)) || run.toolCalls.join("\n")) ||
    "Nothing has been recorded.";
  const lines = text.trimEnd().split("\n").slice(-TAIL_LINE_COUNT);
  return [formatSummary(run), ...lines.map((line) => limitLineLength(line, MAX_TAIL_LINE_LENGTH))].join("\n");
});

const HANDLERS: Record<Subcommand, (argument: string) => Action> = {
  run: startFromCommand,
  kill: (id) => Effect.flatMap(resolveSubagentId(id), terminateRun),
  tail: (id) => Effect.flatMap(resolveSubagentId(id), readTail),
  diff: (id) =>
    Changes.use(({ getDiff }) =>
      Effect.map(getDiff({ id, maxPatchBytes: MAX_RESULT_SIZE.bytes }), (diff) =>
        escapeControlCharacters(formatLimitedDiff(diff)),
      ),
    ),
  undo: (id) => restoreRun("undo", id),
  apply: (id) => restoreRun("apply", id),
  discard: discardRun,
  prune: () => Effect.flatMap(listConversationRuns, deleteRuns),
  snapshot: () =>
    Effect.map(
      listConversationRuns,
      (runs) => runs.map(formatSummary).join("\n") || "This conversation has no subagents.",
    ),
  help: () => Effect.succeed(HELP),
};

export const runSubcommand = (commandLine: string): Action => {
  const [word = "", ...args] = commandLine.trim().split(/\s+/);
  const name = word.toLowerCase();
  const refuseUsage = (problem: string): Action => Effect.fail(new Refused({ problem, fix: USAGE }));
  if (!isSubcommand(name)) return refuseUsage(`Unknown subcommand "${truncateLine(word, 40)}".`);
  if (name === "run") return HANDLERS.run(commandLine.trim().slice(word.length));
  const { takesId } = SUBCOMMANDS[name];
  if (args.length !== Number(takesId)) return refuseUsage(`"${name}" takes ${takesId ? "one id" : "no argument"}.`);
  return HANDLERS[name](args[0]?.toLowerCase() ?? "");
};

/** Pi replaces the whole argument with an item's `value`. */
export const completeId = (
  subcommand: Subcommand,
  prefix: string,
): Effect.Effect<Array<AutocompleteItem>, never, ConsoleServices> =>
  Effect.map(listConversationRuns, (runs) =>
    runs
      .filter((run) => run.subagentId.startsWith(prefix) && (subcommand !== "kill" || isBusy(run) || run.reusable))
      .map((run) => ({
        value: `${subcommand} ${run.subagentId}`,
        label: run.subagentId,
        description: joinFields([getStatusLabel(run), truncateLine(run.description, 80)]),
      })),
  );

// The console's transcript page.
import * as Effect from "effect/Effect";
import * as Stream from "effect/Stream";
import { Board } from "../../../services/Board.ts";
import { RunLookup } from "../../../services/RunLookup.ts";
import { RunStore } from "../../../services/RunStore.ts";
import { Subagents } from "../../../services/Subagents.ts";
import type { LiveRun } from "../../domain/Run.ts";
import type { Pi } from "../../platform/PiModules.ts";
import { readTranscript } from "../../platform/TranscriptReader.ts";
import { isSettled } from "../../shared/Status.ts";
import { formatUsage, truncateLine } from "../../shared/Text.ts";
import { watchBoard } from "../BoardUpdates.ts";
import {
  joinFields,
  justifyLine,
  type RenderContext,
  renderIndented,
  renderOutcome,
  wrapText,
} from "../cards/Layout.ts";
import { refreshWorktreeStates } from "../ChangeActions.ts";
import type { Controls } from "./Controls.ts";
import { handleRunKey } from "./DiffView.ts";
import type { Overlay } from "./Overlay.ts";
import type { Renderers } from "./Renderers.ts";
import { listRunHints } from "./RunHints.ts";
import { renderStatus } from "./RunStatus.ts";
import { makeScroller } from "./Scroller.ts";
import { Timeline } from "./Timeline.ts";

const REFRESH_INTERVAL = "50 millis";
/** A run of another process changes without a board event. */
const POLL_INTERVAL = "1 second";

export interface ConsoleContext {
  readonly Pi: Pi;
  readonly overlay: Overlay;
  readonly controls: Controls;
  readonly renderers: Renderers;
  /** Persists from one subagent to the next. */
  readonly visibility: { thinking: boolean; toolOutput: boolean };
}

interface DetailOptions {
  readonly subagentId: string;
  /** Such as `2/5`. If absent, the left and right keys are disabled. */
  readonly positionLabel?: string | undefined;
  readonly escapeLabel: string;
}

/** The title and the status are always shown. The optional fields are added in order of priority while they fit. */
const renderHeader = (context: RenderContext, run: LiveRun, positionLabel: string | undefined): string => {
  const { theme, piTui, width } = context;
  const prefix = positionLabel ? theme.fg("muted", `${positionLabel} `) : "";
  const title = prefix + theme.bold(truncateLine(run.description, 60));
  const status = renderStatus(context, run, Date.now());
  const optionalFields = [
    formatUsage(run.totalUsage),
    `${run.subagentId} turn ${run.turn}`,
    joinFields([truncateLine(run.model, 80), run.thinking]),
  ];
  const summary = [3, 2, 1]
    .map(
      (fieldCount) =>
        `${theme.fg("dim", `${joinFields(optionalFields.slice(0, fieldCount).toReversed())} ·`)} ${status}`,
    )
    .find((candidate) => piTui.visibleWidth(`${title}  ${candidate}`) <= width);
  return justifyLine(context, title, summary ?? status);
};

const formatMissingTranscript = ({ toolCalls }: LiveRun, report: string): string => {
  if (report !== "") return "The transcript is missing or damaged. This is the saved report.";
  return toolCalls.length > 0
    ? ["The transcript and the report are missing or damaged. Its tool calls:", ...toolCalls].join("\n")
    : "No reply was recorded for this subagent.";
};

/** Appends the outcome of a settled `run`. If the transcript has no reply, falls back to the report or the tool calls. */
const appendOutcome = Effect.fnUntraced(function* (timeline: Timeline, run: LiveRun) {
  const store = yield* RunStore;
  const { hasReply } = timeline;
  const report = hasReply ? "" : yield* store.report(run);
  // Pi's message component already shows a provider's error.
  const error = run.error === timeline.lastError ? undefined : run.error;
  const renderLines = (context: RenderContext): Array<string> => {
    const fallbackLines = hasReply ? [] : wrapText(context, "muted", formatMissingTranscript(run, report));
    const lines = [...fallbackLines, ...renderOutcome(context, { ...run, error })];
    return lines.length > 0 ? ["", ...lines] : [];
  };
  timeline.setPartialMessage(undefined);
  timeline.setTrailer(report, (context) => renderIndented(context, 1, renderLines));
});

/** Keeps a timeline synchronized with a subagent of any process, until the scope closes. */
const watchRun = Effect.fnUntraced(function* (
  { Pi, overlay, renderers, visibility }: ConsoleContext,
  subagentId: string,
) {
  const board = yield* Board;
  const runLookup = yield* RunLookup;
  const store = yield* RunStore;
  const subagents = yield* Subagents;
  let run = yield* runLookup.findRun(subagentId);
  let byteOffset = 0;
  let trailerKey: string | undefined;
  const timeline = new Timeline({ Pi, tui: overlay.tui, renderers, visibility, cwd: run.cwd });

  // Not logged: the file does not exist until the session has opened.
  const readNewEntries = Effect.try(() => {
    const { entries, offset } = readTranscript(store.files(subagentId).transcript, byteOffset);
    byteOffset = offset;
    timeline.append(entries);
  }).pipe(Effect.ignore);

  const updateTrailer = Effect.suspend(() => {
    if (isSettled(run)) return appendOutcome(timeline, run);
    const placeholder = run.status === "queued" ? "Waiting for its turn…" : byteOffset === 0 && "Starting…";
    return Effect.sync(() =>
      timeline.setTrailer("", (context) => (placeholder ? wrapText(context, "muted", placeholder) : [])),
    );
  });

  const refreshTimeline = Effect.gen(function* () {
    const isFinal = isSettled(run) && !run.reusable && board.get(subagentId) === undefined;
    if (!isFinal) run = yield* Effect.orElseSucceed(runLookup.findRun(subagentId), () => run);
    if (isSettled(run)) run = (yield* refreshWorktreeStates([run]))[0] ?? run;
    yield* readNewEntries;
    const previousKey = trailerKey;
    trailerKey = `${run.turn} ${run.status} ${byteOffset} ${run.worktree?.state}`;
    if (trailerKey !== previousKey) yield* updateTrailer;
    yield* overlay.requestRender;
  });

  yield* refreshTimeline;
  yield* watchBoard({ interval: REFRESH_INTERVAL, filter: (changedRun) => changedRun.subagentId === subagentId }).pipe(
    Stream.merge(Stream.tick(POLL_INTERVAL)),
    Stream.runForEach(() => refreshTimeline),
    Effect.forkScoped,
  );
  if (board.get(subagentId) !== undefined) {
    yield* subagents.watch(subagentId).pipe(
      Stream.runForEach(({ message }) => {
        timeline.setPartialMessage(message);
        return message === undefined ? refreshTimeline : overlay.requestRender;
      }),
      Effect.forkScoped,
    );
  }
  return { timeline, getRun: (): LiveRun => run };
});

/** Shows one subagent until the user leaves it. Returns `close`, `previous` or `next`. */
export const showDetail = Effect.fnUntraced(function* (consoleContext: ConsoleContext, options: DetailOptions) {
  const { Pi, overlay, controls, visibility } = consoleContext;
  const { subagentId, positionLabel, escapeLabel } = options;
  const { timeline, getRun } = yield* watchRun(consoleContext, subagentId);
  const scroller = makeScroller(controls, "end");

  const toggleVisibility = (key: keyof typeof visibility): void => {
    visibility[key] = !visibility[key];
    timeline.invalidate();
  };

  yield* overlay.setPage({
    renderHeader: (context) => renderHeader(context, getRun(), positionLabel),
    renderBody: (context, rowCount) => scroller.renderLines(timeline.getBlocks(context), rowCount),
    renderFooter: (context) =>
      controls.renderFooter(context, [
        ["esc", escapeLabel],
        [positionLabel === undefined ? "" : "←→", "switch"],
        scroller.isAtEnd() ? ["↑↓", "scroll"] : ["end", "follow"],
        [Pi.keyText("app.thinking.toggle"), "thinking"],
        [Pi.keyText("app.tools.expand"), "tools"],
        ...listRunHints(getRun()),
      ]),
    invalidate: () => timeline.invalidate(),
  });

  while (true) {
    const input = yield* overlay.takeInput;
    yield* controls.clearMessage;
    if (scroller.handleInput(input) || input._tag !== "Key") continue;
    const { data } = input;
    if (controls.matchesBinding(data, "app.thinking.toggle")) toggleVisibility("thinking");
    else if (controls.matchesBinding(data, "app.tools.expand")) toggleVisibility("toolOutput");
    else if (controls.matchesBinding(data, "tui.select.cancel")) return "close";
    else if (controls.matchesKey(data, "left") && positionLabel) return "previous";
    else if (controls.matchesKey(data, "right") && positionLabel) return "next";
    else yield* handleRunKey(consoleContext, data, subagentId);
  }
}, Effect.scoped);

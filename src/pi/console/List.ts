// The console's list of subagents.
import { basename } from "node:path";
import * as Effect from "effect/Effect";
import * as Schedule from "effect/Schedule";
import { Board } from "../../../services/Board.ts";
import { Changes } from "../../../services/Changes.ts";
import { ParentSession } from "../../../services/ParentSession.ts";
import { RunLookup } from "../../../services/RunLookup.ts";
import { RunStore } from "../../../services/RunStore.ts";
import { addUsage, type LiveRun, ZERO_USAGE } from "../../domain/Run.ts";
import { isBusy } from "../../shared/Activity.ts";
import { formatProviderWait } from "../../shared/ProviderWait.ts";
import { formatUsage, truncateLine } from "../../shared/Text.ts";
import { formatWorktreeLabel } from "../../domain/format/Worktree.ts";
import { joinFields, justifyLine, type RenderContext, wrapText } from "../cards/Layout.ts";
import { deleteRuns, findRetentionReason } from "./Actions.ts";
import { refreshWorktreeStates } from "../ChangeActions.ts";
import type { Controls, KeyHint } from "./Controls.ts";
import { handleRunKey } from "./DiffView.ts";
import type { Overlay } from "./Overlay.ts";
import { listRunHints } from "./RunHints.ts";
import { renderStatus, sortRuns } from "./RunStatus.ts";

const STORE_POLL_INTERVAL = "2 seconds";
/** The page size is not known before the first frame. */
const MIN_REFRESHED_RUNS = 20;
const LINES_PER_RUN = 2;

const SELECTION_HINTS: ReadonlyArray<KeyHint> = [
  ["↑↓", "select"],
  ["enter", "open"],
];

const listHints = (selectedRun: LiveRun | undefined): ReadonlyArray<KeyHint> => [
  ["esc", "close"],
  ...(selectedRun ? SELECTION_HINTS : []),
  ...listRunHints(selectedRun),
  ...(selectedRun && findRetentionReason(selectedRun) === undefined ? [["D", "delete"] as const] : []),
  ["tab", "current/all"],
];

/** Persists while a transcript is open. The selection is an id, so it follows its run when the order changes. */
export interface ListSelection {
  /** Whether the runs of other conversations are listed. */
  showsAll: boolean;
  subagentId?: string | undefined;
}

/** Falls back to the first run. */
const findSelectedIndex = (runs: ReadonlyArray<LiveRun>, { subagentId }: ListSelection): number =>
  Math.max(
    0,
    runs.findIndex((run) => run.subagentId === subagentId),
  );

const renderRun = (
  context: RenderContext,
  run: LiveRun,
  selection: ListSelection,
  worktreeLabel?: string,
): Array<string> => {
  const { theme, width } = context;
  const isSelected = run.subagentId === selection.subagentId;
  const description = truncateLine(run.description, width);
  const title = isSelected ? theme.fg("accent", theme.bold(`› ${description}`)) : `  ${description}`;
  const details = joinFields([
    run.subagentId,
    run.role,
    selection.showsAll && basename(run.project),
    worktreeLabel,
    run.unread && !isBusy(run) && "unread",
    run.status === "running"
      ? (formatProviderWait(run, Date.now()) ?? `now: ${run.toolCalls.at(-1) ?? "thinking"}`)
      : (run.error ?? run.question),
  ]);
  const usage = theme.fg("muted", formatUsage(run.totalUsage));
  return [
    justifyLine(context, title, renderStatus(context, run, Date.now())),
    justifyLine(context, theme.fg("muted", `  ${truncateLine(details, width)}`), usage),
  ].map((line) => (isSelected ? theme.bg("selectedBg", line) : line));
};

const renderHeader = (
  context: RenderContext,
  runs: ReadonlyArray<LiveRun>,
  selection: ListSelection,
  damagedCount: number,
): string => {
  const { piTui, theme, width } = context;
  const tabs = selection.showsAll
    ? [theme.fg("dim", "CURRENT"), theme.fg("accent", "[ALL]")]
    : [theme.fg("accent", "[CURRENT]"), theme.fg("dim", "ALL")];
  const title = `${theme.bold("Subagents")}  ${tabs.join(" ")}`;
  const position = runs.length > 0 ? `${findSelectedIndex(runs, selection) + 1}/${runs.length}` : "";
  const summary = joinFields([
    position,
    selection.showsAll && damagedCount > 0 && `${damagedCount} damaged`,
    runs.length > 0 && formatUsage(runs.map((run) => run.totalUsage).reduce(addUsage, ZERO_USAGE)),
  ]);
  const hasSpace = piTui.visibleWidth(`${title}  ${summary}`) <= width;
  return justifyLine(context, title, theme.fg("muted", hasSpace ? summary : position));
};

/** Asks only if `run` has saved changes, which may be the only copy of its work or of the files that it overwrote. */
const confirmDeletion = Effect.fnUntraced(function* (controls: Controls, run: LiveRun) {
  if (findRetentionReason(run) !== undefined) return true;
  const changes = yield* Changes;
  const hasChanges = yield* changes.getState(run.subagentId).pipe(
    Effect.map((state) => state.appliedFileCount + state.unappliedFileCount > 0),
    Effect.orElseSucceed(() => true),
  );
  if (!hasChanges && !run.receipt?.unattributed.length) return true;
  return yield* controls.confirm(`Delete ${run.subagentId}? Its changes can then no longer be undone or applied.`);
});

/** Shows the list until the user opens a run or closes it. Returns the listed ids, or undefined if it was closed. */
export const showList = Effect.fnUntraced(function* (overlay: Overlay, controls: Controls, selection: ListSelection) {
  const board = yield* Board;
  const parentSession = yield* ParentSession;
  const runLookup = yield* RunLookup;
  const store = yield* RunStore;
  let storedRuns: ReadonlyArray<LiveRun> = [];
  let worktreeLabels = new Map<string, string | undefined>();
  let damagedCount = 0;
  let firstVisibleIndex = 0;
  let pageSize = 1;

  const reloadStoredRuns = Effect.gen(function* () {
    const runs = yield* runLookup.listRuns;
    storedRuns = runs.filter((run) => board.get(run.subagentId) === undefined);
  });
  const countDamagedRuns = Effect.map(store.list, ({ damaged }) => (damagedCount = damaged.length));
  /** Rendering is synchronous, so this process's runs are read from the board each time. */
  const getRuns = (): Array<LiveRun> =>
    sortRuns([...Array.from(board.all()).toReversed(), ...storedRuns]).filter(
      (run) => selection.showsAll || parentSession.ownsRun(run),
    );
  const selectIndex = (runs: ReadonlyArray<LiveRun>, index: number): void => {
    selection.subagentId = runs[Math.max(0, Math.min(runs.length - 1, index))]?.subagentId;
  };

  const renderBody = (context: RenderContext, rowCount: number): Array<string> => {
    const runs = getRuns();
    if (runs.length === 0) {
      const text = selection.showsAll ? "No subagents are stored." : "This conversation has no subagents yet.";
      return wrapText(context, "muted", text);
    }
    const index = findSelectedIndex(runs, selection);
    selectIndex(runs, index);
    pageSize = Math.max(1, Math.floor(rowCount / LINES_PER_RUN));
    firstVisibleIndex = Math.max(0, index - pageSize + 1, Math.min(firstVisibleIndex, index, runs.length - pageSize));
    return runs
      .slice(firstVisibleIndex, firstVisibleIndex + pageSize)
      .flatMap((run) => renderRun(context, run, selection, worktreeLabels.get(run.subagentId)));
  };

  /** After a deletion, selects the run that took over `index`. */
  const deleteRun = Effect.fnUntraced(function* (run: LiveRun, index: number) {
    // It may have received a follow-up during the confirmation.
    const message = yield* deleteRuns([board.get(run.subagentId) ?? run]);
    yield* reloadStoredRuns;
    const runs = getRuns();
    if (!runs.some(({ subagentId }) => subagentId === run.subagentId)) selectIndex(runs, index);
    return message;
  });

  yield* reloadStoredRuns;
  if (selection.showsAll) yield* countDamagedRuns;
  yield* overlay.setPage({
    renderHeader: (context) => renderHeader(context, getRuns(), selection, damagedCount),
    renderBody,
    renderFooter: (context) => {
      const runs = getRuns();
      return controls.renderFooter(context, listHints(runs[findSelectedIndex(runs, selection)]));
    },
  });
  const refreshWorktreeLabels = Effect.gen(function* () {
    const visibleRuns = yield* refreshWorktreeStates(
      getRuns().slice(firstVisibleIndex, firstVisibleIndex + Math.max(pageSize, MIN_REFRESHED_RUNS)),
    );
    worktreeLabels = new Map(visibleRuns.map((run) => [run.subagentId, formatWorktreeLabel(run)]));
    yield* overlay.requestRender;
  });
  yield* Effect.forkScoped(Effect.repeat(refreshWorktreeLabels, Schedule.spaced(STORE_POLL_INTERVAL)));
  // Only a run that another process is executing changes without a board event.
  const hasRemoteRun = Effect.sync(() => getRuns().some((run) => isBusy(run) && !board.get(run.subagentId)));
  yield* Effect.when(reloadStoredRuns, hasRemoteRun).pipe(
    Effect.delay(STORE_POLL_INTERVAL),
    Effect.forever,
    Effect.forkScoped,
  );

  while (true) {
    const input = yield* overlay.takeInput;
    const runs = getRuns();
    const index = findSelectedIndex(runs, selection);
    const run = runs[index];
    selectIndex(runs, input._tag === "Wheel" ? index + Math.sign(input.lineDelta) : index);
    yield* controls.clearMessage;
    if (input._tag === "Wheel") continue;
    const { data } = input;
    if (controls.matchesBinding(data, "tui.select.cancel")) return undefined;
    else if (controls.matchesKey(data, "tab")) {
      selection.showsAll = !selection.showsAll;
      if (selection.showsAll) yield* Effect.andThen(countDamagedRuns, overlay.requestRender);
    } else if (run === undefined) continue;
    else if (controls.matchesBinding(data, "tui.select.confirm")) return runs.map(({ subagentId }) => subagentId);
    else if (controls.matchesBinding(data, "tui.select.up")) selectIndex(runs, index - 1);
    else if (controls.matchesBinding(data, "tui.select.down")) selectIndex(runs, index + 1);
    else if (controls.matchesKey(data, "pageUp")) selectIndex(runs, index - pageSize);
    else if (controls.matchesKey(data, "pageDown")) selectIndex(runs, index + pageSize);
    else if (controls.matchesKey(data, "home")) selectIndex(runs, 0);
    else if (controls.matchesKey(data, "end")) selectIndex(runs, runs.length);
    else if (!controls.matchesLetter(data, "d")) yield* handleRunKey({ overlay, controls }, data, run.subagentId);
    else if (yield* confirmDeletion(controls, run)) yield* controls.forkAction(deleteRun(run, index));
  }
}, Effect.scoped);

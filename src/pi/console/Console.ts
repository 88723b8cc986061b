// Navigation between the pages of the overlay behind `/subagents`, Alt+A and `ming:spawn`.
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import { Board } from "../../../services/Board.ts";
import type { Job } from "../../../services/Subagents.ts";
import type { RunResult } from "../../domain/Run.ts";
import { isBusy, isIdle } from "../../shared/Activity.ts";
import { watchBoard } from "../BoardUpdates.ts";
import type { PiSession } from "../PiSession.ts";
import type { ConsoleServices } from "./Actions.ts";
import { makeControls } from "./Controls.ts";
import { type ConsoleContext, showDetail } from "./Detail.ts";
import { type ListSelection, showList } from "./List.ts";
import { openOverlay } from "./Overlay.ts";
import { getRenderers } from "./Renderers.ts";
import { sortRuns } from "./RunStatus.ts";

const FRAME_INTERVAL = "16 millis";

/** Runs `use` in an overlay. The actions that the user starts run in `actionScope`, so they outlive the overlay. */
export const withConsole = Effect.fnUntraced(function* (
  session: PiSession,
  actionScope: Scope.Scope,
  use: (context: ConsoleContext) => Effect.Effect<void, never, ConsoleServices>,
) {
  const overlay = yield* openOverlay(session);
  // The tick updates elapsed times.
  yield* Stream.merge(watchBoard({ interval: FRAME_INTERVAL }), Stream.tick("1 second")).pipe(
    Stream.runForEach(() => overlay.requestRender),
    Effect.forkScoped,
  );
  yield* use({
    Pi: session.Pi,
    overlay,
    controls: makeControls(overlay, actionScope),
    renderers: getRenderers(session.Pi, session.ctx),
    visibility: { thinking: false, toolOutput: false },
  });
}, Effect.scoped);

/** Cycles through `subagentIds` until Esc. Returns the id that was shown last. */
const cycleThroughRuns = Effect.fnUntraced(function* (
  context: ConsoleContext,
  {
    subagentIds,
    initialId,
    escapeLabel,
  }: { subagentIds: ReadonlyArray<string>; initialId: string; escapeLabel: string },
) {
  const runCount = subagentIds.length;
  let index = subagentIds.indexOf(initialId);
  while (true) {
    const subagentId = subagentIds[index] ?? initialId;
    const navigation = yield* showDetail(context, {
      subagentId,
      escapeLabel,
      positionLabel: `${index + 1}/${runCount}`,
    });
    if (navigation === "close") return subagentId;
    index = (index + (navigation === "next" ? 1 : -1) + runCount) % runCount;
  }
});

export const browseRuns = Effect.fnUntraced(function* (context: ConsoleContext) {
  const { overlay, controls } = context;
  const selection: ListSelection = { showsAll: false };
  // If a dialog is open, Esc in a transcript closes the console instead of returning to the list.
  do {
    const subagentIds = yield* showList(overlay, controls, selection);
    if (subagentIds === undefined || selection.subagentId === undefined) return;
    yield* cycleThroughRuns(context, { subagentIds, initialId: selection.subagentId, escapeLabel: "back" }).pipe(
      Effect.map((lastId) => (selection.subagentId = lastId)),
      Effect.catch((error) => controls.showMessage(error.message)),
    );
  } while (!overlay.isDialogOpen());
});

/** Shows the newest live subagent, or the list if there is none. */
export const showLatestRun = Effect.fnUntraced(function* (context: ConsoleContext) {
  const board = yield* Board;
  const liveRuns = sortRuns(Array.from(board.all()).toReversed()).filter((run) => isBusy(run) || isIdle(run));
  const newestRun = liveRuns.find((run) => run.status === "running") ?? liveRuns[0];
  if (newestRun === undefined) return yield* browseRuns(context);
  const subagentIds = liveRuns.map((run) => run.subagentId);
  yield* cycleThroughRuns(context, { subagentIds, initialId: newestRun.subagentId, escapeLabel: "close" }).pipe(
    Effect.ignore({ log: "Warn", message: "Failed to open a run in the console" }),
  );
});

/** Shows `job` until Esc, which cancels it. */
export const showJob = (context: ConsoleContext, job: Job<RunResult>): Effect.Effect<void, never, ConsoleServices> =>
  showDetail(context, { subagentId: job.id, escapeLabel: "cancel" }).pipe(
    Effect.andThen(job.cancel),
    Effect.ignore({ log: "Warn", message: "Failed to open a job in the console" }),
  );

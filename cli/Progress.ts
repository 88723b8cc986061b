// Subagent progress on stderr: redrawn in place on a terminal, and one line for each change otherwise.
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import { Board } from "../services/Board.ts";
import type { Run } from "../src/domain/Run.ts";
import { formatProviderWait } from "../src/shared/ProviderWait.ts";
import { isSettled } from "../src/shared/Status.ts";
import { truncateLine } from "../src/shared/Text.ts";
import { applyStyle } from "./Output.ts";
import { formatRunName, formatStatusLine } from "./RunFormat.ts";
import type { Screen } from "./Screen.ts";

const formatLiveLines = (run: Run, now: number): Array<string> => {
  const currentCalls = isSettled(run) ? [] : run.toolCalls.slice(-1);
  return [
    `${formatStatusLine(run, now, process.stderr)} · ${truncateLine(run.description, 80)}`,
    ...currentCalls.map((call) => applyStyle("dim", `  ${truncateLine(call, 200)}`, process.stderr)),
  ];
};

const formatChangeLines = (previous: Run | undefined, run: Run, now: number): Array<string> => {
  const wait = run.wait?.retryAt === previous?.wait?.retryAt ? undefined : formatProviderWait(run, now);
  const hasNewStatus = previous?.status !== run.status;
  const newCallCount = run.toolCallCount - (previous?.toolCallCount ?? 0);
  return [
    ...(hasNewStatus && run.status === "running" ? [`running: ${truncateLine(run.description, 80)}`] : []),
    ...(newCallCount > 0 ? run.toolCalls.slice(-newCallCount).map((call) => truncateLine(call, 200)) : []),
    ...(wait === undefined ? [] : [wait]),
    ...(hasNewStatus && isSettled(run) && run.batchId !== undefined ? [run.status] : []),
  ].map((line) => `[${formatRunName(run)}] ${line}`);
};

const redrawProgress = Effect.fnUntraced(function* (screen: Screen) {
  const board = yield* Board;
  const changes = yield* board.subscribe;
  const drawBoard = Effect.flatMap(Clock.currentTimeMillis, (now) =>
    screen.drawLiveRegion(Array.from(board.all()).flatMap((run) => formatLiveLines(run, now))),
  );
  yield* Effect.addFinalizer(() => screen.drawLiveRegion([]));
  yield* Stream.fromQueue(changes).pipe(
    // Elapsed times advance without a change on the board.
    Stream.merge(Stream.tick("1 second")),
    Stream.throttle({ cost: () => 1, units: 1, duration: "100 millis" }),
    Stream.runForEachArray(() => drawBoard),
    Effect.forkScoped,
  );
});

const logProgress = Effect.fnUntraced(function* (screen: Screen) {
  const board = yield* Board;
  const changes = yield* board.subscribe;
  const printedRuns = new Map<string, Run>();
  const printChanges = Effect.fnUntraced(function* (run: Run) {
    const lines = formatChangeLines(printedRuns.get(run.subagentId), run, yield* Clock.currentTimeMillis);
    printedRuns.set(run.subagentId, run);
    if (lines.length > 0) yield* screen.printMessage(lines.join("\n"));
  }, Effect.uninterruptible);
  // Covers the changes that are still queued when the scope closes.
  yield* Effect.addFinalizer(() => Effect.forEach(board.all(), printChanges));
  yield* Stream.fromQueue(changes).pipe(Stream.runForEach(printChanges), Effect.forkScoped);
});

/** Shows every subagent of this process until the scope closes. */
export const showProgress = (screen: Screen): Effect.Effect<void, never, Board | Scope.Scope> =>
  screen.canRedraw ? redrawProgress(screen) : logProgress(screen);

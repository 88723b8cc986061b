// Everything that is bound to one `PiSession`. Closing the scope removes the hooks, the footer and the console.
import type { SessionCompactEvent } from "@earendil-works/pi-coding-agent";
import * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import * as FiberSet from "effect/FiberSet";
import type * as App from "../../layers/App.ts";
import { Board } from "../../services/Board.ts";
import { CancelSource } from "../../services/CancelSource.ts";
import { Retention } from "../../services/Retention.ts";
import type { SpawnReply } from "../domain/Events.ts";
import type { LiveRun } from "../domain/Run.ts";
import { restateLiveRuns } from "./Compaction.ts";
import { makeUi, type Ui } from "./console/Ui.ts";
import { handleSpawnEvent } from "./EventBus.ts";
import type { ForegroundCalls } from "./ForegroundCalls.ts";
import type { CurrentSession } from "./CurrentSession.ts";
import { installHooks } from "./Hooks.ts";
import { type NoticeMessage, takeUnreadNotices } from "./NoticeDelivery.ts";
import type { PiSession } from "./PiSession.ts";
import { startSpareWorker } from "./SpareWorkers.ts";
import { executeTool, type ToolCall } from "./ToolExecution.ts";
import type { ToolResult } from "./ToolHandlers.ts";

const PRUNE_INTERVAL = "10 minutes";

/** The handlers behind the start-up entry's registrations. */
export interface Attachment {
  readonly executeTool: (call: ToolCall) => Promise<ToolResult>;
  /** Called when the model starts to write a call that may need a worker. Also prunes expired runs. */
  readonly startSpareWorker: (finishedSpawns: ReadonlyArray<unknown>) => void;
  readonly takeUnreadNotices: () => Promise<NoticeMessage | undefined>;
  readonly handleSpawnEvent: (event: unknown) => Promise<SpawnReply>;
  readonly restateLiveRuns: (event: SessionCompactEvent) => Promise<void>;
  /** The subagents of this process. It still works after the runtime was disposed. */
  readonly listRuns: () => Array<LiveRun>;
  readonly ui: Ui;
}

export const makeAttachment = Effect.fnUntraced(function* (session: PiSession) {
  const board = yield* Board;
  const retention = yield* Retention;
  const fibers = yield* FiberSet.make();
  const runFork = yield* FiberSet.runtime(fibers)<App.Services>();
  const runPromise = yield* FiberSet.runtimePromise(fibers)<App.Services | CurrentSession | ForegroundCalls>();

  yield* installHooks(session);
  const ui = yield* Effect.provideService(makeUi(session), CancelSource, "user");

  const pruneRuns = yield* Effect.cachedWithTTL(
    Effect.ignore(retention.prune(), { log: "Warn", message: "Failed to prune expired runs" }),
    PRUNE_INTERVAL,
  );

  return {
    ui,
    listRuns: () => Array.from(board.all()),
    restateLiveRuns: (event) => runPromise(restateLiveRuns(session, event)),
    executeTool: (call) =>
      runPromise(Effect.tapDefect(executeTool(call), (defect) => Effect.logError(call.toolName, Cause.die(defect)))),
    startSpareWorker: (finishedSpawns) => void runFork(Effect.andThen(startSpareWorker(finishedSpawns), pruneRuns)),
    takeUnreadNotices: () => runPromise(takeUnreadNotices(session)),
    handleSpawnEvent: (event) => runPromise(handleSpawnEvent(event, ui.showJob)),
  } satisfies Attachment;
});

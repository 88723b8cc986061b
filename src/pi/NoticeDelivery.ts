// Builds the messages that tell the parent about finished background work, and decides when they are sent.
import type { ExtensionAPI, SessionEntry } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import type * as Latch from "effect/Latch";
import { Board } from "../../services/Board.ts";
import { Notifications } from "../../services/Notifications.ts";
import { ParentSession } from "../../services/ParentSession.ts";
import { RunStore } from "../../services/RunStore.ts";
import { formatNotices, type Notice, NOTICE_TYPE, toRunNotice } from "../domain/Notice.ts";
import type { Run } from "../domain/Run.ts";
import { isSettled } from "../shared/Status.ts";
import type { PiSession } from "./PiSession.ts";

export type NoticeMessage = Parameters<ExtensionAPI["sendMessage"]>[0];

/** Notices that become due within this window share one message. */
const BATCH_WINDOW = "50 millis";
/** Pi does not emit an event for every transition to idle. */
const IDLE_POLL_INTERVAL = "1 second";

const toNoticeMessage = (session: PiSession, notices: ReadonlyArray<Notice>): NoticeMessage | undefined => {
  if (notices.length === 0) return undefined;
  const content = formatNotices(notices, session.isToolActive("subagent_output"));
  return { customType: NOTICE_TYPE, content, display: true, details: { notices } };
};

/** If Pi crashed during the last message's tool calls, their results never reached the parent, even those marked read. */
const makeLostResultPredicate = (branch: ReadonlyArray<SessionEntry>): ((run: Run) => boolean) => {
  const lastEntry = branch.findLast((entry) => entry.type === "message" && entry.message.role !== "system");
  const message = lastEntry?.type === "message" ? lastEntry.message : undefined;
  if (message?.role !== "assistant" || message.stopReason !== "toolUse") return () => false;
  const readCallsJson = JSON.stringify(
    message.content.filter(
      (block) => block.type === "toolCall" && ["subagent_output", "multi_task"].includes(block.name),
    ),
  );
  return (run) =>
    (run.startedAt ?? run.createdAt) >= message.timestamp ||
    [run.subagentId, run.batchId].some((id) => id !== undefined && readCallsJson.includes(id));
};

/** Reports this conversation's results that were undelivered at a reload, a restart or a crash, and marks them read. */
export const takeUnreadNotices = Effect.fnUntraced(function* (session: PiSession) {
  const board = yield* Board;
  const parentSession = yield* ParentSession;
  const store = yield* RunStore;
  const isResultLost = makeLostResultPredicate(session.ctx.sessionManager.getBranch());
  const { runs } = yield* store.list;
  const unreadRuns = runs
    .filter((run) => isSettled(run) && parentSession.ownsRun(run) && board.get(run.subagentId) === undefined)
    .filter((run) => run.unread || isResultLost(run));
  yield* Effect.forEach(unreadRuns, ({ subagentId }) => store.update(subagentId, { unread: false }), { discard: true });
  // After a crash, their ends were never recorded.
  for (const run of unreadRuns)
    yield* Effect.ignore(
      Effect.try(() => session.recordFinalState(run)),
      { log: "Warn" },
    );
  return toNoticeMessage(session, unreadRuns.toReversed().map(toRunNotice));
});

/** A queued message cannot be withdrawn, so notices are held until the parent is idle. `idleHint` opens when it may be. */
export const deliverNoticesWhenIdle = Effect.fnUntraced(function* (session: PiSession, idleHint: Latch.Latch) {
  const notifications = yield* Notifications;
  const sendNotices = Effect.map(notifications.takeNotices, (notices) => {
    const message = toNoticeMessage(session, notices);
    if (message) session.pi.sendMessage(message, { triggerTurn: true, deliverAs: "followUp" });
  });
  while (true) {
    yield* notifications.awaitNotice;
    yield* idleHint.close;
    yield* Effect.sleep(BATCH_WINDOW);
    // Uninterruptible, so that a detachment cannot drop notices that were already taken.
    yield* session.ctx.isIdle()
      ? Effect.uninterruptible(sendNotices)
      : Effect.asVoid(Effect.timeoutOption(idleHint.await, IDLE_POLL_INTERVAL));
  }
});

/** On these signals Pi waits for the run to settle before it shuts down, and emits no event to the blocking handler. */
const awaitTerminationSignal = Effect.callback<void>((resume) => {
  const signals = ["SIGTERM", "SIGHUP"].filter((signal) => process.listenerCount(signal) > 0);
  const onSignal = (): void => {
    removeListeners();
    resume(Effect.void);
  };
  const removeListeners = (): void => signals.forEach((signal) => process.off(signal, onSignal));
  for (const signal of signals) process.on(signal, onSignal);
  return Effect.sync(removeListeners);
});

/** Waits for the next notices. Returns undefined if none is expected, or if Pi is terminated first. */
export const awaitExpectedNotices = Effect.fnUntraced(function* (session: PiSession) {
  const notifications = yield* Notifications;
  const notices = yield* Effect.race(
    Effect.andThen(notifications.awaitNoticeIfExpected, notifications.takeNotices),
    Effect.as(awaitTerminationSignal, []),
  );
  return toNoticeMessage(session, notices);
});

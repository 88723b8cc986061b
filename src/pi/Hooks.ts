// The core's handlers of the parent's events: notice delivery, and claim checks on the parent's own tool calls.
import type { ToolCallEvent, ToolCallEventResult } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import * as FiberSet from "effect/FiberSet";
import * as Latch from "effect/Latch";
import * as Option from "effect/Option";
import type * as Scope from "effect/Scope";
import { Board } from "../../services/Board.ts";
import { Changes } from "../../services/Changes.ts";
import type { Notifications } from "../../services/Notifications.ts";
import { PathClaims } from "../../services/PathClaims.ts";
import { resolveWrittenPath } from "../platform/WrittenPath.ts";
import { mayWriteFiles, WRITE_TOOLS } from "../shared/ToolNames.ts";
import { refreshWorktreeStates } from "./ChangeActions.ts";
import { awaitExpectedNotices, deliverNoticesWhenIdle } from "./NoticeDelivery.ts";
import type { PiSession } from "./PiSession.ts";

/** Keeps the handler that `subscribe` adds until the scope closes. */
const subscribeScoped = (subscribe: () => () => void): Effect.Effect<unknown, never, Scope.Scope> =>
  Effect.acquireRelease(Effect.sync(subscribe), (unsubscribe) => Effect.sync(unsubscribe));

const installIdleDelivery = Effect.fnUntraced(function* (session: PiSession) {
  const idleHint = yield* Latch.make(false);
  yield* subscribeScoped(() => session.pi.on("agent_settled", () => void idleHint.openUnsafe()));
  yield* subscribeScoped(() => session.pi.on("session_compact", () => void idleHint.openUnsafe()));
  yield* Effect.forkScoped(deliverNoticesWhenIdle(session, idleHint));
});

/** `pi -p` and JSON mode exit when the run settles, so the run waits for background work and continues with its notice. */
const installDeliveryBeforeExit = Effect.fnUntraced(function* (session: PiSession) {
  const runPromise = yield* FiberSet.makeRuntimePromise<Notifications>();
  yield* subscribeScoped(() =>
    session.pi.on("agent_before_settle", async ({ outcome, entries }) => {
      if (outcome !== "completed") return undefined;
      // Rejects only when the scope closes.
      const message = await runPromise(awaitExpectedNotices(session)).catch(() => undefined);
      return message && { entries: [...entries, { type: "custom_message", ...message }], continue: true };
    }),
  );
});

const checkParentToolCall = Effect.fnUntraced(
  function* ({ Pi, ctx }: PiSession, { toolName, toolCallId, input }: ToolCallEvent) {
    const changes = yield* Changes;
    const pathClaims = yield* PathClaims;
    const fields: Record<string, unknown> = input;
    if (!WRITE_TOOLS.includes(toolName)) return yield* changes.beginParentCall(toolCallId, { _tag: "Tool" });
    // A path that Pi cannot resolve fails in the tool itself.
    const path = yield* Effect.option(Effect.tryPromise(() => resolveWrittenPath(Pi, ctx.cwd, String(fields.path))));
    if (Option.isNone(path)) return;
    yield* pathClaims.checkWrite(path.value);
    yield* changes.beginParentCall(toolCallId, { _tag: "Write", path: path.value });
  },
  Effect.match({
    onSuccess: () => undefined,
    onFailure: ({ message }): ToolCallEventResult => ({ block: true, reason: message }),
  }),
);

/**
 * Pi has no event for the end of a `!` command, but it appends the command's output to the session. During a run it
 * defers that entry until the run ends, so any new message ends a command that started then.
 */
const trackUserCommand = Effect.fnUntraced(function* ({ ctx }: PiSession) {
  const { sessionManager } = ctx;
  const changes = yield* Changes;
  const leafId = sessionManager.getLeafId();
  const callId = `user_bash:${leafId}`;
  yield* Effect.acquireRelease(changes.beginParentCall(callId, { _tag: "Tool" }), () => changes.endParentCall(callId));
  const [wasIdle, entryCount] = [ctx.isIdle(), sessionManager.getEntries().length];
  const hasEnded = (): boolean =>
    sessionManager
      .getEntries()
      .slice(entryCount)
      .some((entry) => entry.type === "message" && (!wasIdle || entry.message.role === "bashExecution"));
  // A command that fails to start appends nothing.
  yield* Effect.sleep("100 millis").pipe(Effect.repeat({ until: hasEnded }), Effect.timeoutOption("10 minutes"));
}, Effect.scoped);

/** `ming` or Git may have changed the state of a worktree since its card was drawn. */
const installCardRefresh = Effect.fnUntraced(function* ({ pi }: PiSession) {
  const board = yield* Board;
  const refreshHint = yield* Latch.make(false);
  yield* subscribeScoped(() => pi.on("agent_start", () => void refreshHint.openUnsafe()));
  yield* subscribeScoped(() => pi.on("agent_settled", () => void refreshHint.openUnsafe()));
  yield* refreshHint.whenOpen(refreshHint.close).pipe(
    Effect.andThen(() => refreshWorktreeStates([...board.all()])),
    Effect.forever,
    Effect.forkScoped,
  );
});

export const installHooks = Effect.fnUntraced(function* (session: PiSession) {
  const { pi, ctx } = session;
  const changes = yield* Changes;
  const runPromise = yield* FiberSet.makeRuntimePromise<Changes | PathClaims>();
  yield* ctx.mode === "print" || ctx.mode === "json"
    ? installDeliveryBeforeExit(session)
    : installIdleDelivery(session);
  if (ctx.mode === "tui") yield* installCardRefresh(session);
  yield* subscribeScoped(() =>
    pi.on("tool_call", (event) =>
      mayWriteFiles(event.toolName) ? runPromise(checkParentToolCall(session, event)) : undefined,
    ),
  );
  yield* subscribeScoped(() =>
    pi.on("tool_execution_end", ({ toolCallId }) => runPromise(changes.endParentCall(toolCallId))),
  );
  const runFork = yield* FiberSet.makeRuntime<Changes>();
  yield* subscribeScoped(() => pi.on("user_bash", () => void runFork(trackUserCommand(session))));
});

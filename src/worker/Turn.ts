// Runs one turn of a Pi session: feeds `reduceTurn` and executes its commands.
import type { AgentSession, AgentSessionEvent } from "@earendil-works/pi-coding-agent";
import type * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import * as Latch from "effect/Latch";
import * as Queue from "effect/Queue";
import type * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import { formatWrapUpMessage, type Limit, type Limits } from "../domain/config/Limits.ts";
import type { WorkerFailed } from "../domain/Errors.ts";
import type { ResultContract } from "../domain/results/ResultContract.ts";
import type { TurnEvent } from "../domain/WorkerProtocol.ts";
import { STEER_PREFIX } from "../shared/Messages.ts";
import type { ModelRecovery } from "./ModelRecovery.ts";
import { subscribeToSession } from "./PiSession.ts";
import { isAnswer } from "./results/ReportText.ts";
import { findCompletionStep, type ResultEvent } from "./results/ResultProgress.ts";
import { runVerification } from "./results/Verifier.ts";
import type { TranscriptWriter } from "./TranscriptWriter.ts";
import { makeTurnState, reduceTurn, type TurnCommand, type TurnInput } from "./TurnReducer.ts";
import type { TurnStart } from "./TurnResumption.ts";
import { callPi } from "./WorkerContext.ts";

export interface Turn {
  /** Ends after the `Ended` event. */
  readonly events: Stream.Stream<TurnEvent>;
  readonly isRunning: () => boolean;
  /** Whether the model has given its report and has no queued message to answer. */
  readonly isAnswered: () => boolean;
  /** Returns false if the model would not receive `text`. */
  readonly steer: (text: string) => Effect.Effect<boolean>;
  readonly wrapUp: (limit: Limit) => Effect.Effect<void>;
  readonly recordResultEvent: (event: ResultEvent) => void;
  readonly abort: Effect.Effect<void>;
}

/** Streamed text is sent at this interval, so that the parent has it if this process dies. */
const TEXT_FLUSH_INTERVAL = "1 second";

const CONTINUE_PROMPT = "The context was compacted. Go on with your task.";

/** The turn runs in a fiber of the scope. That fiber is uninterruptible: only `abort` ends it early. */
export const startTurn = Effect.fnUntraced(function* (options: {
  readonly session: AgentSession;
  readonly transcript: TranscriptWriter;
  readonly recovery: ModelRecovery;
  readonly limits: Limits;
  readonly contract: ResultContract | undefined;
  readonly start: TurnStart;
}): Effect.fn.Return<Turn, never, Scope.Scope> {
  const { session, transcript, start } = options;
  const events = yield* Queue.unbounded<TurnEvent, Cause.Done>();
  const flushRequests = { immediate: yield* Latch.make(), delayed: yield* Latch.make() };
  let state = {
    ...makeTurnState(options.limits, options.contract),
    requestCount: start.requestCount,
    totalCost: start.reportedCost,
  };
  const verificationAbort = new AbortController();

  const executeCommand = (command: TurnCommand): unknown => {
    switch (command._tag) {
      case "Emit":
        return Queue.offerAllUnsafe(events, command.events);
      case "ScheduleFlush":
        return flushRequests[command.urgency].openUnsafe();
      case "SendWrapUp": {
        const message = { customType: "ming-wrap-up", content: formatWrapUpMessage(command.limit), display: true };
        return session.sendCustomMessage(message, { triggerTurn: false });
      }
      case "SendWarning":
        return session.sendCustomMessage(
          { customType: "ming-warning", content: command.text, display: true },
          { triggerTurn: false },
        );
      case "AbortSession":
        verificationAbort.abort();
        return session.abort();
    }
  };
  /** Synchronous, because an abort or a wrap-up message must reach Pi before it sends its next request. */
  const dispatchInput = (input: TurnInput): void => {
    const [nextState, ...commands] = reduceTurn(state, input);
    state = nextState;
    commands.forEach(executeCommand);
  };
  const recordResultEvent = (event: ResultEvent): void => dispatchInput({ _tag: "ResultEvent", event });
  const collectUsage = (): void => {
    for (const record of transcript.takeUsageRecords()) dispatchInput({ _tag: "UsageRecorded", record });
  };
  const handleSessionEvent = (event: AgentSessionEvent): void => {
    if (event.type === "turn_start" || event.type === "turn_end") collectUsage();
    // If a tool call kills this process, the transcript must show that the call was made.
    if (event.type === "tool_execution_start") transcript.flush();
    dispatchInput({ _tag: "SessionEvent", event });
  };

  const forkFlusher = (request: Latch.Latch, delay: Effect.Effect<void>): Effect.Effect<unknown, never, Scope.Scope> =>
    Effect.gen(function* () {
      yield* request.await;
      yield* delay;
      yield* request.close;
      collectUsage();
      transcript.flush();
      dispatchInput({ _tag: "Flushed" });
    }).pipe(Effect.forever, Effect.forkScoped);

  /** An extension that compacts during a run aborts the run first, and expects a user to continue it. */
  const sendPrompt = Effect.fnUntraced(function* (text: string): Effect.fn.Return<void, WorkerFailed> {
    const compactionCount = state.manualCompactionCount;
    yield* callPi(() => session.prompt(text, { expandPromptTemplates: false, source: "rpc" }));
    if (state.isAborted || state.lastMessage === undefined || isAnswer(state.lastMessage)) return;
    yield* Effect.yieldNow;
    if (state.manualCompactionCount === compactionCount) return;
    yield* callPi(() => session.waitForIdle());
    if (!state.isAborted) yield* sendPrompt(CONTINUE_PROMPT);
  });

  /** While the model stops normally short of its contract, reminds it, verifies its work or gives it the failure. */
  const meetContract = Effect.gen(function* () {
    while (!state.isAborted && state.lastMessage !== undefined && isAnswer(state.lastMessage)) {
      const step = findCompletionStep(state.progress);
      if (step === undefined) return;
      if (step._tag === "Prompt") {
        recordResultEvent(step.event);
        yield* sendPrompt(step.text);
      } else {
        const attempt = yield* runVerification(session, step.plan, verificationAbort.signal);
        if (!state.isAborted) recordResultEvent({ _tag: "Verified", attempt });
      }
    }
  });

  yield* Effect.gen(function* () {
    // Usage from before the turn is reported before `Started`, because a `Resumption` counts what follows it.
    collectUsage();
    dispatchInput({ _tag: "Flushed" });
    transcript.flush();
    yield* Queue.offer(events, { _tag: "Started", entryIndex: start.entryIndex });
    for (const record of start.unreportedUsage) dispatchInput({ _tag: "UsageRecorded", record });
    yield* subscribeToSession(session, handleSessionEvent);
    // Pi appends a message to the session after it notifies its listeners, so no flush is synchronous.
    yield* forkFlusher(flushRequests.immediate, Effect.void);
    yield* forkFlusher(flushRequests.delayed, Effect.sleep(TEXT_FLUSH_INTERVAL));
    const error = yield* Effect.match(Effect.andThen(sendPrompt(start.prompt), meetContract), {
      onSuccess: options.recovery.takeRejection,
      onFailure: ({ message }) => message,
    });
    session.clearQueue();
    collectUsage();
    dispatchInput({ _tag: "Finished", error, transcriptError: transcript.flush() });
  }).pipe(Effect.scoped, Queue.into(events), Effect.forkScoped({ startImmediately: true, uninterruptible: true }));

  return {
    events: Stream.fromQueue(events),
    isRunning: () => state.phase !== "finished",
    isAnswered: () =>
      state.phase !== "finished" &&
      state.lastMessage !== undefined &&
      isAnswer(state.lastMessage) &&
      !session.agent.hasQueuedMessages(),
    steer: (text) =>
      Effect.clockWith((clock) =>
        Effect.sync(() => {
          if (state.phase !== "running" || state.isAborted) return false;
          // `session.steer` would expand a leading slash as a command.
          const content = [{ type: "text" as const, text: STEER_PREFIX + text }];
          session.agent.steer({ role: "user", content, timestamp: clock.currentTimeMillisUnsafe() });
          return true;
        }),
      ),
    wrapUp: (limit) => Effect.sync(() => dispatchInput({ _tag: "WrapUpRequested", limit })),
    recordResultEvent,
    abort: Effect.sync(() => dispatchInput({ _tag: "AbortRequested" })),
  };
});

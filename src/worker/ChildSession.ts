// The lifetime of one subagent's session in a worker: a fiber that holds the Pi session's scope.
import type { AgentSession, AgentSessionEvent } from "@earendil-works/pi-coding-agent";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Latch from "effect/Latch";
import * as Queue from "effect/Queue";
import * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import type { Limit } from "../domain/config/Limits.ts";
import { WorkerFailed } from "../domain/Errors.ts";
import type { PartialMessage, Resumption, SessionSpec, TurnEvent } from "../domain/WorkerProtocol.ts";
import { subscribeToSession } from "./PiSession.ts";
import { filterSteeringInput } from "./policy/SteeringInput.ts";
import { type OpenSession, openSession } from "./SessionFactory.ts";
import { startTurn, type Turn } from "./Turn.ts";
import { prepareTurnStart } from "./TurnResumption.ts";
import type { WorkerContext } from "./WorkerContext.ts";

/** Every member can be used while the session is still opening. */
export interface ChildSession {
  /** Interrupting the stream aborts the turn. */
  readonly runTurn: (prompt: string, resumption?: Resumption) => Stream.Stream<TurnEvent, WorkerFailed>;
  readonly steerTurn: (text: string) => Effect.Effect<boolean>;
  readonly wrapUpTurn: (limit: Limit) => Effect.Effect<void>;
  readonly abortTurn: Effect.Effect<void>;
  readonly partialMessages: Stream.Stream<PartialMessage>;
  /** Aborts the turn, and waits until the session has shut down. Idempotent. */
  readonly close: Effect.Effect<void>;
}

/** The minimum interval between two partial messages. */
const WATCH_INTERVAL = "50 millis";

const ABORTED_BEFORE_START: TurnEvent = { _tag: "Ended", end: { error: "The turn was aborted before it started." } };

export const makeSessionClosedError = (subagentId: string): WorkerFailed =>
  new WorkerFailed({ problem: `The worker has no open session for subagentId ${subagentId}.` });

/** Emits once on subscription and after each event of `type`. Signals that are not consumed in time are merged. */
const streamSignals = (session: AgentSession, type: AgentSessionEvent["type"]): Stream.Stream<void> =>
  Stream.callback<void>(
    Effect.fnUntraced(function* (queue) {
      yield* subscribeToSession(session, (event) => {
        if (event.type === type) Queue.offerUnsafe(queue, undefined);
      });
      yield* Queue.offer(queue, undefined);
    }),
    { bufferSize: 1, strategy: "sliding" },
  );

/** Flushes the transcript before each element, so that it holds every message that precedes the partial one. */
const streamPartialMessages = ({ session, transcript }: OpenSession): Stream.Stream<PartialMessage> =>
  streamSignals(session, "message_update").pipe(
    Stream.throttle({ cost: () => 1, units: 1, duration: WATCH_INTERVAL }),
    Stream.merge(streamSignals(session, "message_end")),
    Stream.map(() => {
      transcript.flush();
      const message = session.state.streamingMessage;
      return { message: message?.role === "assistant" ? message : undefined };
    }),
  );

/** Returns at once. The session opens after `previous`, the same subagent's last session, has closed. */
export const startChildSession = Effect.fnUntraced(function* (
  spec: SessionSpec,
  previous: ChildSession | undefined,
): Effect.fn.Return<ChildSession, never, WorkerContext | Scope.Scope> {
  const opened = yield* Deferred.make<OpenSession & { readonly scope: Scope.Scope }, WorkerFailed>();
  const aborted = yield* Latch.make();
  let turn: Turn | undefined;
  let isClosed = false;

  // Pi's start-up cannot be interrupted, so an abort only dismisses the dialogs that it may be waiting for.
  const fiber = yield* Effect.gen(function* () {
    if (previous) yield* previous.close;
    const session = yield* openSession({ spec, aborted, getTurn: () => turn });
    yield* Deferred.succeed(opened, { ...session, scope: yield* Effect.scope });
    return yield* Effect.interruptible(Effect.never);
  }).pipe(
    Effect.scoped,
    Effect.catchCause((cause) => Deferred.failCause(opened, cause)),
    Effect.forkScoped({ startImmediately: true, uninterruptible: true }),
  );

  /** Waits for the session to open, so that a request is not lost on a turn that is about to start. */
  const awaitTurn = Effect.map(Effect.exit(Deferred.await(opened)), () => turn);
  // Pi's abort waits for a gate, and a gate waits for its dialog.
  const abortTurn = Effect.andThen(
    aborted.open,
    Effect.suspend(() => turn?.abort ?? Effect.void),
  );

  const steerTurn = Effect.fnUntraced(function* ({ steer }: Turn, text: string) {
    const { session } = yield* Effect.orDie(Deferred.await(opened));
    const filteredText = yield* Effect.promise(() => filterSteeringInput(session, text));
    return filteredText !== undefined && (yield* steer(filteredText));
  });

  const runTurn = Effect.fnUntraced(function* (prompt: string, resumption?: Resumption) {
    if (isClosed) return yield* makeSessionClosedError(spec.subagentId);
    yield* aborted.close;
    const { session, transcript, recovery, notes, scope } = yield* Deferred.await(opened);
    if (aborted.isOpen()) return Stream.succeed(ABORTED_BEFORE_START);
    const start = yield* prepareTurnStart(transcript, prompt, resumption);
    const startedTurn = yield* Effect.acquireRelease(
      Scope.provide(
        startTurn({ session, transcript, recovery, limits: spec.limits, contract: spec.contract, start }),
        scope,
      ),
      ({ isRunning }) => (isRunning() ? abortTurn : Effect.void),
    );
    turn = startedTurn;
    for (const text of start.steeringMessages) yield* steerTurn(startedTurn, text);
    return Stream.map(startedTurn.events, (event) =>
      event._tag === "Ended" && notes.length > 0 ? { ...event, end: { ...event.end, sessionNotes: notes } } : event,
    );
  }, Stream.unwrap);

  return {
    runTurn,
    steerTurn: (text) => Effect.flatMap(awaitTurn, (turn) => (turn ? steerTurn(turn, text) : Effect.succeed(false))),
    wrapUpTurn: (limit) => Effect.flatMap(awaitTurn, (turn) => turn?.wrapUp(limit) ?? Effect.void),
    abortTurn,
    partialMessages: Deferred.await(opened).pipe(
      Effect.map(streamPartialMessages),
      Effect.orElseSucceed(() => Stream.empty),
      Stream.unwrap,
    ),
    close: Effect.gen(function* () {
      isClosed = true;
      yield* abortTurn;
      yield* Fiber.interrupt(fiber);
    }),
  };
});

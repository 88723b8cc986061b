// The client side of a subagent's actor.
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Queue from "effect/Queue";
import * as Ref from "effect/Ref";
import * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import * as SubscriptionRef from "effect/SubscriptionRef";
import { CancelSource } from "../../services/CancelSource.ts";
import type { WriterTurn } from "../../services/Changes.ts";
import type { Job } from "../../services/Subagents.ts";
import type { LiveRun, RunResult } from "../../src/domain/Run.ts";
import { getTurnRun, type SubagentEvent, type SubagentState, transition } from "../../src/domain/SubagentState.ts";
import type { PartialMessage } from "../../src/domain/WorkerProtocol.ts";
import { type Command, runActor } from "./SubagentActor.ts";
import type { SubagentConfig, SubagentContext, WorktreeSetup } from "./SubagentContext.ts";
import { makeSubagentSession } from "./SubagentSession.ts";
import type { Requirements } from "./TurnRunner.ts";

export interface TurnJob extends Omit<Job<RunResult>, "moveToBackground"> {
  readonly turnNumber: number;
}

export interface SubagentHandle extends Pick<SubagentContext, "config" | "getState" | "dispatch"> {
  /** Returns undefined if the subagent takes no more follow-ups. */
  readonly queueFollowUp: (prompt: string) => Effect.Effect<TurnJob | undefined>;
  /** Returns false if there is no turn to steer. */
  readonly steerTurn: (text: string) => Effect.Effect<boolean>;
  /** Cancels every unsettled turn, and waits for the results. */
  readonly cancelTurns: Effect.Effect<void>;
  readonly closeIdleSession: Effect.Effect<void>;
  /** Waits until every turn has settled and every resource is released. */
  readonly terminate: Effect.Effect<void>;
  /** As `terminate`, but the subagent stays reusable. */
  readonly release: Effect.Effect<void>;
  readonly partialMessages: Stream.Stream<PartialMessage>;
}

export interface NewSubagent {
  readonly handle: SubagentHandle;
  readonly firstJob: TurnJob;
  /** The actor's fiber. It must be run once, uninterruptibly. */
  readonly actor: Effect.Effect<void, never, Requirements>;
}

export interface SubagentObserver {
  /** Called synchronously within the transition, so that no change is reordered or seen before it is readable. */
  readonly onRunChanged: (run: LiveRun) => void;
  readonly onIdle: Effect.Effect<void>;
}

export const makeSubagent = Effect.fnUntraced(function* (
  config: SubagentConfig,
  initialState: SubagentState,
  { onRunChanged, onIdle }: SubagentObserver,
): Effect.fn.Return<NewSubagent> {
  const state = yield* SubscriptionRef.make(initialState);
  const commands = yield* Queue.unbounded<Command>();
  const terminated = yield* Deferred.make<undefined>();
  const firstResult = yield* Deferred.make<RunResult>();
  const results = new Map([[initialState.firstTurn, firstResult]]);

  const getState = (): SubagentState => SubscriptionRef.getUnsafe(state);
  const dispatch = (event: SubagentEvent): Effect.Effect<SubagentState> =>
    SubscriptionRef.getAndUpdate(state, (previous) => {
      const next = transition(previous, event);
      if (next.run !== previous.run) onRunChanged(next.run);
      return next;
    });
  const sendCommand = (command: Command): Effect.Effect<void> => Effect.asVoid(Queue.offer(commands, command));
  const cancelTurn = (turnNumber: number): Effect.Effect<void> =>
    CancelSource.use((cancelledBy) => sendCommand({ _tag: "CancelTurn", turnNumber, cancelledBy }));
  const stopActor = (command: Command): Effect.Effect<void> =>
    Effect.andThen(sendCommand(command), Deferred.await(terminated));

  // Closed in reverse order: the actor's turns, then the session.
  const scope = yield* Scope.make();
  const worktreeSetup = yield* Ref.make<WorktreeSetup | undefined>(undefined);
  const writerTurn = yield* Ref.make<WriterTurn | undefined>(undefined);
  const context: SubagentContext = { config, getState, dispatch, worktreeSetup, writerTurn };
  const session = yield* Scope.provide(makeSubagentSession(context), scope);

  const actor = Effect.scoped(runActor({ context, session, commands, results, onIdle })).pipe(
    Effect.ensuring(Scope.close(scope, Exit.void)),
    Effect.ensuring(
      Effect.all([dispatch({ _tag: "Terminated" }), Queue.shutdown(commands), Deferred.succeed(terminated, undefined)]),
    ),
  );

  const makeJob = (turnNumber: number, result: Deferred.Deferred<RunResult>): TurnJob => ({
    turnNumber,
    id: config.subagentId,
    subagentIds: [config.subagentId],
    progress: Effect.gen(function* () {
      const isSuperseded = getState().run.turn > turnNumber && (yield* Deferred.isDone(result));
      return { ...(isSuperseded ? yield* Deferred.await(result) : getTurnRun(getState(), turnNumber)), report: "" };
    }),
    result: Deferred.await(result),
    cancel: cancelTurn(turnNumber),
  });

  const queueFollowUp = Effect.fnUntraced(function* (prompt: string) {
    const reply = yield* Deferred.make<number | undefined>();
    const result = yield* Deferred.make<RunResult>();
    yield* sendCommand({ _tag: "FollowUp", prompt, reply, result });
    const turnNumber = yield* Effect.raceFirst(Deferred.await(reply), Deferred.await(terminated));
    return turnNumber === undefined ? undefined : makeJob(turnNumber, result);
  }, Effect.uninterruptible);

  const steerTurn = Effect.fnUntraced(function* (text: string) {
    const { _tag } = yield* dispatch({ _tag: "Steered", text });
    if (_tag !== "Running") return _tag === "Queued" || _tag === "Starting";
    const workerSession = yield* session.getIfOpen;
    return workerSession !== undefined && (yield* workerSession.steer(text));
  });

  const cancelTurns = Effect.gen(function* () {
    // Last turn first, so that no follow-up starts when the turn before it ends.
    const turns = [...results].toReversed();
    for (const [turnNumber] of turns) yield* cancelTurn(turnNumber);
    for (const [, result] of turns) yield* Deferred.await(result);
  });

  const sessionMessages = Stream.unwrap(Effect.map(session.getIfOpen, (open) => open?.watch ?? Stream.empty));
  const partialMessages = SubscriptionRef.changes(state).pipe(
    // A turn that continues in a new worker has a new session to watch.
    Stream.changesWith((a, b) => a._tag === b._tag && a.run.workerExit === b.run.workerExit),
    Stream.map(({ _tag }) => _tag),
    Stream.takeUntil((tag) => tag === "Terminated"),
    Stream.switchMap((tag) => (tag === "Running" ? sessionMessages : Stream.succeed<PartialMessage>({}))),
  );

  const handle: SubagentHandle = {
    config,
    getState,
    dispatch,
    queueFollowUp,
    steerTurn,
    cancelTurns,
    partialMessages,
    closeIdleSession: sendCommand({ _tag: "CloseIdleSession" }),
    terminate: CancelSource.use((cancelledBy) => stopActor({ _tag: "Terminate", cancelledBy })),
    release: stopActor({ _tag: "Release" }),
  };
  return { handle, actor, firstJob: makeJob(initialState.firstTurn, firstResult) };
});

// One subagent: a fiber that consumes a queue of commands. Each turn runs in a child fiber, so that a command never
// waits for a turn, and cancelling a turn is interrupting its fiber.
import * as Clock from "effect/Clock";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Fiber from "effect/Fiber";
import * as FiberHandle from "effect/FiberHandle";
import * as Option from "effect/Option";
import * as Queue from "effect/Queue";
import * as Scope from "effect/Scope";
import { ParentSession } from "../../services/ParentSession.ts";
import { RunStore } from "../../services/RunStore.ts";
import { IDLE_TIMEOUT_MS } from "../../src/domain/config/Limits.ts";
import { type Canceller, type RunResult, toRunRecord } from "../../src/domain/Run.ts";
import { getTurnRun } from "../../src/domain/SubagentState.ts";
import { isHeld } from "../../src/shared/Activity.ts";
import type { SubagentContext } from "./SubagentContext.ts";
import type { SubagentSession } from "./SubagentSession.ts";
import { finalizeTurn, toTurnExit } from "./TurnFinalizer.ts";
import { type Requirements, runTurn } from "./TurnRunner.ts";

export type Command =
  | {
      readonly _tag: "FollowUp";
      readonly prompt: string;
      /** Receives the turn's number, or undefined if the subagent takes no more follow-ups. */
      readonly reply: Deferred.Deferred<number | undefined>;
      readonly result: Deferred.Deferred<RunResult>;
    }
  | { readonly _tag: "CancelTurn"; readonly turnNumber: number; readonly cancelledBy: Canceller }
  | { readonly _tag: "TurnEnded" }
  /** Ignored unless the subagent is idle. */
  | { readonly _tag: "CloseIdleSession" }
  /** Ignored unless the subagent is idle. */
  | { readonly _tag: "Reclaim" }
  /** Ends the actor, and leaves the subagent reusable. */
  | { readonly _tag: "Release" }
  | { readonly _tag: "Terminate"; readonly cancelledBy: Canceller };

export interface ActorOptions {
  readonly context: SubagentContext;
  readonly session: SubagentSession;
  readonly commands: Queue.Queue<Command>;
  /** The result of each unsettled turn, by turn number. It must have the first turn. */
  readonly results: Map<number, Deferred.Deferred<RunResult>>;
  readonly onIdle: Effect.Effect<void>;
}

/**
 * Runs the first turn, then serves commands until the subagent takes no more follow-ups. The caller must be
 * uninterruptible; interrupting it anyway has the effect of `Release`, so every turn settles.
 */
export const runActor = Effect.fnUntraced(function* ({
  context,
  session,
  commands,
  results,
  onIdle,
}: ActorOptions): Effect.fn.Return<void, never, Requirements | Scope.Scope> {
  const parentSession = yield* ParentSession;
  const store = yield* RunStore;
  const { config, dispatch, getState } = context;
  const turnFiber = yield* FiberHandle.make();
  const idleTimer = yield* FiberHandle.make();

  const completeTurn = (turnNumber: number, exit: Exit.Exit<RunResult>): Effect.Effect<unknown> =>
    Effect.suspend(() => {
      const result = results.get(turnNumber);
      results.delete(turnNumber);
      return result ? Deferred.done(result, exit) : Effect.void;
    });

  const executeTurn = Effect.gen(function* () {
    const heldClaim = config.membership?.heldClaim;
    if (heldClaim) yield* Effect.addFinalizer((exit) => Scope.close(heldClaim.scope, exit));
    const turnExit = toTurnExit(yield* Effect.exit(Effect.interruptible(runTurn(context, session))));
    const result = yield* finalizeTurn(context, turnExit);
    // Only a session that ended its turn by itself can run another.
    if (turnExit._tag !== "Finished") yield* session.startClosing;
    return result;
  }).pipe(
    Effect.scoped,
    Effect.tapCause((cause) => Effect.andThen(Effect.logError(cause), dispatch({ _tag: "FollowUpsDisabled" }))),
    Effect.onExit((exit) => completeTurn(getState().run.turn, exit)),
    Effect.ensuring(Queue.offer(commands, { _tag: "TurnEnded" })),
    Effect.uninterruptible,
  );
  const startTurn = FiberHandle.run(turnFiber, executeTurn, { startImmediately: true });

  /** Settles a follow-up that never started. The state keeps showing the last turn that did. */
  const skipFollowUp = Effect.fnUntraced(function* (turnNumber: number, cancelledBy: Canceller | undefined) {
    if (!getState().pendingTurns.some((turn) => turn.turnNumber === turnNumber)) return;
    yield* dispatch({ _tag: "FollowUpSkipped", turnNumber });
    const result: RunResult = {
      ...getTurnRun(getState(), turnNumber),
      status: "cancelled",
      cancelledBy,
      error:
        cancelledBy === undefined
          ? "The follow-up did not start, because the turn before it did not complete."
          : "The follow-up was cancelled before it started.",
      endedAt: yield* Clock.currentTimeMillis,
      notes: [],
      report: "",
    };
    yield* parentSession.announceTurn(toRunRecord(result));
    yield* completeTurn(turnNumber, Exit.succeed(result));
  });

  const interruptTurn = Effect.suspend(() =>
    Effect.forEach(FiberHandle.getUnsafe(turnFiber).pipe(Option.toArray), Fiber.interrupt, { discard: true }),
  );

  const scheduleSessionClose = Effect.delay(Queue.offer(commands, { _tag: "CloseIdleSession" }), IDLE_TIMEOUT_MS);
  const scheduleReclaim = Effect.gen(function* () {
    // The result of any other turn names a follow-up, which may wait for the user's answer.
    if (config.membership?.batchEnded === undefined || getState().run.status !== "completed") return;
    yield* config.membership.batchEnded.await;
    yield* dispatch({ _tag: "ReclaimScheduled", reclaimAt: (yield* Clock.currentTimeMillis) + IDLE_TIMEOUT_MS });
    yield* Effect.delay(Queue.offer(commands, { _tag: "Reclaim" }), IDLE_TIMEOUT_MS);
  });
  const runIdleTimers = Effect.all([scheduleSessionClose, scheduleReclaim], { concurrency: "unbounded" });

  /** Returns whether a follow-up started. */
  const startNextFollowUp = Effect.gen(function* () {
    const previous = yield* dispatch({ _tag: "FollowUpDequeued" });
    if (previous._tag !== "Idle" || getState()._tag === "Idle") return false;
    yield* FiberHandle.clear(idleTimer);
    yield* startTurn;
    return true;
  });

  /** Takes no more turns, and settles those that it has. */
  const stopTurns = Effect.fnUntraced(function* (event: "FollowUpsDisabled" | "Released", cancelledBy?: Canceller) {
    const previous = yield* dispatch({ _tag: event });
    if (cancelledBy !== undefined) yield* dispatch({ _tag: "CancelRequested", cancelledBy });
    yield* interruptTurn;
    for (const { turnNumber } of getState().pendingTurns) yield* skipFollowUp(turnNumber, cancelledBy);
    if (isHeld(previous.run)) yield* store.save(toRunRecord(getState().run));
  });

  /** Returns whether the actor continues. */
  const handleCommand = Effect.fnUntraced(function* (command: Command) {
    switch (command._tag) {
      case "FollowUp": {
        const previous = yield* dispatch({ _tag: "FollowUpQueued", prompt: command.prompt });
        const turnNumber = isHeld(previous.run) ? getState().turnCount : undefined;
        if (turnNumber !== undefined) results.set(turnNumber, command.result);
        yield* startNextFollowUp;
        yield* Deferred.succeed(command.reply, turnNumber);
        return true;
      }
      case "CancelTurn":
        if (command.turnNumber !== getState().run.turn) {
          return yield* Effect.as(skipFollowUp(command.turnNumber, command.cancelledBy), true);
        }
        yield* dispatch({ _tag: "CancelRequested", cancelledBy: command.cancelledBy });
        yield* Effect.forkChild(interruptTurn, { startImmediately: true });
        return true;
      case "TurnEnded":
        yield* dispatch({ _tag: "TurnReleased" });
        if (!isHeld(getState().run)) return yield* Effect.as(stopTurns("Released"), false);
        if (yield* startNextFollowUp) return true;
        yield* FiberHandle.run(idleTimer, runIdleTimers);
        yield* onIdle;
        return true;
      case "CloseIdleSession":
        if (getState()._tag === "Idle") yield* session.startClosing;
        return true;
      case "Reclaim":
        return getState()._tag !== "Idle" || (yield* Effect.as(stopTurns("FollowUpsDisabled"), false));
      case "Release":
        return false;
      case "Terminate":
        return yield* Effect.as(stopTurns("FollowUpsDisabled", command.cancelledBy), false);
    }
  });

  yield* Effect.addFinalizer(() => stopTurns("Released", "shutdown"));
  yield* startTurn;
  yield* Effect.interruptible(Queue.take(commands)).pipe(
    Effect.flatMap(handleCommand),
    Effect.repeat({ while: (continues) => continues }),
  );
});

// Runs one turn: acquires its resources in the turn's scope, sends the prompt, and folds the worker's events.
import * as Clock from "effect/Clock";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Ref from "effect/Ref";
import type * as Scope from "effect/Scope";
import { Budget } from "../../services/Budget.ts";
import { Capabilities } from "../../services/Capabilities.ts";
import { Changes } from "../../services/Changes.ts";
import type { Git } from "../../services/Git.ts";
import { ParentSession } from "../../services/ParentSession.ts";
import { PathClaims } from "../../services/PathClaims.ts";
import { RunStore } from "../../services/RunStore.ts";
import { Slots } from "../../services/Slots.ts";
import { UserInterface } from "../../services/UserInterface.ts";
import { Worktrees } from "../../services/Worktrees.ts";
import { DEFAULT_STALL_MINUTES, type Limit, WRAP_UP_RATIO } from "../../src/domain/config/Limits.ts";
import type { CallError } from "../../src/domain/Errors.ts";
import { toRunRecord } from "../../src/domain/Run.ts";
import * as SubagentState from "../../src/domain/SubagentState.ts";
import type { TurnExit } from "../../src/domain/TurnOutcome.ts";
import type { TurnEvent } from "../../src/domain/WorkerProtocol.ts";
import { createOutputDirectories, getFindingsSize } from "./OutputFiles.ts";
import { runPrompt } from "./PromptRunner.ts";
import type { SubagentConfig, SubagentContext } from "./SubagentContext.ts";
import type { Requirements as SessionRequirements, SubagentSession } from "./SubagentSession.ts";
import { runInWorktree } from "./TurnWorktree.ts";

export type Requirements = SessionRequirements | Budget | Capabilities | Changes | Git | Slots;

const MINUTE_MS = 60_000;

const isFirstTurn = (context: SubagentContext): boolean => SubagentState.isFirstTurn(context.getState());

/** Waits until the turn may start. Only a first turn takes a slot. */
const acquireAdmission = Effect.fnUntraced(function* (context: SubagentContext) {
  const budget = yield* Budget;
  const capabilities = yield* Capabilities;
  const pathClaims = yield* PathClaims;
  const slots = yield* Slots;
  const { membership, claim, profile } = context.config;

  if (isFirstTurn(context)) {
    if (membership?.concurrencyLimit) yield* membership.concurrencyLimit.takeScoped(1);
    yield* slots.acquireSlot;
  }
  const isClaimHeld = isFirstTurn(context) && membership?.heldClaim !== undefined;
  if (claim && !isClaimHeld) yield* pathClaims.acquireClaims([[claim, yield* Effect.scope]]);
  // The parent may have become read-only while the turn was queued.
  yield* capabilities.permit(profile);
  yield* budget.checkBudget;
});

const recordTurnStart = Effect.fnUntraced(function* (context: SubagentContext) {
  const parentSession = yield* ParentSession;
  const store = yield* RunStore;
  const userInterface = yield* UserInterface;
  const { subagentId, profile } = context.config;

  yield* context.dispatch({ _tag: "TurnStarted", startedAt: yield* Clock.currentTimeMillis });
  const run = toRunRecord(context.getState().run);
  yield* parentSession.announceTurn(run);
  yield* store.save(run);
  if (profile.pane && isFirstTurn(context)) yield* userInterface.openPane({ subagentId, kind: profile.pane });
}, Effect.uninterruptible);

const prepareOutputs = Effect.fnUntraced(function* (context: SubagentContext) {
  if (isFirstTurn(context)) yield* createOutputDirectories(context.config);
  yield* context.dispatch({ _tag: "WorkspacePrepared", findingsSize: yield* getFindingsSize(context.config) });
});

const beginTracking = Effect.fnUntraced(function* (context: SubagentContext) {
  const changes = yield* Changes;
  const worktrees = yield* Worktrees;
  const { config } = context;
  if (config.writer) {
    yield* Effect.addFinalizer(() => Ref.set(context.writerTurn, undefined));
    const isCopy = config.worktree && (yield* worktrees.getCopyFilter(config.worktree));
    yield* Ref.set(context.writerTurn, yield* changes.beginTurn(config.writer, context.getState().run.turn, isCopy));
  }
});

interface TurnSignals {
  /** Completed at `stallMinutes`. */
  readonly stalled: Deferred.Deferred<void>;
  /** Completed at `WRAP_UP_RATIO` of a time limit. */
  readonly timeWarning: Deferred.Deferred<Limit>;
}

/** Sends the prompt, and returns when the worker has ended the turn. */
const sendPrompt = Effect.fnUntraced(function* (
  context: SubagentContext,
  session: SubagentSession,
  { stalled, timeWarning }: TurnSignals,
  instructions: ReadonlyArray<string>,
) {
  const parentSession = yield* ParentSession;
  const { subagentId, profile } = context.config;
  const stallTimeoutMs = (profile.limits.stallMinutes ?? DEFAULT_STALL_MINUTES) * MINUTE_MS;

  const applyTurnEvent = Effect.fnUntraced(function* (event: TurnEvent) {
    const receivedAt = yield* Clock.currentTimeMillis;
    if (event._tag === "UsageReported") yield* parentSession.recordUsage(subagentId, event.record);
    yield* context.dispatch({ _tag: "TurnEventReceived", event, receivedAt });
    const state = context.getState();
    const blankSince = state._tag === "Running" ? state.accumulator.blankSince : undefined;
    if (blankSince !== undefined && receivedAt - blankSince >= stallTimeoutMs)
      yield* Deferred.succeed(stalled, undefined);
  }, Effect.uninterruptible);

  const workerSession = yield* session.getOrOpen;
  // The prompt is read in the same step that ends `Starting`, so that no steering message is lost.
  const previous = yield* context.dispatch({ _tag: "PromptSent" });
  if (previous._tag !== "Starting") return yield* Effect.die(`Cannot send a prompt in state ${previous._tag}.`);
  yield* runPrompt({
    context,
    session,
    workerSession,
    prompt: [previous.prompt, ...instructions].join("\n"),
    awaitTimeWarning: Deferred.await(timeWarning),
    onEvent: applyTurnEvent,
  });
});

const getTimeLimits = ({ profile, research }: SubagentConfig): Array<{ limit: Limit; durationMs: number }> => {
  const { timeoutMinutes } = profile.limits;
  return [
    ...(timeoutMinutes === undefined
      ? []
      : [{ limit: "timeoutMinutes" as const, durationMs: timeoutMinutes * MINUTE_MS }]),
    ...(research === undefined ? [] : [{ limit: "wallClock" as const, durationMs: research.capMs }]),
  ];
};

/** Returns after `durationMs`. */
const awaitTimeLimit = Effect.fnUntraced(function* ({ timeWarning }: TurnSignals, limit: Limit, durationMs: number) {
  const wrapUpDelayMs = durationMs * WRAP_UP_RATIO;
  yield* Effect.sleep(wrapUpDelayMs);
  yield* Deferred.succeed(timeWarning, limit);
  yield* Effect.sleep(durationMs - wrapUpDelayMs);
  return { _tag: "LimitReached", limit } satisfies TurnExit;
});

/** Interruption aborts the turn in the worker. The resources stay held until the scope closes. */
export const runTurn = Effect.fnUntraced(function* (
  context: SubagentContext,
  session: SubagentSession,
): Effect.fn.Return<TurnExit, CallError, Requirements | Scope.Scope> {
  yield* acquireAdmission(context);
  const signals = { stalled: yield* Deferred.make<void>(), timeWarning: yield* Deferred.make<Limit>() };
  const { worktree } = context.config;
  const startModel = (instructions: ReadonlyArray<string>): Effect.Effect<void, CallError, Requirements> =>
    Effect.andThen(prepareOutputs(context), sendPrompt(context, session, signals, instructions));
  const execute = Effect.gen(function* () {
    yield* recordTurnStart(context);
    if (worktree === undefined) return yield* Effect.andThen(beginTracking(context), startModel([]));
    yield* runInWorktree<CallError, Requirements | Scope.Scope>(context, worktree, {
      beginTracking: beginTracking(context),
      sendPrompt: startModel,
    });
  });
  return yield* Effect.raceAllFirst([
    ...getTimeLimits(context.config).map(({ limit, durationMs }) => awaitTimeLimit(signals, limit, durationMs)),
    Effect.as(Deferred.await(signals.stalled), { _tag: "LimitReached", limit: "stallMinutes" } satisfies TurnExit),
    Effect.as(execute, { _tag: "Finished" } satisfies TurnExit),
  ]);
});

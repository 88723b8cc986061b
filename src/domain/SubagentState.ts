// The state machine of one subagent:
//
//   Queued -> Starting -> Running -> Settled -> Idle -> Terminated
//     ^                                          |
//     +---------------- follow-up ---------------+
//
// A turn that fails or is cancelled also reaches Settled from Queued or Starting. A released subagent reaches Terminated
// and stays reusable: its next follow-up starts a new state machine.
import type * as Data from "effect/Data";
import * as Struct from "effect/Struct";
import { isHeld } from "../shared/Activity.ts";
import { STEER_PREFIX } from "../shared/Messages.ts";
import { addUsage, type Canceller, type LiveRun, NEW_TURN, type Run, toRunRecord } from "./Run.ts";
import { accumulateTurnEvent, EMPTY_ACCUMULATOR, type TurnAccumulator } from "./TurnOutcome.ts";
import type { HistorySource, TurnEvent } from "./WorkerProtocol.ts";

const MAX_RECENT_TOOL_CALLS = 200;

export interface PendingTurn {
  readonly turnNumber: number;
  readonly prompt: string;
}

export type Phase = Data.TaggedEnum<{
  /** The turn waits for its slot and its claim. */
  Queued: { readonly prompt: string };
  /** The turn's time limits run while its workspace and session are prepared. */
  Starting: { readonly prompt: string };
  /** The worker has the prompt. */
  Running: { readonly accumulator: TurnAccumulator };
  /** The result is stored, and the turn is releasing its resources. */
  Settled: object;
  Idle: object;
  Terminated: object;
}>;

interface CommonState {
  /** What the `Board` shows. It keeps its identity across a transition that does not change it. */
  readonly run: LiveRun;
  /** Follow-ups behind the current turn, oldest first. */
  readonly pendingTurns: ReadonlyArray<PendingTurn>;
  /** The turn that this state machine began with: 1, unless it continues a released subagent. */
  readonly firstTurn: number;
  /** What each turn starts with, even after a turn that ended on a fallback model. */
  readonly ownModel: Pick<LiveRun, "model" | "thinking">;
  /** Turns accepted so far, including pending and skipped ones. */
  readonly turnCount: number;
  /** What the next session starts from. Undefined if the transcript is incomplete, so that none can be opened. */
  readonly history: HistorySource | undefined;
  /** The size in bytes of a research run's findings file before its first turn. */
  readonly initialFindingsSize?: number | undefined;
  /** The background turns whose end the parent has not been told of. */
  readonly unreadTurns: ReadonlyArray<number>;
  /** Settled background turns whose output has not been collected, oldest first. A later turn must not hide them. */
  readonly uncollectedRuns: ReadonlyArray<Run>;
  /** Who first asked to cancel the current turn. */
  readonly cancelRequestedBy?: Canceller | undefined;
}

export type SubagentState = CommonState & Phase;

export type SubagentEvent = Data.TaggedEnum<{
  FollowUpQueued: { readonly prompt: string };
  FollowUpSkipped: { readonly turnNumber: number };
  FollowUpDequeued: object;
  FollowUpsDisabled: object;
  Released: object;
  CancelRequested: { readonly cancelledBy: Canceller };
  MovedToBackground: { readonly turnNumber: number };
  Steered: { readonly text: string };
  TurnStarted: { readonly startedAt: number };
  WorkspacePrepared: { readonly findingsSize: number | undefined };
  PromptSent: object;
  TurnEventReceived: { readonly event: TurnEvent; readonly receivedAt: number };
  /** Ignored unless a turn is running. */
  RunUpdated: { readonly fields: Partial<LiveRun> };
  TurnSettled: { readonly run: Run };
  TurnReleased: object;
  SessionOpened: object;
  SessionClosed: object;
  ReclaimScheduled: { readonly reclaimAt: number };
  MarkedRead: { readonly turnNumber: number };
  OutputCollected: { readonly turnNumber: number };
  Terminated: object;
}>;

export const makeInitialState = (run: LiveRun, prompt: string, history: HistorySource): SubagentState => ({
  _tag: "Queued",
  prompt,
  run,
  history,
  pendingTurns: [],
  firstTurn: run.turn,
  ownModel: { model: run.model, thinking: run.thinking },
  turnCount: run.turn,
  unreadTurns: run.unread ? [run.turn] : [],
  uncollectedRuns: [],
});

/** Copies only the common fields, so that the previous phase's prompt or text can be garbage collected. */
const enterPhase = (state: SubagentState, phase: Phase): SubagentState => {
  const { run, pendingTurns, firstTurn, ownModel, turnCount, history, initialFindingsSize } = state;
  const { unreadTurns, uncollectedRuns, cancelRequestedBy } = state;
  const results = { unreadTurns, uncollectedRuns, cancelRequestedBy };
  return { run, pendingTurns, firstTurn, ownModel, turnCount, history, initialFindingsSize, ...results, ...phase };
};

const updateRun = (state: SubagentState, fields: Partial<LiveRun>): SubagentState => ({
  ...state,
  run: { ...state.run, ...fields },
});

const setPendingTurns = (state: SubagentState, pendingTurns: ReadonlyArray<PendingTurn>): SubagentState =>
  updateRun({ ...state, pendingTurns }, { queuedTurns: pendingTurns.length });

const setUnreadTurns = (state: SubagentState, unreadTurns: ReadonlyArray<number>): SubagentState =>
  updateRun({ ...state, unreadTurns }, { unread: unreadTurns.length > 0 });

/** Keeps the uncollected reports of the subagent's previous state machine. A turn that did not complete is superseded. */
export const inheritResults = (state: SubagentState, previous: SubagentState | undefined): SubagentState => {
  const uncollectedRuns = previous?.uncollectedRuns.filter(({ status }) => status === "completed") ?? [];
  const unreadTurns = previous?.unreadTurns.filter((turn) => uncollectedRuns.some((run) => run.turn === turn)) ?? [];
  return setUnreadTurns({ ...state, uncollectedRuns }, [...unreadTurns, ...state.unreadTurns]);
};

const applyEventToRun = (run: LiveRun, event: TurnEvent): LiveRun => {
  if (event._tag === "ToolCallStarted") {
    const toolCalls = [...run.toolCalls, event.summary].slice(-MAX_RECENT_TOOL_CALLS);
    return { ...run, toolCalls, toolCallCount: run.toolCallCount + 1 };
  }
  if (event._tag !== "UsageReported") return run;
  const usage = { ...event.record.usage, cost: event.record.usage.cost.total };
  return { ...run, usage: addUsage(run.usage, usage), totalUsage: addUsage(run.totalUsage, usage) };
};

const getHistoryAfterTurn = (state: SubagentState): HistorySource | undefined => {
  const isComplete =
    state._tag === "Running" ? state.accumulator.end?.transcriptError === undefined : state.history !== undefined;
  return isComplete ? { _tag: "Reopen" } : undefined;
};

const settleTurn = (state: SubagentState, run: Run): SubagentState => {
  const record = toRunRecord(run);
  const { unread, reusable, released } = state.run;
  const settled = {
    ...enterPhase(state, { _tag: "Settled" }),
    history: getHistoryAfterTurn(state),
    uncollectedRuns: state.unreadTurns.includes(run.turn) ? [...state.uncollectedRuns, record] : state.uncollectedRuns,
  };
  // These three fields may have changed while `run` was being stored.
  return updateRun(settled, {
    ...record,
    unread,
    reusable: reusable && run.reusable,
    released: released ?? run.released,
  });
};

/** The first turn acquires what later turns reuse: a slot, the worktree and the output directories. */
export const isFirstTurn = ({ run, firstTurn }: SubagentState): boolean => run.turn === firstTurn;

export const hasActiveTurn = ({ _tag }: SubagentState): boolean =>
  _tag === "Queued" || _tag === "Starting" || _tag === "Running";

/** Returns `state` itself if `event` does not apply to it. */
export const transition = (state: SubagentState, event: SubagentEvent): SubagentState => {
  switch (event._tag) {
    case "FollowUpQueued": {
      if (!isHeld(state.run)) return state;
      const turn = { turnNumber: state.turnCount + 1, prompt: event.prompt };
      return setPendingTurns({ ...state, turnCount: turn.turnNumber }, [...state.pendingTurns, turn]);
    }
    case "FollowUpSkipped": {
      const remainingTurns = state.pendingTurns.filter(({ turnNumber }) => turnNumber !== event.turnNumber);
      return remainingTurns.length < state.pendingTurns.length ? setPendingTurns(state, remainingTurns) : state;
    }
    case "FollowUpDequeued": {
      const [turn, ...remainingTurns] = state.pendingTurns;
      if (state._tag !== "Idle" || turn === undefined || !isHeld(state.run)) return state;
      const queued = enterPhase({ ...state, cancelRequestedBy: undefined }, { _tag: "Queued", prompt: turn.prompt });
      return updateRun(setPendingTurns(queued, remainingTurns), {
        ...NEW_TURN,
        ...state.ownModel,
        turn: turn.turnNumber,
      });
    }
    case "FollowUpsDisabled":
      return state.run.reusable ? updateRun(state, { reusable: false, reclaimAt: undefined }) : state;
    case "Released":
      return isHeld(state.run) ? updateRun(state, { released: true, reclaimAt: undefined }) : state;
    case "CancelRequested":
      return state.cancelRequestedBy === undefined ? { ...state, cancelRequestedBy: event.cancelledBy } : state;
    case "MovedToBackground":
      if (state.unreadTurns.includes(event.turnNumber)) return state;
      return setUnreadTurns(state, [...state.unreadTurns, event.turnNumber]);
    case "Steered":
      if (state._tag !== "Queued" && state._tag !== "Starting") return state;
      return { ...state, prompt: `${state.prompt}\n\n${STEER_PREFIX}${event.text}` };
    case "TurnStarted": {
      if (state._tag !== "Queued") return state;
      const starting = enterPhase(state, { _tag: "Starting", prompt: state.prompt });
      return updateRun(starting, { status: "running", startedAt: event.startedAt });
    }
    case "WorkspacePrepared":
      if (state._tag !== "Starting") return state;
      return { ...state, initialFindingsSize: state.initialFindingsSize ?? event.findingsSize };
    case "PromptSent":
      return state._tag === "Starting" ? enterPhase(state, { _tag: "Running", accumulator: EMPTY_ACCUMULATOR }) : state;
    case "TurnEventReceived": {
      if (state._tag !== "Running") return state;
      const accumulator = accumulateTurnEvent(state.accumulator, event.event, event.receivedAt);
      return { ...state, accumulator, run: applyEventToRun(state.run, event.event) };
    }
    case "RunUpdated": {
      const isChanged = Struct.keys(event.fields).some((key) => event.fields[key] !== state.run[key]);
      return state._tag === "Running" && isChanged ? updateRun(state, event.fields) : state;
    }
    case "TurnSettled":
      return hasActiveTurn(state) ? settleTurn(state, event.run) : state;
    case "TurnReleased":
      return state._tag === "Settled" ? enterPhase(state, { _tag: "Idle" }) : state;
    case "SessionOpened":
      return updateRun(state, { inMemory: true });
    case "SessionClosed":
      return state.run.inMemory ? updateRun(state, { inMemory: false }) : state;
    case "ReclaimScheduled":
      return state._tag === "Idle" && isHeld(state.run) ? updateRun(state, { reclaimAt: event.reclaimAt }) : state;
    case "MarkedRead":
      if (!state.unreadTurns.includes(event.turnNumber)) return state;
      return setUnreadTurns(
        state,
        state.unreadTurns.filter((turn) => turn !== event.turnNumber),
      );
    case "OutputCollected":
      return { ...state, uncollectedRuns: state.uncollectedRuns.filter(({ turn }) => turn !== event.turnNumber) };
    case "Terminated":
      return isHeld(state.run) || hasActiveTurn(state) ? state : enterPhase(state, { _tag: "Terminated" });
  }
};

/** The run as of turn `turnNumber`. A turn other than the current one is shown as queued. */
export const getTurnRun = ({ run }: SubagentState, turnNumber: number): Run =>
  toRunRecord(run.turn === turnNumber ? run : { ...run, ...NEW_TURN, turn: turnNumber });

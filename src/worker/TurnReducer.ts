// The logic of one turn as a pure function: Pi's events and the parent's requests in, commands out.
import type { AssistantMessage, ToolResultMessage } from "@earendil-works/pi-ai";
import type { AgentSessionEvent } from "@earendil-works/pi-coding-agent";
import { formatLimitError, type Limit, type Limits, WRAP_UP_RATIO } from "../domain/config/Limits.ts";
import type { ResultContract } from "../domain/results/ResultContract.ts";
import type { TurnEnd, TurnEvent, UsageRecord } from "../domain/WorkerProtocol.ts";
import { formatToolCall, getMessageText } from "../shared/Messages.ts";
import { STRUCTURED_OUTPUT_TOOL } from "../shared/ToolNames.ts";
import { countRepetition, findRepetitionWarning, isRepetitionExceeded, type Repetition } from "./RepeatedCalls.ts";
import {
  applyReply,
  applyResultEvent,
  computeResultEnd,
  getVerification,
  makeResultProgress,
  type ResultEvent,
  type ResultProgress,
} from "./results/ResultProgress.ts";

export type TurnInput =
  | { readonly _tag: "SessionEvent"; readonly event: AgentSessionEvent }
  | { readonly _tag: "UsageRecorded"; readonly record: UsageRecord }
  | { readonly _tag: "WrapUpRequested"; readonly limit: Limit }
  | { readonly _tag: "ResultEvent"; readonly event: ResultEvent }
  | { readonly _tag: "AbortRequested" }
  | { readonly _tag: "Flushed" }
  /** The last input. `error` is present if Pi rejected the prompt. */
  | { readonly _tag: "Finished"; readonly error?: string | undefined; readonly transcriptError?: string | undefined };

export type TurnCommand =
  | { readonly _tag: "Emit"; readonly events: ReadonlyArray<TurnEvent> }
  | { readonly _tag: "ScheduleFlush"; readonly urgency: "immediate" | "delayed" }
  | { readonly _tag: "SendWrapUp"; readonly limit: Limit }
  | { readonly _tag: "SendWarning"; readonly text: string }
  | { readonly _tag: "AbortSession" };

export interface TurnState {
  readonly limits: Limits;
  /** `settled` means that Pi's run has ended; the turn may still start another after a compaction. */
  readonly phase: "running" | "settled" | "finished";
  readonly isAborted: boolean;
  /** The limit that aborted the turn. */
  readonly exceededLimit?: Limit | undefined;
  readonly wrapUp?: { readonly limit: Limit; readonly isSent: boolean } | undefined;
  readonly requestCount: number;
  /** The last request that is allowed, once the conversation's budget is spent. */
  readonly finalRequestNumber?: number | undefined;
  readonly repetition?: Repetition | undefined;
  readonly totalCost: number;
  readonly lastCost: number;
  readonly manualCompactionCount: number;
  readonly lastMessage?: AssistantMessage | undefined;
  readonly progress: ResultProgress;
  /** Which message the latest text belongs to. The texts of two messages are separated by a blank line. */
  readonly textSource: "none" | "currentMessage" | "earlierMessage";
  /** The output since the last flush. */
  readonly pendingText?: { readonly text: string; readonly isBlank: boolean } | undefined;
  readonly pendingEvents: ReadonlyArray<TurnEvent>;
}

export type Transition = readonly [state: TurnState, ...commands: Array<TurnCommand>];

/** The requests that a turn may make after the budget is spent, to save its work and report. */
const WRAP_UP_REQUEST_COUNT = 3;

const ABORT_SESSION: TurnCommand = { _tag: "AbortSession" };
const FLUSH_IMMEDIATELY: TurnCommand = { _tag: "ScheduleFlush", urgency: "immediate" };
const FLUSH_LATER: TurnCommand = { _tag: "ScheduleFlush", urgency: "delayed" };

export const makeTurnState = (limits: Limits, contract: ResultContract = {}): TurnState => ({
  limits,
  phase: "running",
  isAborted: false,
  requestCount: 0,
  totalCost: 0,
  lastCost: 0,
  manualCompactionCount: 0,
  progress: makeResultProgress(contract),
  textSource: "none",
  pendingEvents: [],
});

const isBlank = (text: string): boolean => !/\S/.test(text);

const isFailure = ({ stopReason }: AssistantMessage): boolean => stopReason === "error" || stopReason === "aborted";

const enqueueEvent = (state: TurnState, event: TurnEvent): TurnState => ({
  ...state,
  pendingEvents: [...state.pendingEvents, event],
});

/** Reasoning and tool arguments are not sent, but they count as output for the stall limit. */
const appendDelta = (state: TurnState, delta: string, kind: "text" | "other"): TurnState => {
  const previous = state.pendingText ?? { text: "", isBlank: true };
  const pendingText = { text: previous.text, isBlank: previous.isBlank && isBlank(delta) };
  if (kind === "other") return { ...state, pendingText };
  const text = previous.text + (state.textSource === "earlierMessage" ? "\n\n" : "") + delta;
  return { ...state, pendingText: { ...pendingText, text }, textSource: "currentMessage" };
};

const endMessage = (state: TurnState, message: AssistantMessage): TurnState => {
  const text = getMessageText(message);
  // A provider may send a whole message without deltas.
  const streamed = state.textSource !== "currentMessage" && text !== "" ? appendDelta(state, text, "text") : state;
  return {
    ...streamed,
    lastMessage: message,
    textSource: streamed.textSource === "none" ? "none" : "earlierMessage",
    progress: applyReply(state.progress, message),
    // Pi's retry of a failed request does not count toward `maxTurns`.
    requestCount: isFailure(message) ? state.requestCount - 1 : state.requestCount,
  };
};

const findExceededLimit = (state: TurnState): Limit | undefined => {
  const { limits, requestCount, totalCost, finalRequestNumber = Infinity } = state;
  if (isRepetitionExceeded(state.repetition, limits)) return "maxRepeatedCalls";
  if (requestCount > finalRequestNumber) return "budgetUsd";
  if (requestCount > (limits.maxTurns ?? Infinity)) return "maxTurns";
  return totalCost >= (limits.maxCostUsd ?? Infinity) ? "maxCostUsd" : undefined;
};

/** Leaves at least one request, or the cost of two, for the report. */
const findApproachingLimit = ({ limits, requestCount, totalCost, lastCost }: TurnState): Limit | undefined => {
  const { maxTurns = Infinity, maxCostUsd = Infinity } = limits;
  if (requestCount >= Math.min(maxTurns - 1, Math.ceil(maxTurns * WRAP_UP_RATIO))) return "maxTurns";
  return totalCost >= Math.min(maxCostUsd * WRAP_UP_RATIO, maxCostUsd - 2 * lastCost) ? "maxCostUsd" : undefined;
};

const startRequest = (previous: TurnState): Transition => {
  const state = { ...previous, requestCount: previous.requestCount + 1 };
  const exceededLimit = state.exceededLimit ?? findExceededLimit(state);
  return exceededLimit ? [{ ...state, exceededLimit, isAborted: true }, ABORT_SESSION] : [state];
};

/** Called between two requests, where an added message needs no request of its own. */
const sendDueWrapUp = (state: TurnState): Transition => {
  const limit = state.wrapUp?.limit ?? findApproachingLimit(state);
  if (limit === undefined || state.wrapUp?.isSent) return [state];
  return [
    { ...state, wrapUp: { limit, isSent: true } },
    { _tag: "SendWrapUp", limit },
  ];
};

const endToolCalls = (previous: TurnState, reply: AssistantMessage, results: Array<ToolResultMessage>): Transition => {
  const repetition = countRepetition(previous.repetition, reply, results);
  const text = findRepetitionWarning(repetition, previous.limits);
  const transition = sendDueWrapUp({ ...previous, repetition });
  return text === undefined ? transition : [...transition, { _tag: "SendWarning", text }];
};

const recordResultEvent = (state: TurnState, event: ResultEvent): TurnState => ({
  ...state,
  progress: applyResultEvent(state.progress, event),
});

const applySessionEvent = (state: TurnState, event: AgentSessionEvent): Transition => {
  switch (event.type) {
    case "agent_start":
      // Pi ignores an abort that precedes the start of its run.
      return state.isAborted ? [{ ...state, phase: "running" }, ABORT_SESSION] : [{ ...state, phase: "running" }];
    case "turn_start":
      return startRequest(state);
    case "message_update": {
      const update = event.assistantMessageEvent;
      if (!("delta" in update)) return [state];
      return [appendDelta(state, update.delta, update.type === "text_delta" ? "text" : "other"), FLUSH_LATER];
    }
    case "message_end":
      return [event.message.role === "assistant" ? endMessage(state, event.message) : state, FLUSH_IMMEDIATELY];
    case "tool_execution_start": {
      const summary = formatToolCall(event.toolName, event.args);
      return [enqueueEvent(state, { _tag: "ToolCallStarted", summary }), FLUSH_IMMEDIATELY];
    }
    case "tool_execution_end": {
      if (event.toolName !== STRUCTURED_OUTPUT_TOOL || !event.isError) return [state];
      const reason = getMessageText(event.result as ToolResultMessage); // every tool result has content
      return [recordResultEvent(state, { _tag: "ValueRejected", reason })];
    }
    case "turn_end":
      return event.message.role === "assistant" && event.toolResults.length > 0
        ? endToolCalls(state, event.message, event.toolResults)
        : [state];
    case "compaction_start":
      return [event.reason === "manual" ? { ...state, manualCompactionCount: state.manualCompactionCount + 1 } : state];
    case "agent_settled":
      return [{ ...state, phase: "settled" }];
    default:
      return [state];
  }
};

/** Pi's `prompt` also resolves after a provider error, so the outcome is read from the turn's last message. */
const computeTurnEnd = ({ exceededLimit, wrapUp, lastMessage, progress }: TurnState): TurnEnd => {
  const stopLimit = exceededLimit ?? (lastMessage?.stopReason === "length" ? "length" : undefined);
  if (stopLimit) return { limit: stopLimit, error: formatLimitError(stopLimit) };
  const limit = wrapUp?.isSent ? wrapUp.limit : undefined;
  if (lastMessage === undefined) return { limit, error: "No model request was made: an extension handled the prompt." };
  if (isFailure(lastMessage)) return { limit, error: lastMessage.errorMessage ?? "The model request failed." };
  return { limit, ...computeResultEnd(progress) };
};

const flushEvents = (state: TurnState, ...finalEvents: Array<TurnEvent>): Transition => {
  const textEvents = state.pendingText ? [{ _tag: "TextDelta", ...state.pendingText } as const] : [];
  const events = [...state.pendingEvents, ...textEvents, ...finalEvents];
  if (events.length === 0) return [state];
  return [
    { ...state, pendingEvents: [], pendingText: undefined },
    { _tag: "Emit", events },
  ];
};

export const reduceTurn = (state: TurnState, input: TurnInput): Transition => {
  if (state.phase === "finished") return [state];
  switch (input._tag) {
    case "SessionEvent":
      return applySessionEvent(state, input.event);
    case "ResultEvent":
      return [recordResultEvent(state, input.event)];
    case "UsageRecorded": {
      const { record } = input;
      const lastCost = record.usage.cost.total;
      const next = { ...state, lastCost, totalCost: state.totalCost + lastCost };
      return [enqueueEvent(next, { _tag: "UsageReported", record })];
    }
    case "WrapUpRequested": {
      const next = { ...state, wrapUp: state.wrapUp ?? { limit: input.limit, isSent: false } };
      if (input.limit !== "budgetUsd") return [next];
      return [{ ...next, finalRequestNumber: state.finalRequestNumber ?? state.requestCount + WRAP_UP_REQUEST_COUNT }];
    }
    case "AbortRequested":
      return [{ ...state, isAborted: true }, ABORT_SESSION];
    case "Flushed":
      return flushEvents(state);
    case "Finished": {
      const { error, transcriptError } = input;
      const outcome = error === undefined ? computeTurnEnd(state) : { error };
      const end: TurnEnd = { ...outcome, verification: getVerification(state.progress), transcriptError };
      // The parent needs partial text only if there is no answer.
      const pendingText = end.answer === undefined ? state.pendingText : undefined;
      return flushEvents({ ...state, phase: "finished", pendingText }, { _tag: "Ended", end });
    }
  }
};

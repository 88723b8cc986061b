import { formatLimitError, type Limit } from "./config/Limits.ts";
import type { Output, RunResult } from "./Run.ts";
import type { TurnEnd, TurnEvent } from "./WorkerProtocol.ts";

/** How a turn ended, as the parent saw it. */
export type TurnExit =
  | { readonly _tag: "Finished" }
  | { readonly _tag: "Cancelled" }
  | { readonly _tag: "LimitReached"; readonly limit: Limit }
  | { readonly _tag: "Failed"; readonly error: string };

/** The fold of a turn's events, less the fields that `Run` has. */
export interface TurnAccumulator {
  readonly text: string;
  /** When the current sequence of whitespace-only deltas began. */
  readonly blankSince?: number | undefined;
  readonly end?: TurnEnd | undefined;
}

export const EMPTY_ACCUMULATOR: TurnAccumulator = { text: "" };

export const accumulateTurnEvent = (
  previous: TurnAccumulator,
  event: TurnEvent,
  receivedAt: number,
): TurnAccumulator => {
  const isBlank = event._tag === "TextDelta" && event.isBlank;
  const next = { ...previous, blankSince: isBlank ? (previous.blankSince ?? receivedAt) : undefined };
  switch (event._tag) {
    case "TextDelta":
      return { ...next, text: next.text + event.text };
    case "Ended":
      return { ...next, end: event.end };
    case "Started":
    case "ToolCallStarted":
    case "UsageReported":
      return next;
  }
};

type Outcome = Pick<RunResult, "status" | "report" | "error" | "limit" | "question" | "structuredOutput">;

const findOutputError = (outputs: ReadonlyArray<Output>): string | undefined => {
  const missingPaths = outputs.filter(({ required, exists }) => required && !exists).map(({ path }) => path);
  if (missingPaths.length > 0) return `A required file was not written: ${missingPaths.join(", ")}`;
  const invalidOutput = outputs.find(({ parseError }) => parseError !== undefined);
  return invalidOutput && `The required file ${invalidOutput.path} is not valid JSON: ${invalidOutput.parseError}`;
};

/**
 * A turn is completed only if it ended normally with an answer that meets its contract, and every required output is
 * valid. Such an answer still counts if it arrived while the turn was being interrupted. Without an answer, the report
 * is all of the turn's text.
 */
export const computeOutcome = (
  turnExit: TurnExit,
  { end, text }: TurnAccumulator,
  outputs: ReadonlyArray<Output>,
): Outcome => {
  const report = end?.answer ?? text;
  if (end?.answer !== undefined && end.error === undefined) {
    const { limit, question, structuredOutput } = end;
    if (question !== undefined) return { status: "needs_input", report, limit, question };
    const error = findOutputError(outputs);
    if (error !== undefined) return { status: "failed", report, limit, error };
    return { status: "completed", report, limit, structuredOutput };
  }
  switch (turnExit._tag) {
    case "Cancelled":
      return { status: "cancelled", report };
    case "LimitReached":
      return { status: "failed", report, limit: turnExit.limit, error: formatLimitError(turnExit.limit) };
    case "Failed":
      return { status: "failed", report, error: turnExit.error };
    case "Finished":
      return { status: "failed", report, limit: end?.limit, error: end?.error ?? "The worker sent no result." };
  }
};

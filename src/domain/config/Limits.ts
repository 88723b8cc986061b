import * as Schema from "effect/Schema";

export const PositiveNumber = Schema.Finite.check(Schema.isGreaterThan(0, { expected: "a number above 0" }));
const PositiveInteger = Schema.Int.check(Schema.isGreaterThan(0, { expected: "a whole number above 0" }));
const NonNegativeNumber = Schema.Finite.check(Schema.isGreaterThanOrEqualTo(0, { expected: "a number, 0 or more" }));
const NonNegativeInteger = Schema.Int.check(
  Schema.isGreaterThanOrEqualTo(0, { expected: "a whole number, 0 or more" }),
);

/** Bounds on one turn. Each is off unless it is set or has a default. */
export const Limits = Schema.Struct({
  maxTurns: Schema.optionalKey(PositiveInteger).annotate({ description: "Model requests in one turn" }),
  maxCostUsd: Schema.optionalKey(PositiveNumber).annotate({ description: "Cost of one turn, in US dollars" }),
  timeoutMinutes: Schema.optionalKey(PositiveNumber).annotate({
    description: "Running time of one turn; time spent queued does not count",
  }),
  stallMinutes: Schema.optionalKey(PositiveNumber).annotate({
    description: "How long a reply may stream only whitespace (default 5)",
  }),
  maxRateLimitWaitMinutes: Schema.optionalKey(NonNegativeNumber).annotate({
    description:
      "How long a request waits for a rate limit or an overload to end (default 15; 0 leaves Pi's own retries)",
  }),
  maxRepeatedCalls: Schema.optionalKey(NonNegativeInteger).annotate({
    description:
      "Consecutive identical tool calls with identical results that stop a turn (default 20; 0 for no limit)",
  }),
});
export type Limits = typeof Limits.Type;

/** What can end a turn early: a limit, the model's own output `length`, or the `wallClock` of a research run. */
export const Limit = Schema.Literals([
  "maxTurns",
  "maxCostUsd",
  "timeoutMinutes",
  "stallMinutes",
  "maxRepeatedCalls",
  "budgetUsd",
  "wallClock",
  "length",
]);
export type Limit = typeof Limit.Type;

export const DEFAULT_STALL_MINUTES = 5;
export const DEFAULT_RATE_LIMIT_WAIT_MINUTES = 15;
export const DEFAULT_MAX_REPEATED_CALLS = 20;
export const MAX_PROMPT_BYTES = 4 * 1024 * 1024;
export const MAX_WAITING = 256;
export const RESEARCH_CAP_MS = 60 * 60_000;
/** How long an idle worker, an idle session or a finished batch task is kept. */
export const IDLE_TIMEOUT_MS = 2 * 60_000;
/** How long a cancelled turn has to stop by itself. */
export const ABORT_TIMEOUT_MS = 5_000;
/** The fraction of a time or cost limit at which a subagent is told to wrap up. */
export const WRAP_UP_RATIO = 0.8;

export const formatLimitError = (limit: Limit): string => {
  if (limit === "length") return "The reply was cut short by the model's output length limit.";
  if (limit === "wallClock") return "It was stopped at the wall-clock cap.";
  if (limit === "budgetUsd") return "It was stopped because this conversation has spent subagents.budgetUsd.";
  if (limit === "maxRepeatedCalls")
    return "It was stopped at its maxRepeatedCalls limit: it kept making the same tool call, with the same result.";
  return limit === "stallMinutes"
    ? "It stalled: the model streamed only whitespace for the whole of stallMinutes."
    : `It was stopped at its ${limit} limit.`;
};

export const formatWrapUpMessage = (limit: Limit): string =>
  `You are close to your ${limit} limit and will be stopped. Wrap up now: start no new work, save any output file, and give your report with what you have found and what is left undone.`;

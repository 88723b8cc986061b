// Classifies a failed model request. Pi reports a failure as text, and the HTTP response only for some providers.
import * as Schema from "effect/Schema";

/** The failures that another model, or a later attempt, can overcome. */
export const FailureCause = Schema.Literals(["rate limit", "overload", "spent quota", "outage", "missing login"]);
export type FailureCause = typeof FailureCause.Type;

export const ProviderFailure = Schema.Struct({
  cause: FailureCause,
  message: Schema.String,
  /** The delay that the provider asked for. */
  retryAfterMs: Schema.optional(Schema.Finite),
});
export type ProviderFailure = typeof ProviderFailure.Type;

/** Header names are in lower case. */
export const HttpResponse = Schema.Struct({
  status: Schema.Finite,
  headers: Schema.Record(Schema.String, Schema.String),
});
export type HttpResponse = typeof HttpResponse.Type;

export interface FailedRequest {
  readonly message: string;
  readonly response?: HttpResponse | undefined;
  /** Whether Pi considers the error transient. */
  readonly isRetryable: boolean;
  readonly receivedAt: number;
}

/** Bounds the cost of the patterns, since a gateway can return a whole HTML page. */
const MAX_MESSAGE_LENGTH = 4000;
const MAX_RETRY_AFTER_MS = 366 * 24 * 3_600_000;

const QUOTA_PATTERN =
  /\b(?:quota|billing|allowance)\b|usage.?limit|out of budget|(?:credit|available).balance|insufficient.(?:quota|balance|credits|funds)/i;
const LOGIN_PATTERN =
  /no api key|(?:invalid|incorrect).{0,3}api.?key|api.key.(?:not.valid|invalid|expired|auth)|provider is not configured|oauth (?:refresh|auth)|authentication.(?:failed|error)|unauthorized/i;
const RATE_LIMIT_PATTERN = /rate.?limit|too many requests|throttling|resource.?exhausted|rate increased too quickly/i;
const OVERLOAD_PATTERN =
  /overloaded|server_busy|currently busy|high demand|at capacity|admission ceiling|(?:service|temporarily).?unavailable/i;
const STATUS_PATTERN = /^(?:[a-z ]{1,40}\()?([45]\d\d)\b/i;
const DELAY_PATTERN =
  /(?:(?:try again|retry|resets?) (?:in|after)|retryDelay\W{1,8}|server requested) ?~?((?:\d+(?:\.\d+)? ?(?:ms|[dhms])[a-z]* ?)+)/i;
const UNIT_MS: Readonly<Record<string, number>> = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 };

const parseHeaderDelay = ({ response, receivedAt }: FailedRequest): number | undefined => {
  const { "retry-after-ms": milliseconds = "", "retry-after": retryAfter = "" } = response?.headers ?? {};
  const delayMs = /^[\d.\s]+$/.test(retryAfter)
    ? Number.parseFloat(retryAfter) * 1000
    : Date.parse(retryAfter) - receivedAt;
  return [Number.parseFloat(milliseconds), delayMs].find(Number.isFinite);
};

/** Reads "try again in 1m30s", "Try again in ~42 min" and Google's `"retryDelay": "34s"`. */
const parseMessageDelay = (message: string): number | undefined =>
  DELAY_PATTERN.exec(message)?.[1]
    ?.toLowerCase()
    .matchAll(/([\d.]+) ?(ms|milli|[dhms])/g)
    .reduce((totalMs, [, amount, unit = ""]) => totalMs + Number(amount) * (UNIT_MS[unit] ?? 1), 0);

const findCause = ({ message, response, isRetryable }: FailedRequest): FailureCause | undefined => {
  const status = response && response.status >= 400 ? response.status : Number(STATUS_PATTERN.exec(message)?.[1] ?? 0);
  if (status === 402 || (!isRetryable && QUOTA_PATTERN.test(message))) return "spent quota";
  if (status === 401 || (!isRetryable && LOGIN_PATTERN.test(message))) return "missing login";
  // Pi lists the 429 responses that no retry can overcome.
  if (status === 429) return isRetryable || !message.includes("429") ? "rate limit" : "spent quota";
  if (status >= 400 && status < 500 && status !== 408) return undefined;
  if (RATE_LIMIT_PATTERN.test(message)) return "rate limit";
  if (status === 503 || status === 529 || OVERLOAD_PATTERN.test(message)) return "overload";
  return isRetryable || status >= 500 ? "outage" : undefined;
};

/** Returns undefined for a bad request or a refusal. */
export const classifyFailure = (request: FailedRequest): ProviderFailure | undefined => {
  const message = request.message.slice(0, MAX_MESSAGE_LENGTH);
  const cause = findCause({ ...request, message });
  if (cause === undefined) return undefined;
  const delayMs = parseHeaderDelay(request) ?? parseMessageDelay(message);
  const retryAfterMs = delayMs === undefined ? undefined : Math.min(Math.max(0, delayMs), MAX_RETRY_AFTER_MS);
  return { cause, message, retryAfterMs };
};

/** Whether waiting can overcome the failure. A quota qualifies only if the provider says when it resets. */
export const isTemporary = ({ cause, retryAfterMs }: ProviderFailure): boolean =>
  cause === "rate limit" || cause === "overload" || (cause === "spent quota" && retryAfterMs !== undefined);

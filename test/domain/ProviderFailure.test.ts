import { fauxAssistantMessage, isRetryableAssistantError } from "@earendil-works/pi-ai";
import { expect, test } from "vitest";
import { classifyFailure, type HttpResponse } from "../../src/domain/providers/ProviderFailure.ts";

const RECEIVED_AT = Date.parse("2027-01-01T00:00:00Z");

function classifyMessage(message: string, response?: HttpResponse) {
  const reply = { ...fauxAssistantMessage(""), stopReason: "error" as const, errorMessage: message };
  return classifyFailure({ message, response, isRetryable: isRetryableAssistantError(reply), receivedAt: RECEIVED_AT });
}

test.each([
  ['429 {"type":"error","error":{"type":"rate_limit_error"}}', "rate limit", undefined],
  ["Rate limit reached for gpt-5. Please try again in 1m30.5s.", "rate limit", 90_500],
  ["429 Rate limit reached. Please try again in 250ms.", "rate limit", 250],
  ["Throttling error: Too many tokens", "rate limit", undefined],
  ["Server requested 120s retry delay (max: 60s). 429 Too many requests", "rate limit", 120_000],
  ['{"type":"error","error":{"type":"overloaded_error"}}', "overload", undefined],
  ["503 upstream failed", "overload", undefined],
  ["429 You exceeded your current quota: insufficient_quota", "spent quota", undefined],
  ['Quota exceeded for metric. {"retryDelay": "34s"}', "spent quota", 34_000],
  ["You have hit your ChatGPT usage limit (plus plan). Try again in ~42 min.", "spent quota", 2_520_000],
  ["400 Your credit balance is too low to access the API.", "spent quota", undefined],
  ["402 Payment required", "spent quota", undefined],
  ["Connection error.", "outage", undefined],
  ["502 Bad gateway", "outage", undefined],
  ["401 invalid x-api-key", "missing login", undefined],
  ["OAuth refresh failed for anthropic", "missing login", undefined],
  ["Provider is not configured: openai", "missing login", undefined],
  ["400 Invalid value for timeout", undefined, undefined],
  ["400 Unknown parameter: rate_limit", undefined, undefined],
  ["400 Unknown tool get_billing_quota", undefined, undefined],
  ["Provider finish_reason: content_filter", undefined, undefined],
  ["404 model not found", undefined, undefined],
])("%s is classified as %s", (message, cause, retryAfterMs) => {
  const failure = classifyMessage(message);
  expect([failure?.cause, failure?.retryAfterMs]).toEqual([cause, retryAfterMs]);
});

test.each([
  [{ "retry-after": "7" }, 7000],
  [{ "retry-after": "7", "retry-after-ms": "6500" }, 6500],
  [{ "retry-after": "Fri, 01 Jan 2027 00:02:00 GMT" }, 120_000],
  [{ "retry-after": "Thu, 31 Dec 2026 00:00:00 GMT" }, 0],
  [{ "retry-after": "9".repeat(30) }, 366 * 86_400_000],
  [{ "retry-after": "soon" }, undefined],
])("the headers %j mean a delay of %s ms", (headers, retryAfterMs) => {
  expect(classifyMessage("Slow down", { status: 429, headers })).toMatchObject({ cause: "rate limit", retryAfterMs });
});

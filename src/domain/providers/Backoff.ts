// The backoff that all subagents on one provider share, as pure transitions.
import * as Schema from "effect/Schema";
import type { FailureCause, ProviderFailure } from "./ProviderFailure.ts";

/** Pi's `retry.baseDelayMs` and `retry.maxAgentDelayMs`. */
export const BackoffPolicy = Schema.Struct({ baseDelayMs: Schema.Finite, maxDelayMs: Schema.Finite });
export type BackoffPolicy = typeof BackoffPolicy.Type;

export interface Backoff {
  readonly cause: FailureCause;
  /** The number of consecutive rounds that have failed. The delay doubles with each. */
  readonly roundCount: number;
  /** No request starts before this time. */
  readonly retryAt: number;
  /** The time that the provider named, or 0. */
  readonly resetAt: number;
  /** A failure after this time starts again at the base delay. */
  readonly expiresAt: number;
  /** The earliest start of the next request to be scheduled, and the number scheduled in this round. */
  readonly nextStartAt: number;
  readonly scheduledCount: number;
}

export interface FailureReport {
  readonly failure: ProviderFailure;
  /** The reporting subagent's consecutive failures, this one included. */
  readonly failureCount: number;
  readonly policy: BackoffPolicy;
}

export const applyFailure = (
  previous: Backoff | undefined,
  { failure: { cause, retryAfterMs }, failureCount, policy }: FailureReport,
  now: number,
): Backoff => {
  const resetAt = Math.max(previous?.resetAt ?? 0, retryAfterMs === undefined ? 0 : now + retryAfterMs);
  // A request that was in flight when the round began is not a new round.
  const isSameRound = previous !== undefined && now < previous.retryAt;
  if (isSameRound && resetAt <= previous.retryAt) return { ...previous, resetAt };
  const pastRoundCount = previous !== undefined && now < previous.expiresAt ? previous.roundCount : 0;
  const roundCount = Math.max(failureCount, pastRoundCount + (isSameRound ? 0 : 1));
  const delayMs = Math.min(Math.max(1, policy.baseDelayMs) * 2 ** (roundCount - 1), Math.max(1, policy.maxDelayMs));
  const retryAt = Math.max(now + delayMs, resetAt);
  return {
    cause,
    roundCount,
    retryAt,
    resetAt,
    expiresAt: retryAt + 2 * delayMs,
    nextStartAt: retryAt,
    scheduledCount: 0,
  };
};

/**
 * Schedules one request after the round's others. The gaps are jittered and shrink, so that the first request probes
 * the provider and the rest return gradually. `random` is in [0, 1).
 */
export const scheduleRequest = (
  backoff: Backoff,
  { policy, now, random }: { readonly policy: BackoffPolicy; readonly now: number; readonly random: number },
): readonly [startAt: number, next: Backoff] => {
  if (now >= backoff.nextStartAt) return [now, backoff];
  const scheduledCount = backoff.scheduledCount + 1;
  const halfGapMs = policy.baseDelayMs / scheduledCount / 2;
  const startAt = Math.ceil(backoff.nextStartAt + random * halfGapMs);
  return [startAt, { ...backoff, scheduledCount, nextStartAt: startAt + halfGapMs }];
};

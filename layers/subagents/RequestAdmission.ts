// Chooses the model of each request of a subagent, and delays the request while every listed model is in backoff.
import * as Array from "effect/Array";
import * as Clock from "effect/Clock";
import * as Duration from "effect/Duration";
import * as Effect from "effect/Effect";
import { RateLimits } from "../../services/RateLimits.ts";
import type { SessionHandlers } from "../../services/WorkerPool.ts";
import { DEFAULT_RATE_LIMIT_WAIT_MINUTES } from "../../src/domain/config/Limits.ts";
import type { ModelInfo } from "../../src/domain/Parent.ts";
import { formatModelName } from "../../src/domain/policy/Models.ts";
import type { Admission, AdmissionRequest } from "../../src/domain/providers/Admission.ts";
import type { BackoffPolicy } from "../../src/domain/providers/Backoff.ts";
import { type FailureCause, isTemporary, type ProviderFailure } from "../../src/domain/providers/ProviderFailure.ts";
import type { LiveRun } from "../../src/domain/Run.ts";
import { truncateLine } from "../../src/shared/Text.ts";
import type { SubagentContext } from "./SubagentContext.ts";

interface Candidate {
  readonly modelIndex: number;
  readonly model: ModelInfo;
  readonly backoffKey: string;
}

/** The state of one request and its retries. */
interface Attempts {
  /** The end of the time that may be spent waiting. */
  readonly deadline: number;
  readonly failures: Array<{ readonly candidate: Candidate; readonly failure: ProviderFailure }>;
  /** The candidates whose latest failure no wait can overcome. */
  readonly excluded: Set<Candidate>;
}

/** A fallback on an earlier model's provider has its own backoff, or it could never be used before a wait. */
const toCandidate = (model: ModelInfo, modelIndex: number, models: ReadonlyArray<ModelInfo>): Candidate => {
  const isFirstOfProvider = models.findIndex(({ provider }) => provider === model.provider) === modelIndex;
  return { modelIndex, model, backoffKey: isFirstOfProvider ? model.provider : formatModelName(model) };
};

export const makeRequestAdmission = Effect.fnUntraced(function* ({
  config: { profile },
  getState,
  dispatch,
}: SubagentContext): Effect.fn.Return<SessionHandlers["admitRequest"], never, RateLimits> {
  const rateLimits = yield* RateLimits;
  const maxWaitMinutes = profile.limits.maxRateLimitWaitMinutes ?? DEFAULT_RATE_LIMIT_WAIT_MINUTES;
  const maxWaitMs = Duration.toMillis(Duration.minutes(maxWaitMinutes));
  const models = [profile.model, ...profile.fallbacks.map(({ model }) => model)];
  const primary = toCandidate(profile.model, 0, models);
  const candidates = [primary, ...models.map(toCandidate).slice(1)];
  let attempts: Attempts | undefined;

  const updateRun = (fields: Partial<LiveRun>): Effect.Effect<unknown> => dispatch({ _tag: "RunUpdated", fields });
  const getCurrent = (): Candidate =>
    candidates.find(({ model }) => formatModelName(model) === getState().run.model) ?? primary;
  const getRetryTime = ({ backoffKey }: Candidate): number => rateLimits.getBackoff(backoffKey)?.retryAt ?? 0;

  /** The one that is available first. On a tie the current one stays, which keeps its prompt cache. */
  const selectCandidate = ({ excluded }: Attempts, now: number): Candidate | undefined =>
    [getCurrent(), ...candidates]
      .filter((candidate) => !excluded.has(candidate))
      .toSorted((a, b) => Math.max(now, getRetryTime(a)) - Math.max(now, getRetryTime(b)))[0];

  const admitCandidate = Effect.fnUntraced(function* (candidate: Candidate, cause: FailureCause | undefined) {
    const previous = getCurrent();
    if (candidate !== previous) {
      const modelSwitch = {
        from: formatModelName(previous.model),
        to: formatModelName(candidate.model),
        cause: cause ?? rateLimits.getBackoff(previous.backoffKey)?.cause ?? "rate limit",
      };
      const modelSwitches = Array.union(getState().run.modelSwitches ?? [], [modelSwitch]);
      const { thinking } = profile.fallbacks[candidate.modelIndex - 1] ?? profile;
      yield* updateRun({ model: modelSwitch.to, thinking, modelSwitches });
    }
    return { _tag: "Admitted", modelIndex: candidate.modelIndex } satisfies Admission;
  });

  /** `resetAt` is absent if the wait has timed out. */
  const rejectRequest = ({ model }: Candidate, failure: ProviderFailure, resetAt?: number): Admission => {
    const limit = `subagents.limits.maxRateLimitWaitMinutes (${maxWaitMinutes})`;
    const outcome =
      resetAt === undefined
        ? `did not end within ${limit}`
        : `resets at ${new Date(resetAt).toISOString().replace(/\.\d+Z$/, "Z")}, which is beyond ${limit}`;
    const error = `The ${failure.cause} of ${formatModelName(model)} ${outcome}. Continue later, or set fallbackModels. The provider's error: ${truncateLine(failure.message, 500)}`;
    return { _tag: "Rejected", error };
  };

  const recordFailure = Effect.fnUntraced(function* (
    { failures, excluded, deadline }: Attempts,
    failure: ProviderFailure,
    policy: BackoffPolicy | undefined,
  ) {
    const candidate = getCurrent();
    const resetAt = (yield* Clock.currentTimeMillis) + (failure.retryAfterMs ?? 0);
    failures.push({ candidate, failure });
    const resetsTooLate = failure.retryAfterMs !== undefined && resetAt > deadline;
    if (policy === undefined || !isTemporary(failure) || resetsTooLate) return void excluded.add(candidate);
    excluded.delete(candidate);
    const failureCount = failures.filter((entry) => entry.candidate === candidate).length;
    yield* rateLimits.recordFailure(candidate.backoffKey, { failure, failureCount, policy });
  });

  const awaitAdmission = Effect.fnUntraced(function* (
    current: Attempts,
    { failure, policy }: AdmissionRequest,
  ): Effect.fn.Return<Admission> {
    const now = yield* Clock.currentTimeMillis;
    const candidate = selectCandidate(current, now);
    if (candidate === undefined) {
      if (failure === undefined) return yield* admitCandidate(getCurrent(), undefined);
      const hasLateReset = policy !== undefined && isTemporary(failure) && failure.retryAfterMs !== undefined;
      return hasLateReset ? rejectRequest(getCurrent(), failure, now + failure.retryAfterMs) : { _tag: "Unhandled" };
    }
    const admit = admitCandidate(candidate, failure?.cause);
    const backoff = rateLimits.getBackoff(candidate.backoffKey);
    if (policy === undefined || backoff === undefined) return yield* admit;
    if (now < backoff.retryAt && Math.max(now, backoff.resetAt) >= current.deadline) {
      // A request that has not failed yet is sent once, so that the turn ends with the provider's own error.
      const lastFailure = current.failures.findLast((entry) => entry.candidate === candidate)?.failure;
      if (failure === undefined || lastFailure === undefined) return yield* admit;
      return rejectRequest(candidate, lastFailure, backoff.resetAt > now ? backoff.resetAt : undefined);
    }
    const retryAt = Math.min(yield* rateLimits.scheduleRequest(candidate.backoffKey, policy), current.deadline);
    if (retryAt <= now) return yield* admit;
    yield* updateRun({ wait: { provider: candidate.model.provider, cause: backoff.cause, retryAt } });
    yield* Effect.sleep(retryAt - now);
    const isInBackoff = (yield* Clock.currentTimeMillis) < getRetryTime(candidate);
    return yield* isInBackoff ? awaitAdmission(current, { isRetry: true, failure, policy }) : admit;
  });

  return Effect.fnUntraced(
    function* ({ isRetry, failure, policy: retryPolicy }) {
      const policy = maxWaitMs > 0 ? retryPolicy : undefined;
      if (!isRetry) attempts = undefined;
      const deadline = (yield* Clock.currentTimeMillis) + maxWaitMs;
      const current = attempts ?? { deadline, failures: [], excluded: new Set() };
      if (failure) {
        attempts = current;
        yield* recordFailure(current, failure, policy);
      }
      return yield* awaitAdmission(current, { isRetry, failure, policy });
    },
    Effect.ensuring(updateRun({ wait: undefined })),
  );
});

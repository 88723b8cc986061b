import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type { Backoff, BackoffPolicy, FailureReport } from "../src/domain/providers/Backoff.ts";

/** The backoffs that the subagents of this process share, across all workers. `key` names a provider or a model. */
export class RateLimits extends Context.Service<
  RateLimits,
  {
    readonly recordFailure: (key: string, report: FailureReport) => Effect.Effect<void>;
    /** The latest backoff, which may have ended. */
    readonly getBackoff: (key: string) => Backoff | undefined;
    /** Returns the time at which the caller may send its request, unless another failure is recorded first. */
    readonly scheduleRequest: (key: string, policy: BackoffPolicy) => Effect.Effect<number>;
  }
>()("ming/RateLimits") {}

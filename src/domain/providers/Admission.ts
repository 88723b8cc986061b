// A worker asks its parent before each model request. The answer names the model, and arrives after any backoff.
import * as Schema from "effect/Schema";
import { BackoffPolicy } from "./Backoff.ts";
import { FailureCause, ProviderFailure } from "./ProviderFailure.ts";

export const AdmissionRequest = Schema.Struct({
  /** Whether the session's previous request failed. */
  isRetry: Schema.Boolean,
  /** Why it failed, if the parent is to decide what follows. */
  failure: Schema.optional(ProviderFailure),
  /** Absent if Pi's `retry.enabled` is false. */
  policy: Schema.optional(BackoffPolicy),
});
export type AdmissionRequest = typeof AdmissionRequest.Type;

export const Admission = Schema.TaggedUnion({
  /** Index 0 is the subagent's own model, and its fallbacks follow. */
  Admitted: { modelIndex: Schema.Int },
  /** Neither a fallback nor a wait applies, so Pi's own retry policy does. */
  Unhandled: {},
  /** The turn fails with `error`. */
  Rejected: { error: Schema.String },
});
export type Admission = typeof Admission.Type;

/** A backoff that a turn is waiting for. `retryAt` is in milliseconds since the epoch. */
export const ProviderWait = Schema.Struct({ provider: Schema.String, cause: FailureCause, retryAt: Schema.Finite });
export type ProviderWait = typeof ProviderWait.Type;

/** `from` and `to` are `provider/id`. */
export const ModelSwitch = Schema.Struct({ from: Schema.String, to: Schema.String, cause: FailureCause });
export type ModelSwitch = typeof ModelSwitch.Type;

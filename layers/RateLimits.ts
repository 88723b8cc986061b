import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Random from "effect/Random";
import { RateLimits } from "../services/RateLimits.ts";
import { applyFailure, type Backoff, scheduleRequest } from "../src/domain/providers/Backoff.ts";

export const layer: Layer.Layer<RateLimits> = Layer.sync(RateLimits, () => {
  const backoffs = new Map<string, Backoff>();
  return RateLimits.of({
    getBackoff: (key) => backoffs.get(key),
    recordFailure: Effect.fnUntraced(function* (key, report) {
      const now = yield* Clock.currentTimeMillis;
      backoffs.set(key, applyFailure(backoffs.get(key), report, now));
    }),
    scheduleRequest: Effect.fnUntraced(function* (key, policy) {
      const now = yield* Clock.currentTimeMillis;
      const random = yield* Random.next;
      const backoff = backoffs.get(key);
      if (backoff === undefined) return now;
      const [startAt, next] = scheduleRequest(backoff, { policy, now, random });
      backoffs.set(key, next);
      return startAt;
    }),
  });
});

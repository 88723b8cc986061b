// The flags that replace a role's limits for one run.
import * as Flag from "effect/cli/Flag";
import * as Predicate from "effect/Predicate";
import * as Record from "effect/Record";
import type { Limits } from "../src/domain/config/Limits.ts";
import { makeCountFlag, makeDurationFlag } from "./Flags.ts";

export const limitFlags = {
  timeoutMs: makeDurationFlag("timeout", {
    description: "The time limit",
    expected: "a duration such as 90s or 20m",
    isAllowed: (durationMs) => durationMs > 0,
  }),
  maxCostUsd: Flag.Finite("max-cost").pipe(
    Flag.withMetavar("USD"),
    Flag.withDescription("The cost limit, in US dollars"),
    Flag.filter(
      (costUsd) => costUsd > 0,
      () => "a number above 0",
    ),
    Flag.withDefault(undefined),
  ),
  maxTurns: makeCountFlag("max-turns", "The limit on model requests"),
};

/** An omitted flag has no key, so that it does not replace a configured limit. */
export const toLimits = ({ timeoutMs, ...limits }: Record<keyof typeof limitFlags, number | undefined>): Limits =>
  Record.filter({ ...limits, timeoutMinutes: timeoutMs && timeoutMs / 60_000 }, Predicate.isNotUndefined);

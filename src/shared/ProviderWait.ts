import { formatDuration, truncateLine } from "./Text.ts";

interface WaitingRun {
  readonly status: string;
  readonly wait?: { readonly provider: string; readonly cause: string; readonly retryAt: number } | undefined;
}

/** `waiting: rate limit at anthropic, next attempt in 32s`, or undefined if `run` is not waiting for a provider. */
export const formatProviderWait = ({ status, wait }: WaitingRun, now: number): string | undefined =>
  status === "running" && wait !== undefined
    ? `waiting: ${wait.cause} at ${truncateLine(wait.provider, 40)}, next attempt in ${formatDuration(wait.retryAt - now)}`
    : undefined;

// Waits for a condition to hold, or for a latch that the test opens.
import { setTimeout as sleep } from "node:timers/promises";

/** The timeout of any wait, long enough for a busy machine. */
export const TIMEOUT_MS = 60_000;

/** Resolves with the first truthy value of `condition`. The timeout error quotes the condition's source. */
export async function waitUntil<T>(
  condition: () => T | Promise<T>,
  timeoutMs = TIMEOUT_MS,
  intervalMs = 15,
): Promise<Exclude<NonNullable<T>, false>> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const value = await condition();
    // A truthy value is neither null, undefined nor false.
    if (value) return value as Exclude<NonNullable<T>, false>;
    if (performance.now() > deadline) throw new Error(`Still not true after ${timeoutMs} ms: ${String(condition)}`);
    await sleep(intervalMs);
  }
}

/** A promise that the test resolves with `open()`. Give it to a reply as `after`, `hold` or `writing`. */
export type Latch = Promise<void> & { open(): void };

export function makeLatch(): Latch {
  const { promise, resolve } = Promise.withResolvers<void>();
  return Object.assign(promise, { open: () => resolve() });
}

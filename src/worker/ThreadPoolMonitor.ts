// Node runs file operations on four threads, and cannot cancel one. Reads of a named pipe or of a dead network mount
// can take all four, after which every session in the process hangs.
import { access } from "node:fs/promises";
import * as Effect from "effect/Effect";

const POLL_INTERVAL = "1 second";
/** Intervals are counted instead of timed, so that a blocked event loop or a suspended machine counts as one. */
export const MAX_BLOCKED_INTERVAL_COUNT = 5;

const probeThreadPool = Effect.ignore(Effect.tryPromise(() => access(process.execPath)));

/** Completes once `probe` has been pending for `MAX_BLOCKED_INTERVAL_COUNT` intervals. */
export const awaitBlockedThreadPool = Effect.fnUntraced(function* (probe: Effect.Effect<void> = probeThreadPool) {
  let pendingProbe = yield* Effect.forkChild(probe);
  for (let blockedCount = 0; blockedCount < MAX_BLOCKED_INTERVAL_COUNT; blockedCount++) {
    yield* Effect.sleep(POLL_INTERVAL);
    if (pendingProbe.pollUnsafe() === undefined) continue;
    pendingProbe = yield* Effect.forkChild(probe);
    blockedCount = -1;
  }
});

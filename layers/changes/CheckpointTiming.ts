// The checkpoints and saves of a turn that no call waits for.
import * as Effect from "effect/Effect";
import type { CheckoutTracker } from "./CheckoutTracker.ts";
import type { TurnRecorder } from "./TurnRecorder.ts";

/** Lets the next model request leave before Git competes with it. */
const BACKGROUND_DELAY_MS = 200;
const FIRST_SAVE_DELAY_MS = 2000;
const MAX_SAVE_DELAY_MS = 60_000;

/** A checkout's first checkpoint is the slow one, so it is taken while the model is working. */
export const prepareFirstCheckpoint = (tracker: CheckoutTracker): Effect.Effect<void> =>
  Effect.delay(
    Effect.suspend(() => (tracker.hasCheckpoint() ? Effect.void : Effect.asVoid(tracker.requestCheckpoint))),
    BACKGROUND_DELAY_MS,
  );

/** Completes the receipt after an `edit` or a `write`, so that the end of the turn does not wait for Git. */
export const saveAfterWrite = (recorder: TurnRecorder): Effect.Effect<unknown> =>
  Effect.delay(recorder.saveReceipt, BACKGROUND_DELAY_MS);

/** Saves the changes of a running call until it is interrupted, so that they can be undone if the process is killed. */
export const saveDuringCall = Effect.fnUntraced(function* (
  trackers: ReadonlyArray<CheckoutTracker>,
  recorder: TurnRecorder,
): Effect.fn.Return<void> {
  for (let delayMs = FIRST_SAVE_DELAY_MS; ; delayMs = Math.min(2 * delayMs, MAX_SAVE_DELAY_MS)) {
    yield* Effect.sleep(delayMs);
    yield* Effect.forEach(trackers, (tracker) => Effect.flatten(tracker.requestCheckpoint));
    yield* Effect.uninterruptible(recorder.saveEdits);
  }
});

// Shows processes that cannot probe this one's pid that its unsettled runs are still running.
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import * as FiberMap from "effect/FiberMap";
import { FileSystem } from "effect/FileSystem";

export const HEARTBEAT_INTERVAL_MS = 20_000;

/** The returned function starts or stops the periodic update of `directory`'s modification time. */
export const makeHeartbeat = Effect.gen(function* () {
  const fs = yield* FileSystem;
  const clock = yield* Clock.Clock;
  const fibers = yield* FiberMap.make<string>();

  const touchPeriodically = (directory: string): Effect.Effect<never> =>
    Clock.currentTimeMillis.pipe(
      Effect.flatMap((now) => fs.utimes(directory, new Date(now), new Date(now))),
      Effect.ignore,
      Effect.delay(HEARTBEAT_INTERVAL_MS),
      Effect.forever,
      Effect.provideService(Clock.Clock, clock),
      Effect.interruptible,
    );

  return (directory: string, { isRunning }: { readonly isRunning: boolean }): Effect.Effect<void> =>
    isRunning
      ? Effect.asVoid(FiberMap.run(fibers, directory, touchPeriodically(directory), { onlyIfMissing: true }))
      : FiberMap.remove(fibers, directory);
});

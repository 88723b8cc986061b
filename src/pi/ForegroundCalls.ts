import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Latch from "effect/Latch";
import * as Layer from "effect/Layer";

/** The tool calls that are waiting for subagents. */
export class ForegroundCalls extends Context.Service<
  ForegroundCalls,
  {
    /** Registers a call, and returns when the user moves one of `subagentIds` to the background. */
    readonly awaitMove: (subagentIds: ReadonlyArray<string>) => Effect.Effect<void>;
    /** Ends the wait of every call for `subagentId`. Returns false if there is none. */
    readonly requestMove: (subagentId: string) => Effect.Effect<boolean>;
  }
>()("ming/pi/ForegroundCalls") {}

export const layer: Layer.Layer<ForegroundCalls> = Layer.sync(ForegroundCalls, () => {
  const calls = new Map<Latch.Latch, ReadonlyArray<string>>();
  return ForegroundCalls.of({
    awaitMove: (subagentIds) =>
      Effect.acquireUseRelease(
        Effect.tap(Latch.make(), (moved) => Effect.sync(() => calls.set(moved, subagentIds))),
        (moved) => moved.await,
        (moved) => Effect.sync(() => calls.delete(moved)),
      ),
    requestMove: Effect.fnUntraced(function* (subagentId) {
      const waitingCalls = [...calls].filter(([, subagentIds]) => subagentIds.includes(subagentId));
      for (const [moved] of waitingCalls) yield* moved.open;
      return waitingCalls.length > 0;
    }),
  });
});

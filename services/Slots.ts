import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";

/** The limit on first turns that run concurrently. Waiters are served in FIFO order. */
export class Slots extends Context.Service<
  Slots,
  {
    /** Waits for a slot, and holds it until the scope closes. */
    readonly acquireSlot: Effect.Effect<void, never, Scope.Scope>;
    /** Slots that are held stay held. */
    readonly setCapacity: (slotCount: number) => Effect.Effect<void>;
  }
>()("ming/Slots") {}

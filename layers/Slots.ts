import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Semaphore from "effect/Semaphore";
import { Slots } from "../services/Slots.ts";
import { DEFAULT_SETTINGS } from "../src/domain/config/Settings.ts";

export const layer: Layer.Layer<Slots> = Layer.effect(
  Slots,
  Effect.map(Semaphore.make(DEFAULT_SETTINGS.slots), (semaphore) =>
    Slots.of({ acquireSlot: semaphore.takeScoped(1), setCapacity: (slotCount) => semaphore.resize(slotCount) }),
  ),
);

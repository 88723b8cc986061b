// Long synchronous work, split so that the user's Pi keeps drawing and reading keys.
import * as Effect from "effect/Effect";

const SLICE_MS = 10;

/** Maps `items` synchronously, and yields to the event loop after each `SLICE_MS`. */
export const mapInSlices = Effect.fnUntraced(function* <A, B>(items: Iterable<A>, mapItem: (item: A) => B) {
  const results: Array<B> = [];
  let deadline = performance.now() + SLICE_MS;
  for (const item of items) {
    results.push(mapItem(item));
    if (performance.now() < deadline) continue;
    yield* Effect.yieldNow;
    deadline = performance.now() + SLICE_MS;
  }
  return results;
});

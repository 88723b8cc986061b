import { expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as TestClock from "effect/testing/TestClock";
import { awaitBlockedThreadPool } from "../../src/worker/ThreadPoolMonitor.ts";

it.effect.each([
  ["4.5 seconds", false],
  ["5.5 seconds", true],
] as const)("file operations that take %s count as blocked: %s", ([duration, isBlocked]) =>
  Effect.gen(function* () {
    const fiber = yield* Effect.forkChild(awaitBlockedThreadPool(Effect.sleep(duration)));
    yield* TestClock.adjust("1 minute");
    expect(fiber.pollUnsafe() !== undefined).toBe(isBlocked);
  }),
);

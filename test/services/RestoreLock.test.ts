import { readdirSync } from "node:fs";
import { expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Fiber from "effect/Fiber";
import * as Scope from "effect/Scope";
import { acquireRestoreLock } from "../../layers/changes/RestoreLock.ts";
import { advanceClock, makeTemporaryDirectory } from "../support/app.ts";

it.effect("an undo waits for the holder of the lock, and is refused if that takes too long", () =>
  Effect.gen(function* () {
    const directory = yield* makeTemporaryDirectory;
    const holderScope = yield* Scope.make();
    yield* Scope.provide(acquireRestoreLock(directory), holderScope);
    const startContender = Effect.forkChild(Effect.scoped(acquireRestoreLock(directory)));

    const refused = yield* startContender;
    yield* advanceClock("15 seconds");
    expect((yield* Effect.flip(Fiber.join(refused))).message).toContain("is running an undo or an apply");

    const waiting = yield* startContender;
    yield* advanceClock("200 millis");
    expect(waiting.pollUnsafe()).toBeUndefined();
    yield* Scope.close(holderScope, Exit.void);
    yield* advanceClock("200 millis");
    yield* Fiber.join(waiting);
    expect(readdirSync(directory)).toEqual([]);
  }),
);

import { expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Layer from "effect/Layer";
import * as Queue from "effect/Queue";
import { CurrentSession } from "../../src/pi/CurrentSession.ts";
import { layer as foregroundCallsLayer } from "../../src/pi/ForegroundCalls.ts";
import { executeTool } from "../../src/pi/ToolExecution.ts";
import { startApp } from "../support/app.ts";
import { makeTask } from "../support/batches.ts";

it.effect.each([
  ["spawn_subagent", { prompt: "task" }],
  ["multi_task", { action: "run", tasks: [makeTask("task", "src")] }],
] as const)("an abort of %s while its subagent is being stored waits until it is cancelled", ([toolName, params]) =>
  Effect.gen(function* () {
    const app = yield* startApp();
    const boardChanges = yield* app.board.subscribe;
    const controller = new AbortController();
    const call = yield* executeTool({ toolName, params, signal: controller.signal, onUpdate: undefined }).pipe(
      Effect.provide([foregroundCallsLayer, Layer.mock(CurrentSession, {})]),
      Effect.provideContext(app.context),
      Effect.forkChild,
    );
    const { subagentId } = yield* Queue.take(boardChanges);
    controller.abort();
    yield* Fiber.await(call);
    expect(app.state(subagentId)).toMatchObject({ status: "cancelled", cancelledBy: "escape" });
  }),
);

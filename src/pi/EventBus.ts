// `ming:spawn`: other extensions start subagents with the same parameters and checks as the model.
import * as Effect from "effect/Effect";
import { type Job, Subagents } from "../../services/Subagents.ts";
import type { SpawnEvent, SpawnReply } from "../domain/Events.ts";
import { formatResult, formatStarted } from "../domain/format/Result.ts";
import type { RunResult } from "../domain/Run.ts";
import * as ToolSchemas from "../domain/tools/ToolSchemas.ts";
import { isSettled } from "../shared/Status.ts";
import { toSpawnRequest } from "./ToolHandlers.ts";

export const handleSpawnEvent = Effect.fnUntraced(
  function* (event: unknown, showJob: (job: Job<RunResult>) => void) {
    const subagents = yield* Subagents;
    const { reply: _reply, overlay, ...params } = Object(event) as Partial<SpawnEvent>; // `params` is decoded next
    const call = yield* Effect.fromResult(ToolSchemas.decodeCall(ToolSchemas.Spawn, params));
    const job = yield* Effect.interruptible(subagents.spawn(toSpawnRequest(call), call.background));
    if (overlay === true) showJob(job);
    // A reload interrupts the wait, and ends the extension that was waiting. The parent gets a notice instead.
    const awaitResult = Effect.catchCause(Effect.interruptible(job.result), () =>
      Effect.andThen(job.moveToBackground, job.progress),
    );
    const result = yield* call.background ? job.progress : awaitResult;
    return { result, text: call.background || !isSettled(result) ? formatStarted(result) : formatResult(result) };
  },
  Effect.match({
    onSuccess: ({ result, text }): SpawnReply => ({ ok: true, result, text }),
    onFailure: ({ message }): SpawnReply => ({ ok: false, error: message }),
  }),
  Effect.uninterruptible,
);

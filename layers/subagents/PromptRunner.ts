// Runs one prompt in a subagent's session. If the worker dies, the prompt continues once in a dedicated worker.
import * as Effect from "effect/Effect";
import * as Latch from "effect/Latch";
import * as Ref from "effect/Ref";
import { Budget } from "../../services/Budget.ts";
import type { WorkerSession } from "../../services/WorkerPool.ts";
import type { Limit } from "../../src/domain/config/Limits.ts";
import type { WorkerFailed } from "../../src/domain/Errors.ts";
import type { Resumption, TurnEvent } from "../../src/domain/WorkerProtocol.ts";
import type { SubagentContext } from "./SubagentContext.ts";
import type { Requirements, SubagentSession } from "./SubagentSession.ts";

export interface PromptOptions {
  readonly context: SubagentContext;
  readonly session: SubagentSession;
  /** The open session of `session`. */
  readonly workerSession: WorkerSession;
  readonly prompt: string;
  /** Returns once the turn is near a time limit. */
  readonly awaitTimeWarning: Effect.Effect<Limit>;
  readonly onEvent: (event: TurnEvent) => Effect.Effect<void>;
}

export const runPrompt = Effect.fnUntraced(function* ({
  context,
  session,
  workerSession,
  prompt,
  awaitTimeWarning,
  onEvent,
}: PromptOptions): Effect.fn.Return<void, WorkerFailed, Budget | Requirements> {
  const budget = yield* Budget;
  let entryIndex: number | undefined;
  let usageCount = 0;
  let hasEnded = false;

  const runAttempt = Effect.fnUntraced(function* (attemptSession: WorkerSession, resumption?: Resumption) {
    // A worker drops a wrap-up request that precedes its turn.
    const started = yield* Latch.make();
    for (const awaitLimit of [awaitTimeWarning, Effect.as(budget.awaitSpent, "budgetUsd" as const)]) {
      yield* Effect.forkScoped(started.whenOpen(Effect.flatMap(awaitLimit, attemptSession.wrapUp)));
    }
    const handleEvent = Effect.fnUntraced(function* (event: TurnEvent) {
      if (event._tag === "Started") {
        entryIndex = event.entryIndex;
        yield* started.open;
      } else if (event._tag === "UsageReported") {
        if (entryIndex !== undefined) usageCount++;
        yield* budget.recordCost(event.record.usage.cost.total);
      }
      hasEnded = event._tag === "Ended";
      yield* onEvent(event);
    }, Effect.uninterruptible);
    yield* attemptSession.runTurn(prompt, handleEvent, resumption);
  }, Effect.scoped);

  const continueInNewWorker = Effect.fnUntraced(function* ({ problem }: WorkerFailed) {
    if (hasEnded) return;
    yield* Effect.logWarning(`Continuing subagentId ${context.config.subagentId} in a new worker. ${problem}`);
    // Ends the calls that were in flight, to which every later change would otherwise be attributed.
    yield* Effect.flatMap(Ref.get(context.writerTurn), (writerTurn) => writerTurn?.receipt ?? Effect.void);
    const newSession = yield* session.moveToDedicatedWorker(entryIndex === undefined ? undefined : { _tag: "Reopen" });
    yield* context.dispatch({ _tag: "RunUpdated", fields: { workerExit: problem } });
    const resumption = { entryIndex, usageCount, steeringMessages: workerSession.listSteeringMessages() };
    yield* runAttempt(newSession, resumption);
  });

  yield* Effect.catchIf(runAttempt(workerSession), ({ hasExited }) => hasExited === true, continueInNewWorker);
});

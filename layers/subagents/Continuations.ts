// Plans the next turn of a subagent that has no actor: its first turn did not complete, or its process has exited.
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as RcMap from "effect/RcMap";
import type * as Scope from "effect/Scope";
import * as Semaphore from "effect/Semaphore";
import { RunStore } from "../../services/RunStore.ts";
import { type SpawnPlan, SpawnPlanner } from "../../services/SpawnPlanner.ts";
import { type CallError, Refused } from "../../src/domain/Errors.ts";
import { formatResumeCall } from "../../src/domain/format/Continuation.ts";
import type { Run } from "../../src/domain/Run.ts";
import { isHeld } from "../../src/shared/Activity.ts";
import { isSettled } from "../../src/shared/Status.ts";
import { SubagentRegistry } from "./SubagentRegistry.ts";

export class Continuations extends Context.Service<
  Continuations,
  {
    /** FIFO for each `id`. Hold it from `planContinuation` until the plan has started, so that a subagent has one actor. */
    readonly acquireLock: (id: string) => Effect.Effect<void, never, Scope.Scope>;
    /** `run` must be of this conversation. Without `message`, the subagent is told to finish its task. */
    readonly planContinuation: (run: Run, message?: string) => Effect.Effect<SpawnPlan, CallError>;
  }
>()("ming/Continuations") {}

const refuseFollowUp = (run: Run, reason: string, fix?: string): Refused =>
  new Refused({
    problem: `Subagent ${run.subagentId} cannot take a follow-up: ${reason}.`,
    fix: fix ?? `To continue from its transcript, call ${formatResumeCall(run)}`,
  });

const checkReusable = (run: Run): Effect.Effect<void, Refused> =>
  run.reusable
    ? Effect.void
    : Effect.fail(
        refuseFollowUp(run, "it was terminated, was reclaimed after its batch, or was started with reuse off"),
      );

const make = Effect.gen(function* () {
  const planner = yield* SpawnPlanner;
  const registry = yield* SubagentRegistry;
  const store = yield* RunStore;
  const locks = yield* RcMap.make({ lookup: (_id: string) => Semaphore.make(1) });

  /** The board is not enough, because another process may have continued the run. */
  const readReleasedRun = Effect.fnUntraced(function* (subagentId: string) {
    const run = yield* store.read(subagentId);
    yield* checkReusable(run);
    if (isSettled(run) && !isHeld(run)) return run;
    return yield* refuseFollowUp(run, "another Pi process has it open", "Send the follow-up there, or quit that Pi.");
  });

  const planContinuation = Effect.fnUntraced(function* (knownRun: Run, message?: string) {
    const { subagentId } = knownRun;
    yield* checkReusable(knownRun);
    const subagent = registry.subagents.get(subagentId);
    if (subagent) yield* subagent.release;
    const run = yield* readReleasedRun(subagentId);
    const storedRequest = yield* store.readRequest(run);
    if (storedRequest === undefined) {
      const fix = `Start a new subagent with role: ${JSON.stringify(run.role)}.`;
      return yield* refuseFollowUp(run, "it never started, and its prompt was not stored", fix);
    }
    const { request, ...origin } = storedRequest;
    const plan = yield* planner.planSpawn(request, {
      ...origin,
      run,
      message,
      // A skipped follow-up has used up its number.
      turnNumber: Math.max(run.turn, subagent?.getState().turnCount ?? 0) + 1,
      hasStarted: yield* store.hasStarted(run),
    });
    if (!plan.profile.reusable) return yield* refuseFollowUp(run, "subagents.keepOpen is false");
    // Planning can wait for the user's answer about trust.
    if ((yield* readReleasedRun(subagentId)).turn === run.turn) return plan;
    return yield* refuseFollowUp(run, "another Pi process has just continued it", "Send the follow-up again.");
  });

  return Continuations.of({
    acquireLock: (id) => Effect.flatMap(RcMap.get(locks, id), (lock) => lock.takeScoped(1)),
    planContinuation,
  });
});

export const layer: Layer.Layer<
  Continuations,
  never,
  Exclude<Effect.Services<typeof make>, Scope.Scope>
> = Layer.effect(Continuations, make);

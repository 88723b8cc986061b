import { isDeepStrictEqual } from "node:util";
import * as Clock from "effect/Clock";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Layer from "effect/Layer";
import * as Queue from "effect/Queue";
import * as Scope from "effect/Scope";
import { Budget } from "../../services/Budget.ts";
import { RunStore } from "../../services/RunStore.ts";
import { RuntimePaths } from "../../services/RuntimePaths.ts";
import { Slots } from "../../services/Slots.ts";
import type { SpawnPlan } from "../../services/SpawnPlanner.ts";
import { MAX_WAITING } from "../../src/domain/config/Limits.ts";
import { Refused } from "../../src/domain/Errors.ts";
import type { ExecutionProfile } from "../../src/domain/policy/ExecutionProfile.ts";
import { type LiveRun, toRunRecord } from "../../src/domain/Run.ts";
import { hasActiveTurn, inheritResults, isFirstTurn } from "../../src/domain/SubagentState.ts";
import { resolveRealPath } from "../../src/shared/Paths.ts";
import { mayWriteFiles, WRITE_TOOLS } from "../../src/shared/ToolNames.ts";
import { makeStartState } from "./StartState.ts";
import type { BatchMembership, SubagentConfig } from "./SubagentContext.ts";
import { makeSubagent, type NewSubagent, type SubagentHandle, type TurnJob } from "./SubagentHandle.ts";
import type { Requirements } from "./TurnRunner.ts";

export interface StartRequest {
  readonly plan: SpawnPlan;
  /** Whether the result starts as unread. */
  readonly background?: boolean | undefined;
  readonly membership?: BatchMembership | undefined;
}

/** The subagents that this process started. Closing the layer terminates all of them concurrently. */
export class SubagentRegistry extends Context.Service<
  SubagentRegistry,
  {
    /** Refuses `plans` over `MAX_WAITING` or the budget. It also applies their slot count, which is stale at a later step. */
    readonly admitPlans: (plans: ReadonlyArray<SpawnPlan>) => Effect.Effect<void, Refused>;
    /** Registers, stores and starts a subagent. Returns the job of its first turn. */
    readonly startSubagent: (request: StartRequest) => Effect.Effect<TurnJob>;
    /** Registers all before it stores any, so that a concurrent `admitPlans` counts them. */
    readonly startSubagents: (requests: ReadonlyArray<StartRequest>) => Effect.Effect<Array<TurnJob>>;
    /** By `subagentId`, oldest first. */
    readonly subagents: ReadonlyMap<string, SubagentHandle>;
    readonly removeSubagent: (subagentId: string) => Effect.Effect<void>;
    /** Records that the parent has been notified of a turn's end, also for a stored run that is not registered. */
    readonly markRead: (subagentId: string, turnNumber: number) => Effect.Effect<void>;
    readonly markUnread: (subagentId: string, turnNumber: number) => Effect.Effect<void>;
    readonly subscribeToRuns: Effect.Effect<Queue.Dequeue<LiveRun>, never, Scope.Scope>;
  }
>()("ming/SubagentRegistry") {}

/** Each is a whole process. The session that has been idle longest is closed; a follow-up reopens it. */
const MAX_IDLE_DEDICATED_WORKERS = 8;

const makeConfig = (
  { request: _request, history: _history, continuation, ...plan }: SpawnPlan,
  membership?: BatchMembership,
): SubagentConfig => {
  const { subagentId, profile, research, cwd, worktree } = plan;
  const findingsClaim = research && {
    holder: `research run ${subagentId}`,
    access: "write" as const,
    paths: [resolveRealPath(research.findingsPath)],
  };
  const claim = membership?.heldClaim?.claim ?? continuation?.claim ?? findingsClaim;
  // The tools that a role gets only for its output files are left out of `profile.writes`.
  const isUndeclaredWriter = (name: string): boolean => mayWriteFiles(name) && !WRITE_TOOLS.includes(name);
  const isWriter = profile.writes || [...profile.tools, ...profile.callable].some(isUndeclaredWriter);
  const isReadOnly = profile.role.writeScope === "none";
  const writer = isWriter ? { subagentId, cwd, hasShell: profile.shell, isReadOnly, claim, worktree } : undefined;
  return { ...plan, membership, claim, writer };
};

const hasIdleDedicatedWorker = ({ config, getState }: SubagentHandle): boolean => {
  const { _tag, run, history } = getState();
  return _tag === "Idle" && run.inMemory && history !== undefined && config.profile.isolationLevel === "dedicated";
};

const isFirstTurnActive = ({ getState }: SubagentHandle): boolean =>
  isFirstTurn(getState()) && hasActiveTurn(getState());

const make = Effect.gen(function* () {
  const budget = yield* Budget;
  const paths = yield* RuntimePaths;
  const slots = yield* Slots;
  const store = yield* RunStore;
  const services = yield* Effect.context<Requirements>();
  const actorScope = yield* Scope.fork(yield* Effect.scope, "parallel");
  const subagents = new Map<string, SubagentHandle>();
  const subscribers = new Set<Queue.Queue<LiveRun>>();
  const profilesByRole = new Map<string, ExecutionProfile>();

  /** Shares equal profiles, each of which holds a model definition and a list of skills. */
  const internProfile = (profile: ExecutionProfile): ExecutionProfile => {
    const existing = profilesByRole.get(profile.role.name);
    if (existing && isDeepStrictEqual(existing, profile)) return existing;
    profilesByRole.set(profile.role.name, profile);
    return profile;
  };

  const publishRun = (run: LiveRun): void => {
    if (subagents.has(run.subagentId)) for (const subscriber of subscribers) Queue.offerUnsafe(subscriber, run);
  };

  const evictIdleWorkers = Effect.suspend(() => {
    const oldestFirst = [...subagents.values()]
      .filter(hasIdleDedicatedWorker)
      .toSorted((a, b) => (a.getState().run.endedAt ?? 0) - (b.getState().run.endedAt ?? 0));
    const evicted = oldestFirst.slice(0, -MAX_IDLE_DEDICATED_WORKERS);
    return Effect.forEach(evicted, (subagent) => subagent.closeIdleSession, { discard: true });
  });

  const registerSubagent = Effect.fnUntraced(function* ({ plan, membership, background = false }: StartRequest) {
    const config = makeConfig({ ...plan, profile: internProfile(plan.profile) }, membership);
    const startState = makeStartState(plan, membership, {
      project: paths.cwd,
      runDir: store.files(plan.subagentId).dir,
      unread: background,
      createdAt: yield* Clock.currentTimeMillis,
    });
    const state = inheritResults(startState, subagents.get(plan.subagentId)?.getState());
    const subagent = yield* makeSubagent(config, state, { onRunChanged: publishRun, onIdle: evictIdleWorkers });
    subagents.set(plan.subagentId, subagent.handle);
    publishRun(state.run);
    return { ...subagent, plan };
  });

  const launchSubagent = Effect.fnUntraced(function* ({ handle, actor, firstJob, plan }: NewSubagent & StartRequest) {
    if (plan.continuation === undefined) {
      const { request, piSessionId, profile } = plan;
      const claim = handle.config.membership?.heldClaim?.claim;
      yield* store.saveRequest(plan.subagentId, { request, piSessionId, tools: profile.tools, claim });
    }
    yield* store.save(toRunRecord(handle.getState().run));
    const runActor = Effect.provideContext(actor, services);
    // A closed scope would never start the fiber, and its first turn would never settle.
    yield* actorScope.state._tag === "Closed"
      ? Effect.flatMap(Effect.forkChild(runActor, { uninterruptible: true, startImmediately: true }), Fiber.interrupt)
      : Effect.forkIn(runActor, actorScope, { uninterruptible: true });
    return firstJob;
  });

  const admitPlans = Effect.fnUntraced(function* (plans: ReadonlyArray<SpawnPlan>) {
    const slotCount = plans.at(-1)?.slots;
    if (slotCount === undefined) return;
    yield* budget.checkBudget;
    yield* slots.setCapacity(slotCount);
    const activeCount = [...subagents.values()].filter(isFirstTurnActive).length;
    if (activeCount + plans.length <= slotCount + MAX_WAITING) return;
    return yield* new Refused({
      problem: `More than ${MAX_WAITING} subagents would be waiting for a slot.`,
      fix: "Wait for some to end, or cancel some.",
    });
  });

  const updateUnread = Effect.fnUntraced(function* (
    subagentId: string,
    event: "MarkedRead" | "MovedToBackground",
    turnNumber: number,
  ) {
    const subagent = subagents.get(subagentId);
    const previous = subagent && (yield* subagent.dispatch({ _tag: event, turnNumber }));
    const unread = subagent?.getState().run.unread ?? event === "MovedToBackground";
    if (previous?.run.unread !== unread) yield* store.update(subagentId, { unread });
  });

  return SubagentRegistry.of({
    subagents,
    admitPlans,
    startSubagent: (request) => registerSubagent(request).pipe(Effect.flatMap(launchSubagent), Effect.uninterruptible),
    startSubagents: (requests) =>
      Effect.forEach(requests, registerSubagent).pipe(
        Effect.flatMap((registered) => Effect.forEach(registered, launchSubagent)),
        Effect.uninterruptible,
      ),
    markRead: (subagentId, turnNumber) => updateUnread(subagentId, "MarkedRead", turnNumber),
    markUnread: (subagentId, turnNumber) => updateUnread(subagentId, "MovedToBackground", turnNumber),
    removeSubagent: (subagentId) => Effect.sync(() => subagents.delete(subagentId)),
    subscribeToRuns: Effect.acquireRelease(
      Effect.tap(Queue.unbounded<LiveRun>(), (queue) => Effect.sync(() => subscribers.add(queue))),
      (queue) =>
        Effect.andThen(
          Effect.sync(() => subscribers.delete(queue)),
          Queue.shutdown(queue),
        ),
    ),
  });
});

export const layer: Layer.Layer<SubagentRegistry, never, Requirements> = Layer.effect(SubagentRegistry, make);

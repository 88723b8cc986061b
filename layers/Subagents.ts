import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import { FileSystem } from "effect/FileSystem";
import * as Layer from "effect/Layer";
import * as Queue from "effect/Queue";
import * as Semaphore from "effect/Semaphore";
import * as Stream from "effect/Stream";
import { Board } from "../services/Board.ts";
import { Budget } from "../services/Budget.ts";
import { Capabilities } from "../services/Capabilities.ts";
import { JobObserver } from "../services/JobObserver.ts";
import { Notifications } from "../services/Notifications.ts";
import { PathClaims } from "../services/PathClaims.ts";
import { RunLookup } from "../services/RunLookup.ts";
import { RunStore } from "../services/RunStore.ts";
import { SpawnPlanner } from "../services/SpawnPlanner.ts";
import { type Job, Subagents, type WaitMode } from "../services/Subagents.ts";
import { Refused } from "../src/domain/Errors.ts";
import { formatTurnKey, toRunNotice } from "../src/domain/Notice.ts";
import { type LiveRun, type Run, type RunResult, toRunRecord } from "../src/domain/Run.ts";
import type { SpawnRequest } from "../src/domain/SpawnRequest.ts";
import { checkTaskPrompt } from "../src/domain/TaskPrompt.ts";
import { isBusy, isHeld } from "../src/shared/Activity.ts";
import { resolveRealPath } from "../src/shared/Paths.ts";
import { isSettled } from "../src/shared/Status.ts";
import { Continuations } from "./subagents/Continuations.ts";
import type { SubagentHandle, TurnJob } from "./subagents/SubagentHandle.ts";
import { type StartRequest, SubagentRegistry } from "./subagents/SubagentRegistry.ts";

/** How often `wait` reads the record of a run that another process owns. */
const STORE_POLL_INTERVAL_MS = 250;

const make = Effect.gen(function* () {
  const board = yield* Board;
  const budget = yield* Budget;
  const capabilities = yield* Capabilities;
  const continuations = yield* Continuations;
  const fileSystem = yield* FileSystem;
  const notifications = yield* Notifications;
  const pathClaims = yield* PathClaims;
  const planner = yield* SpawnPlanner;
  const registry = yield* SubagentRegistry;
  const store = yield* RunStore;
  const { findConversationRun } = yield* RunLookup;
  const startLock = yield* Semaphore.make(1);
  const staleSubagents = new WeakSet<SubagentHandle>();

  const toJob = ({ turnNumber, ...job }: TurnJob): Job<RunResult> => ({
    ...job,
    moveToBackground: Effect.andThen(
      registry.markUnread(job.id, turnNumber),
      notifications.expectNotice(
        formatTurnKey({ subagentId: job.id, turn: turnNumber }),
        Effect.map(job.result, toRunNotice),
      ),
    ),
  });

  const handOverJob = Effect.fnUntraced(function* (turnJob: TurnJob, background: boolean | undefined) {
    const job = toJob(turnJob);
    (yield* JobObserver)(job);
    if (background) yield* job.moveToBackground;
    return job;
  });

  const startPlan = Effect.fnUntraced(function* ({ plan, background }: StartRequest) {
    yield* registry.admitPlans([plan]);
    if (plan.research) yield* pathClaims.checkWrite(resolveRealPath(plan.research.findingsPath));
    return yield* handOverJob(yield* registry.startSubagent({ plan, background }), background);
  }, Effect.uninterruptible);

  /** Concurrent calls are planned concurrently, and started in call order. */
  const spawn = Effect.fn("Subagents.spawn")(function* (request: SpawnRequest, background: boolean | "byRole" = false) {
    const planning = yield* Effect.forkScoped(planner.planSpawn(request), { startImmediately: true });
    const startPlanned = Effect.flatMap(Fiber.join(planning), (plan) => {
      const isBackground = background === "byRole" ? plan.profile.role.background : background;
      return Effect.map(startPlan({ plan, background: isBackground }), (job) => ({ ...job, isBackground }));
    });
    return yield* startLock.withPermit(startPlanned);
  }, Effect.scoped);

  /** Returns undefined if no actor takes the turn. */
  const queueOnActor = Effect.fnUntraced(function* (subagentId: string, task: string, background: boolean) {
    const subagent = registry.subagents.get(subagentId);
    if (!subagent || !isHeld(subagent.getState().run)) return undefined;
    if (staleSubagents.has(subagent) && !isBusy(subagent.getState().run)) return undefined;
    yield* capabilities.permit(subagent.config.profile);
    return yield* subagent.queueFollowUp(task).pipe(
      Effect.flatMap((turnJob) => (turnJob ? handOverJob(turnJob, background) : Effect.undefined)),
      Effect.uninterruptible,
    );
  });

  const continueReleased = Effect.fnUntraced(function* (subagentId: string, task: string, background: boolean) {
    const run = yield* findConversationRun(subagentId);
    const job = yield* startPlan({ plan: yield* continuations.planContinuation(run, task), background });
    if (run.status !== "completed") yield* notifications.withdrawNotice(formatTurnKey(run));
    return job;
  });

  const followUp = Effect.fn("Subagents.followUp")(function* (
    subagentId: string,
    task: string,
    { background = false }: { readonly background?: boolean | undefined } = {},
  ) {
    yield* Effect.fromResult(checkTaskPrompt({ prompt: task }));
    yield* continuations.acquireLock(subagentId);
    yield* budget.checkBudget;
    return (
      (yield* queueOnActor(subagentId, task, background)) ?? (yield* continueReleased(subagentId, task, background))
    );
  }, Effect.scoped);

  const steer = Effect.fn("Subagents.steer")(function* (subagentId: string, text: string) {
    yield* Effect.fromResult(checkTaskPrompt({ prompt: text }));
    yield* findConversationRun(subagentId);
    const subagent = registry.subagents.get(subagentId);
    if (subagent) yield* capabilities.permit(subagent.config.profile);
    if (subagent && (yield* subagent.steerTurn(text))) return subagent.getState().run;
    const reason = subagent?.getState()._tag === "Running" ? ": its model has stopped, as for verifyCommand" : "";
    return yield* new Refused({
      problem: `Subagent ${subagentId} has no running turn to steer${reason}.`,
      fix: "Send the message as a follow-up, without steer.",
    });
  });

  const stopSubagent = Effect.fnUntraced(function* (subagentId: string, operation: "cancelTurns" | "terminate") {
    // Waits for earlier follow-up calls, which would otherwise start their turns after this one has returned.
    yield* Effect.scoped(continuations.acquireLock(subagentId));
    const run = yield* findConversationRun(subagentId);
    const subagent = registry.subagents.get(subagentId);
    if (subagent) yield* subagent[operation];
    else if (!isSettled(run)) {
      return yield* new Refused({
        problem: `Subagent ${subagentId} is running in another process.`,
        fix: "Cancel it there.",
      });
    }
    const stoppedRun = subagent?.getState().run ?? run;
    if (operation !== "terminate" || !stoppedRun.reusable || isHeld(stoppedRun)) return stoppedRun;
    // A released subagent has no actor that could record this.
    if (subagent) yield* subagent.dispatch({ _tag: "FollowUpsDisabled" });
    yield* store.update(subagentId, { reusable: false });
    return { ...stoppedRun, reusable: false };
  });

  const isBusyInOtherProcess = (run: LiveRun): boolean => isBusy(run) && board.get(run.subagentId) === undefined;

  /** A run that has been removed keeps its last known state. */
  const refreshRun = (run: LiveRun): Effect.Effect<LiveRun> =>
    isBusyInOtherProcess(run)
      ? Effect.orElseSucceed(findConversationRun(run.subagentId), () => run)
      : Effect.succeed(board.get(run.subagentId) ?? run);

  const wait = Effect.fn("Subagents.wait")(function* (
    subagentIds: ReadonlyArray<string>,
    mode: WaitMode,
    timeoutMs: number,
  ) {
    const boardChanges = yield* board.subscribe;
    let runs = yield* Effect.forEach(subagentIds, findConversationRun);
    const awaitSettled = Effect.gen(function* () {
      while (mode === "wait_all" ? runs.some(isBusy) : runs.every(isBusy)) {
        yield* runs.some(isBusyInOtherProcess) ? Effect.sleep(STORE_POLL_INTERVAL_MS) : Queue.takeAll(boardChanges);
        runs = yield* Effect.forEach(runs, refreshRun);
      }
    });
    yield* Effect.timeoutOption(awaitSettled, timeoutMs);
    return (yield* Effect.forEach(runs, refreshRun)).map(toRunRecord);
  }, Effect.scoped);

  const output = Effect.fn("Subagents.output")(function* (subagentId: string) {
    const latestRun = toRunRecord(yield* findConversationRun(subagentId));
    const subagent = registry.subagents.get(subagentId);
    const state = subagent?.getState();
    // A pruned run stays on the board. `store.read` refuses it as expired.
    const runDirExists = Effect.orElseSucceed(fileSystem.exists(latestRun.runDir), () => false);
    if (latestRun.reportPath !== undefined && !(yield* runDirExists)) yield* store.read(subagentId);

    const readReport = (run: Run): Effect.Effect<string> => {
      if (state === undefined || isSettled(run)) return store.report(run);
      return Effect.succeed(state._tag === "Running" ? state.accumulator.text : "");
    };
    const run = state?.uncollectedRuns[0] ?? latestRun;
    if (!isSettled(run)) return { ...run, report: yield* readReport(run) };

    if (subagent) yield* subagent.dispatch({ _tag: "OutputCollected", turnNumber: run.turn });
    yield* notifications.withdrawNotice(formatTurnKey(run));
    if (latestRun.unread) yield* registry.markRead(subagentId, run.turn);
    const { reusable, released, turn } = latestRun;
    const notes =
      run.turn === turn
        ? run.notes
        : [...run.notes, `This is turn ${run.turn} of ${turn}. Call subagent_output again for a later one.`];
    return { ...run, report: yield* readReport(run), reusable, released, notes, unread: false };
  });

  return Subagents.of({
    spawn,
    followUp,
    steer,
    wait,
    output,
    invalidatePlans: Effect.sync(() => registry.subagents.forEach((subagent) => staleSubagents.add(subagent))),
    closeIdleSessions: Effect.suspend(() =>
      Effect.forEach([...registry.subagents.values()], ({ closeIdleSession }) => closeIdleSession, { discard: true }),
    ),
    cancel: (subagentId) => stopSubagent(subagentId, "cancelTurns"),
    terminate: (subagentId) => stopSubagent(subagentId, "terminate"),
    watch: (subagentId) =>
      Stream.suspend(() => registry.subagents.get(subagentId)?.partialMessages ?? Stream.succeed({})),
  });
});

export const layer: Layer.Layer<Subagents, never, Effect.Services<typeof make>> = Layer.effect(Subagents, make);

// The live workers and their lifetimes. A worker runs while a scope references it, or while its lease has not expired.
import * as Array from "effect/Array";
import * as Effect from "effect/Effect";
import * as Option from "effect/Option";
import * as RcMap from "effect/RcMap";
import type * as Scope from "effect/Scope";
import * as Semaphore from "effect/Semaphore";
import * as Stream from "effect/Stream";
import type { SessionHandlers } from "../../services/WorkerPool.ts";
import { type ParentHandlers, type WorkerProcess, WorkerSpawner } from "../../services/WorkerSpawner.ts";
import { IDLE_TIMEOUT_MS } from "../../src/domain/config/Limits.ts";
import { Refused, type WorkerFailed } from "../../src/domain/Errors.ts";
import { ParentRpcs } from "../../src/domain/WorkerProtocol.ts";

/**
 * Which sessions a worker accepts. A spare has hosted no subagent yet. A draining worker left a call unanswered: it
 * accepts none, and is killed once its turns have settled. A retired one accepts none, and keeps its sessions.
 */
export type Assignment = "spare" | "shared" | `policy:${string}` | "dedicated" | "draining" | "retired";

export interface WorkerEntry extends WorkerProcess {
  readonly workerId: string;
  readonly scope: Scope.Scope;
  /** The handlers of its open sessions, by subagent id. */
  readonly sessions: Map<string, SessionHandlers>;
  assignment: Assignment;
  /** The third-party extensions that it has run. */
  extensions: ReadonlyArray<string>;
  isWarm: boolean;
  runningTurnCount: number;
}

export interface WorkerRequest {
  readonly assignment: Assignment;
  /** The third-party extensions that the caller may run, and the directory that it runs them in. */
  readonly extensions: ReadonlyArray<string>;
  readonly cwd: string;
  /** How many compatible spares to skip, because they are reserved. */
  readonly spareIndex?: number;
}

export interface WorkerRegistry {
  readonly hasWorker: (assignment: Assignment) => Effect.Effect<boolean>;
  /** References the shared worker of that assignment, or else a compatible spare, or else a new worker. */
  readonly acquireWorker: (request: WorkerRequest) => Effect.Effect<WorkerEntry, WorkerFailed, Scope.Scope>;
  /** Keeps a referenced worker until `IDLE_TIMEOUT_MS` after the scope closes, unless it is dedicated or draining. */
  readonly acquireLease: (worker: WorkerEntry) => Effect.Effect<void, never, Scope.Scope>;
  readonly retireWorkers: Effect.Effect<void>;
  /** Retires the shared workers that are running no turn. */
  readonly retireIdleWorkers: Effect.Effect<void>;
}

const isShared = (assignment: Assignment): boolean => assignment === "shared" || assignment.startsWith("policy:");

const makeParentHandlers = (sessions: WorkerEntry["sessions"]): Effect.Effect<ParentHandlers> =>
  ParentRpcs.toHandlers({
    ShowDialog: ({ subagentId, dialog }) => sessions.get(subagentId)?.ask(dialog) ?? Effect.succeed(null),
    ShowNotification: ({ subagentId, message, level }) => sessions.get(subagentId)?.tell(message, level) ?? Effect.void,
    ListClaimedPaths: ({ subagentId }) => sessions.get(subagentId)?.listClaimedPaths ?? Effect.succeed([]),
    PrepareToolCall: ({ subagentId }) => sessions.get(subagentId)?.prepareCall ?? Effect.void,
    EndToolCall: ({ subagentId, callId, outcome }) =>
      Effect.map(sessions.get(subagentId)?.endCall(callId, outcome) ?? Effect.undefined, (note) => ({ note })),
    BeginToolCall: ({ subagentId, callId, access }) =>
      sessions.get(subagentId)?.beginCall(callId, access) ??
      Effect.fail(new Refused({ problem: `The session of subagentId ${subagentId} is closed.`, fix: "Stop working." })),
    AwaitWorktree: ({ subagentId }) =>
      sessions.get(subagentId)?.awaitWorktree ??
      Effect.fail(new Refused({ problem: `The session of subagentId ${subagentId} is closed.`, fix: "Stop working." })),
    AdmitRequest: ({ subagentId, request }) =>
      sessions.get(subagentId)?.admitRequest(request) ?? Effect.succeed({ _tag: "Unhandled" }),
    RequestModel: ({ subagentId, request }) => sessions.get(subagentId)?.relayModelRequest(request) ?? Stream.empty,
  });

/** `parentDirectory` is the directory in which extension discovery runs. */
export const makeWorkerRegistry = Effect.fnUntraced(function* (
  parentDirectory: string,
): Effect.fn.Return<WorkerRegistry, never, WorkerSpawner | Scope.Scope> {
  const spawner = yield* WorkerSpawner;
  const registryScope = yield* Effect.scope;
  const selectionLock = yield* Semaphore.make(1);
  const liveWorkers = new Set<WorkerEntry>();

  const startWorker = Effect.fnUntraced(function* (workerId: string) {
    const sessions: WorkerEntry["sessions"] = new Map();
    const workerProcess = yield* spawner.spawnWorker(yield* makeParentHandlers(sessions));
    const scope = yield* Effect.scope;
    const worker: WorkerEntry = {
      ...workerProcess,
      workerId,
      scope,
      sessions,
      assignment: "spare",
      extensions: [],
      isWarm: false,
      runningTurnCount: 0,
    };
    const unregister = Effect.sync(() => liveWorkers.delete(worker));
    liveWorkers.add(worker);
    yield* Effect.addFinalizer(() => unregister);
    // Ending the lease can close this scope, so it runs outside it.
    const endLease = Effect.forkIn(RcMap.invalidate(leases, workerId), registryScope);
    yield* worker.awaitExit.pipe(Effect.andThen(unregister), Effect.andThen(endLease), Effect.forkScoped);
    return worker;
  });

  // A key is never reused, so a worker that failed or exited cannot be returned to a later call.
  const workers = yield* RcMap.make({ lookup: startWorker });
  // Only turns renew a lease, so the time that an idle session stays open counts toward its worker's idle timeout.
  const leases: RcMap.RcMap<string, void> = yield* RcMap.make({
    idleTimeToLive: IDLE_TIMEOUT_MS,
    lookup: (workerId: string) => Effect.ignore(RcMap.getOption(workers, workerId)),
  });

  const listWorkers = (assignment: Assignment): Array<WorkerEntry> =>
    [...liveWorkers].filter((worker) => worker.assignment === assignment);

  /** A spare is compatible if it has run nothing that the caller would not run. The one that has run most is first. */
  const findSpare = ({ extensions, cwd, spareIndex = 0 }: WorkerRequest): WorkerEntry | undefined =>
    listWorkers("spare")
      .filter((spare) => spare.extensions.every((path) => cwd === parentDirectory && extensions.includes(path)))
      .toSorted((left, right) => right.extensions.length - left.extensions.length)[spareIndex];

  const acquireLease = (worker: WorkerEntry): Effect.Effect<void, never, Scope.Scope> =>
    Effect.suspend(() => {
      const isReusable = liveWorkers.has(worker) && (worker.assignment === "spare" || isShared(worker.assignment));
      return isReusable ? RcMap.get(leases, worker.workerId) : RcMap.invalidate(leases, worker.workerId);
    });

  const acquireWorker = Effect.fnUntraced(
    function* (request: WorkerRequest) {
      const { assignment } = request;
      const candidate = (isShared(assignment) ? listWorkers(assignment)[0] : undefined) ?? findSpare(request);
      const existing = candidate ? yield* RcMap.getOption(workers, candidate.workerId) : Option.none();
      const worker = Option.isSome(existing) ? existing.value : yield* RcMap.get(workers, crypto.randomUUID());
      worker.assignment = assignment;
      if (assignment !== "spare") worker.extensions = Array.union(worker.extensions, request.extensions);
      yield* Effect.scoped(acquireLease(worker));
      return worker;
    },
    Effect.uninterruptible,
    (effect) => selectionLock.withPermit(effect),
  );

  const retireWorkers = Effect.fnUntraced(function* (predicate: (worker: WorkerEntry) => boolean) {
    for (const worker of [...liveWorkers].filter(predicate)) {
      worker.assignment = "retired";
      // Ending the lease can wait for the worker's exit.
      yield* Effect.forkIn(RcMap.invalidate(leases, worker.workerId), registryScope);
    }
  }, Semaphore.withPermit(selectionLock));

  return {
    retireWorkers: retireWorkers(({ assignment }) => assignment === "spare" || isShared(assignment)),
    retireIdleWorkers: retireWorkers(
      ({ assignment, runningTurnCount }) => isShared(assignment) && runningTurnCount === 0,
    ),
    hasWorker: (assignment) => Effect.sync(() => listWorkers(assignment).length > 0),
    acquireWorker,
    acquireLease,
  };
});

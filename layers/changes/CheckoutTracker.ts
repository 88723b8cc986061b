// Takes the checkpoints of one checkout for all of its writers, and gives each change to the calls that may have made it.
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import * as Semaphore from "effect/Semaphore";
import type { CheckpointStore } from "../../services/Checkpoints.ts";
import { attributeChange, type CallWindow, type ObservedChange } from "../../src/domain/changes/Attribution.ts";
import { type FileDelta, type FileVersion, isSameVersion } from "../../src/domain/changes/FileEdit.ts";
import type { RefChange } from "../../src/domain/Run.ts";
import { getStatKey, TIMESTAMP_RESOLUTION_MS } from "../../src/shared/StatKeys.ts";
import { getChangeTime, lstatFile } from "../checkpoints/FileAccess.ts";

export interface ChangeReport {
  readonly store: CheckpointStore;
  readonly isAttributed: boolean;
  readonly recordedAt: number;
}

export interface ChangeListener {
  readonly recordChange: (delta: FileDelta, report: ChangeReport) => void;
  readonly recordRefChange: (change: RefChange) => void;
  readonly recordFailure: (reason: string) => void;
}

export interface TrackedCall extends CallWindow {
  endedAt: number;
  /** Absent for a call that only competes for attribution here: the parent's, or one that is tracked elsewhere. */
  readonly listener?: ChangeListener | undefined;
}

export interface CheckpointStatus {
  /** Why the checkpoint failed. */
  readonly error?: string | undefined;
  readonly ignoredDirectories: ReadonlyArray<string>;
}

export interface CheckoutTracker {
  readonly root: string;
  /** Requests a checkpoint that starts after now, and returns the effect that awaits it. Requests share one. */
  readonly requestCheckpoint: Effect.Effect<Effect.Effect<CheckpointStatus>>;
  /** Awaits the checkpoints that have been requested. */
  readonly awaitIdle: Effect.Effect<void>;
  readonly hasCheckpoint: () => boolean;
  /** Whether the last checkpoint had so few files that waiting for one costs less than the risks of not waiting. */
  readonly isSmall: () => boolean;
  /** The call stays registered until a checkpoint has started after its `endedAt`, or until `removeCall`. */
  readonly addCall: (call: TrackedCall) => void;
  readonly removeCall: (call: TrackedCall) => void;
  /** Reads one file without a checkpoint, reports its change, and watches it even if no checkpoint covers it. */
  readonly observeFile: (path: string) => Effect.Effect<FileVersion | undefined>;
}

interface WatchedFile {
  readonly version: FileVersion | undefined;
  readonly statKey: string;
  readonly observedAt: number;
}

const SMALL_CHECKOUT_FILE_COUNT = 2000;

/** The real clock, with sub-millisecond resolution, which is compared with file times. */
export const getWallTime = (): number => {
  const preciseTime = performance.timeOrigin + performance.now();
  // The monotonic clock stops while the machine sleeps.
  return Math.abs(preciseTime - Date.now()) < 2 ? preciseTime : Date.now();
};

/** One for each writer, that of its latest call, so that concurrent calls do not record a change twice. */
const listListeners = (calls: ReadonlyArray<TrackedCall>): Array<ChangeListener> => [
  ...new Map(calls.flatMap(({ author, listener }) => (listener ? [[author, listener] as const] : []))).values(),
];

export const makeCheckoutTracker = Effect.fnUntraced(function* (
  root: string,
  store: CheckpointStore,
): Effect.fn.Return<CheckoutTracker, never, Scope.Scope> {
  const scope = yield* Effect.scope;
  const lock = yield* Semaphore.make(1);
  const calls = new Set<TrackedCall>();
  const watchedFiles = new Map<string, WatchedFile>();
  let queuedCheckpoint: Deferred.Deferred<CheckpointStatus> | undefined;
  let fileCount = Infinity;
  let latestCheckpoint: Deferred.Deferred<CheckpointStatus> | undefined;

  /** A call that ended before `observedAt`, when `change.before` was read, cannot have made the change. */
  const reportChange = (change: ObservedChange, observedAt = -Infinity): void => {
    const laterCalls = [...calls].filter(({ endedAt }) => endedAt >= observedAt);
    const { calls: candidates, isAttributed } = attributeChange(change, laterCalls);
    const { path, before, after } = change;
    const report = { store, isAttributed, recordedAt: getWallTime() };
    for (const listener of listListeners(candidates)) listener.recordChange({ path, before, after }, report);
  };

  const readWatchedFile = Effect.fnUntraced(function* (path: string) {
    const previous = watchedFiles.get(path);
    const stats = lstatFile(path);
    const statKey = getStatKey(stats);
    const isStatReliable = (stats?.ctimeMs ?? 0) < (previous?.observedAt ?? 0) - TIMESTAMP_RESOLUTION_MS;
    if (previous?.statKey === statKey && isStatReliable) return previous.version;
    const observedAt = getWallTime();
    const version = yield* store.captureFile(path);
    const latest = watchedFiles.get(path);
    watchedFiles.set(path, { version, statKey, observedAt });
    if (latest && !isSameVersion(latest.version, version)) {
      const changeTime = getChangeTime(path, latest.observedAt);
      reportChange({ path, before: latest.version, after: version, ...changeTime }, latest.observedAt);
    }
    return version;
  });

  const takeCheckpoint = Effect.gen(function* () {
    queuedCheckpoint = undefined;
    const endedCalls = [...calls].filter(({ endedAt }) => endedAt !== Infinity);
    const result = yield* Effect.result(store.takeCheckpoint);
    const commands = [...calls].filter(({ paths }) => paths === undefined);
    const listeners = listListeners(commands);
    if (result._tag === "Failure") for (const { recordFailure } of listeners) recordFailure(result.failure.message);
    const checkpoint = result._tag === "Success" ? result.success : undefined;
    fileCount = checkpoint?.fileCount ?? Infinity;
    for (const change of checkpoint?.changes ?? []) if (!watchedFiles.has(change.path)) reportChange(change);
    for (const change of checkpoint?.refChanges ?? []) {
      const isShared = commands.some(({ author }) => author !== commands[0]?.author);
      for (const { recordRefChange } of listeners)
        recordRefChange(isShared ? { ...change, isUnattributed: true } : change);
    }
    yield* Effect.forEach([...watchedFiles.keys()], readWatchedFile, { discard: true });
    for (const call of endedCalls) calls.delete(call);
    return {
      error: result._tag === "Failure" ? result.failure.message : undefined,
      ignoredDirectories: checkpoint?.ignoredDirectories ?? [],
    };
  });

  const requestCheckpoint = Effect.suspend(() => {
    if (queuedCheckpoint) return Effect.succeed(Deferred.await(queuedCheckpoint));
    const checkpoint = (queuedCheckpoint = latestCheckpoint = Deferred.makeUnsafe<CheckpointStatus>());
    const run = Deferred.into(lock.withPermit(Effect.andThen(Effect.yieldNow, takeCheckpoint)), checkpoint);
    return Effect.as(Effect.forkIn(run, scope), Deferred.await(checkpoint));
  }).pipe(Effect.uninterruptible);

  const observeFile = Effect.fnUntraced(function* (path: string) {
    // A command may already have changed the file, and only a checkpoint knows the version before that.
    const hasCommands = calls.values().some(({ paths, listener }) => paths === undefined && listener !== undefined);
    if (hasCommands && !watchedFiles.has(path)) yield* Effect.flatten(requestCheckpoint);
    return yield* readWatchedFile(path);
  });

  return {
    root,
    requestCheckpoint,
    awaitIdle: Effect.suspend(() => (latestCheckpoint ? Effect.asVoid(Deferred.await(latestCheckpoint)) : Effect.void)),
    hasCheckpoint: () => latestCheckpoint !== undefined,
    isSmall: () => fileCount < SMALL_CHECKOUT_FILE_COUNT,
    addCall: (call) => void calls.add(call),
    removeCall: (call) => void calls.delete(call),
    observeFile,
  };
});

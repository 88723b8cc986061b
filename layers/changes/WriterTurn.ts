// Tracks the calls of one turn. Checkpoints are taken while the model is working, wherever no content can be lost.
import { basename } from "node:path";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import { constVoid } from "effect/Function";
import * as Scope from "effect/Scope";
import type { Writer, WriterTurn } from "../../services/Changes.ts";
import { PathClaims } from "../../services/PathClaims.ts";
import type { FileDelta } from "../../src/domain/changes/FileEdit.ts";
import { isReadOnlyCommand } from "../../src/domain/changes/ReadOnlyCommand.ts";
import { formatRelativePath } from "../../src/domain/changes/TurnReceipt.ts";
import type { Refused } from "../../src/domain/Errors.ts";
import type { Access } from "../../src/domain/WorkerProtocol.ts";
import { makePathMatcher } from "../../src/shared/PathMatcher.ts";
import { isInside, resolveRealPath } from "../../src/shared/Paths.ts";
import { formatList } from "../../src/shared/Text.ts";
import { saveAfterWrite, saveDuringCall } from "./CheckpointTiming.ts";
import { type ChangeListener, type CheckoutTracker, type CheckpointStatus, getWallTime } from "./CheckoutTracker.ts";
import type { CommandHistory } from "./gitGuard/GuardContext.ts";
import type { TrackerRegistry } from "./TrackerRegistry.ts";
import type { TurnRecorder } from "./TurnRecorder.ts";
import { makeScopePredicate } from "./WriteScope.ts";

export interface WriterTurnOptions {
  readonly writer: Writer;
  readonly cwd: string;
  readonly tracker: CheckoutTracker;
  readonly registry: TrackerRegistry;
  readonly recorder: TurnRecorder;
  readonly checkCommand: (command: string) => Effect.Effect<void, Refused>;
  readonly history: CommandHistory;
  readonly isCopy?: ((path: string) => boolean) | undefined;
}

interface OpenCall {
  readonly access: Access;
  readonly startedAt: number;
  readonly end: () => void;
  readonly saveFiber?: Fiber.Fiber<void> | undefined;
  readonly trackers: ReadonlyArray<CheckoutTracker>;
  /** Whether its result waits for the checkpoint, to name the files that it changed outside the write scope. */
  readonly needsNote: boolean;
}

const REFUSED_WRITE_REASON = "The sandbox refused a write outside the write scope.";

const formatOutOfScopeNote = (paths: ReadonlyArray<string>): string =>
  `Files outside your write scope changed during this call: ${formatList(paths, 20)}. They were not reverted. Do not revert them yourself, because they may hold other people's work. Say so in your report: the parent can undo the change.`;

export const makeWriterTurn = Effect.fnUntraced(function* (
  options: WriterTurnOptions,
): Effect.fn.Return<WriterTurn, never, PathClaims | Scope.Scope> {
  const { writer, cwd, tracker, registry, recorder } = options;
  const pathClaims = yield* PathClaims;
  const scope = yield* Effect.scope;
  const openCalls = new Map<string, OpenCall>();
  /** The path of each `edit` or `write` call whose result has not been read yet. */
  const writePathsByCall = new Map<string, string>();
  const usedTrackers = new Set<CheckoutTracker>();
  const unreportedPaths = new Set<string>();
  let preparedCheckpoint: Effect.Effect<CheckpointStatus> | undefined;
  yield* Effect.addFinalizer(() => Effect.sync(() => openCalls.forEach(({ end }) => end())));

  const recordFailure = (reason: string): void =>
    recorder.recordBlindSpot(`No checkpoint could be taken, so changes by commands cannot be undone: ${reason}`);

  /** The prepared checkpoint lacks the user's latest saves, so it serves only a command that cannot overwrite them. */
  const storeBaseline = Effect.fnUntraced(function* (target: CheckoutTracker, isSandboxed: boolean) {
    const prepared = isSandboxed && writer.isReadOnly ? preparedCheckpoint : undefined;
    preparedCheckpoint = undefined;
    const { error, ignoredDirectories } = yield* prepared ?? Effect.flatten(target.requestCheckpoint);
    if (error !== undefined) recordFailure(error);
    else if (ignoredDirectories.some((directory) => isInside(cwd, directory))) recordFailure(`Git ignores ${cwd}.`);
    usedTrackers.add(target);
    // A checkpoint that is closing another writer's call must not see this one's changes.
    yield* target.awaitIdle;
  });

  const beginCall: WriterTurn["beginCall"] = Effect.fnUntraced(function* (callId, access) {
    const command = access._tag === "Shell" ? access.command : "";
    const startedAt = getWallTime();
    yield* Effect.tapError(options.checkCommand(command), ({ problem }) =>
      Effect.sync(() => recorder.recordRefusal(command, problem)),
    );
    if (access._tag === "Shell" && isReadOnlyCommand(command)) {
      return void openCalls.set(callId, { access, startedAt, end: constVoid, trackers: [], needsNote: false });
    }
    const isSandboxed = access._tag === "Shell" && access.isSandboxed === true;
    const trackers = [tracker];
    if (access._tag === "Write") {
      yield* tracker.observeFile(access.path);
      writePathsByCall.set(callId, access.path);
    } else {
      // Nothing keeps such a command out of the main checkout.
      const mainRoot = writer.worktree && !isSandboxed ? resolveRealPath(writer.worktree.repo) : undefined;
      if (mainRoot !== undefined) trackers.push(yield* Scope.provide(registry.acquireTracker(mainRoot), scope));
      yield* Effect.forEach(trackers, (target) => storeBaseline(target, isSandboxed), { concurrency: 2 });
    }

    const otherClaims = (yield* pathClaims.listClaims).filter(
      ({ access: claimAccess, holder }) => claimAccess === "write" && holder !== writer.claim?.holder,
    );
    const isClaimedByOthers = makePathMatcher(otherClaims.flatMap(({ paths }) => paths));
    // The calls of other processes are not tracked, so their tasks may write at any time.
    const foreignClaims = access._tag === "Write" ? [] : yield* pathClaims.listForeignClaims;
    const isClaimedByOtherProcess = makePathMatcher(
      foreignClaims.flatMap((claim) => (claim.access === "write" ? claim.paths : [])),
    );
    const scopePredicate = makeScopePredicate(writer, otherClaims);
    const isInScope = scopePredicate ?? (() => true);
    const isMainCheckoutNamed =
      writer.worktree && ["..", basename(writer.worktree.repo)].some((name) => command.includes(name));
    const mayCause = ({ path, before }: FileDelta): boolean => {
      if (writer.worktree && !isInside(path, tracker.root)) return !isSandboxed && isMainCheckoutNamed === true;
      // The sandbox does not prevent new files in the directories that it leaves open.
      return !isSandboxed || isInScope(path) || (before === undefined && !isClaimedByOthers(path));
    };

    const needsNote = scopePredicate !== undefined && !isSandboxed && access._tag !== "Write";
    const listener: ChangeListener = {
      recordChange: (delta, report) => {
        if (options.isCopy?.(delta.path) && !writePathsByCall.values().some((path) => path === delta.path)) return;
        const isOwnScope = access._tag === "Write" || isInScope(delta.path);
        // Nobody else works in its worktree.
        const isAttributed =
          (report.isAttributed && !isClaimedByOtherProcess(delta.path)) ||
          (writer.worktree !== undefined && isInside(delta.path, tracker.root));
        recorder.recordChange(delta, { ...report, isAttributed, isInScope: isOwnScope });
        const isSuspect = report.isAttributed || (mayCause(delta) && !isClaimedByOthers(delta.path));
        if (needsNote && !isOwnScope && isSuspect) unreportedPaths.add(delta.path);
      },
      recordRefChange: (change) => {
        // Writers in the main checkout move the same branches, and this tracker does not see their calls.
        const isShared = writer.worktree && change.ref !== writer.worktree.branch && !command.includes("git");
        recorder.recordRefChange(isShared ? { ...change, isUnattributed: true } : change);
      },
      recordFailure,
    };
    const paths = access._tag === "Write" ? new Set([access.path]) : undefined;
    const end = registry.beginCall({
      author: writer,
      roots: trackers.map(({ root }) => root),
      paths,
      mayCause,
      listener,
    });
    const saveFiber = paths ? undefined : yield* Effect.forkIn(saveDuringCall(trackers, recorder), scope);
    openCalls.set(callId, { access, startedAt, end, saveFiber, trackers, needsNote });
  });

  const endCall: WriterTurn["endCall"] = Effect.fnUntraced(function* (callId, outcome) {
    const call = openCalls.get(callId);
    if (call === undefined) return undefined;
    const { access, end, trackers, needsNote } = call;
    openCalls.delete(callId);
    if (access._tag === "Shell") {
      options.history.intervals.push({ startedAt: call.startedAt, endedAt: getWallTime() });
      if (outcome?.isWriteRefused) recorder.recordRefusal(access.command, REFUSED_WRITE_REASON);
    }
    if (access._tag === "Shell" && outcome?.exitCode !== undefined)
      recorder.recordExitCode(access.command, outcome.exitCode);
    if (access._tag === "Write") yield* tracker.observeFile(access.path);
    writePathsByCall.delete(callId);
    end();
    if (call.saveFiber) yield* Fiber.interrupt(call.saveFiber);
    if (access._tag === "Write") {
      yield* recorder.saveContent;
      yield* Effect.forkIn(saveAfterWrite(recorder), scope);
      return undefined;
    }
    const awaitCheckpoints = Effect.all(yield* Effect.forEach(trackers, (target) => target.requestCheckpoint));
    if (needsNote || tracker.isSmall()) yield* Effect.andThen(awaitCheckpoints, recorder.saveEdits);
    yield* Effect.forkIn(Effect.andThen(awaitCheckpoints, recorder.saveReceipt), scope);
    if (!needsNote || unreportedPaths.size === 0) return undefined;
    // A checkpoint during the call may have seen a temporary file.
    const paths = unreportedPaths.intersection(new Set(recorder.listEdits().map(({ path }) => path)));
    unreportedPaths.clear();
    if (paths.size === 0) return undefined;
    return formatOutOfScopeNote(Array.from(paths, (path) => formatRelativePath(cwd, path)).sort());
  }, Effect.uninterruptible);

  const receipt = Effect.gen(function* () {
    yield* Effect.forEach([...openCalls.keys()], (callId) => endCall(callId));
    yield* Effect.forEach(usedTrackers, ({ awaitIdle }) => awaitIdle);
    return yield* recorder.saveReceipt;
  });

  // It stores the changes so far, so that a second checkpoint before the command finds none.
  const prepareCall = Effect.gen(function* () {
    if (!tracker.isSmall()) preparedCheckpoint = yield* tracker.requestCheckpoint;
  });
  // A process that is killed during its first call still leaves a receipt.
  yield* recorder.saveEdits;
  return { prepareCall, beginCall, endCall, receipt };
});

import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import type { FileSystem } from "effect/FileSystem";
import * as Layer from "effect/Layer";
import * as Scope from "effect/Scope";
import * as Semaphore from "effect/Semaphore";
import { Changes, type DiffRequest, type RestoreRequest, type Writer } from "../services/Changes.ts";
import type { Checkpoints } from "../services/Checkpoints.ts";
import { Git } from "../services/Git.ts";
import type { PathClaims } from "../services/PathClaims.ts";
import { RunStore } from "../services/RunStore.ts";
import { RuntimePaths } from "../services/RuntimePaths.ts";
import type { Worktrees } from "../services/Worktrees.ts";
import type { RestoreAction } from "../src/domain/changes/ChangeResults.ts";
import { Refused } from "../src/domain/Errors.ts";
import type { Access } from "../src/domain/WorkerProtocol.ts";
import { findCheckoutRoot } from "../src/platform/GitRepository.ts";
import { resolveRealPath } from "../src/shared/Paths.ts";
import { buildDiff } from "./changes/ChangeDiff.ts";
import { prepareFirstCheckpoint } from "./changes/CheckpointTiming.ts";
import { addEarlierRuns, findRuns, formatEditPaths, selectEdits } from "./changes/EditSelection.ts";
import type { CommandHistory } from "./changes/gitGuard/GuardContext.ts";
import { checkGitCommands } from "./changes/GitCommandGuard.ts";
import { findOwnedPaths } from "./changes/OwnedEdits.ts";
import { restoreChanges } from "./changes/Restore.ts";
import { readSavedChanges } from "./changes/SavedChanges.ts";
import { makeTrackerRegistry } from "./changes/TrackerRegistry.ts";
import { makeTurnRecorder, type TurnRecorder } from "./changes/TurnRecorder.ts";
import { saveWorktrees } from "./changes/UnrecordedEdits.ts";
import { makeWriterTurn } from "./changes/WriterTurn.ts";

type Requirements = FileSystem | Git | PathClaims | RunStore | RuntimePaths | Worktrees;

const getRoot = (cwd: string): string => findCheckoutRoot(cwd) ?? cwd;

const make = Effect.gen(function* () {
  const git = yield* Git;
  const runStore = yield* RunStore;
  const runtimePaths = yield* RuntimePaths;
  const services = yield* Effect.context<Requirements>();
  const registry = yield* makeTrackerRegistry;
  const restoreLock = yield* Semaphore.make(1);
  const rootsByWriter = new Map<Writer, string>();
  const recordersByWriter = new WeakMap<Writer, ReadonlyArray<TurnRecorder>>();
  const historiesByWriter = new WeakMap<Writer, CommandHistory>();
  const parentCalls = new Map<string, () => void>();
  const getParentRoot = (): string => getRoot(resolveRealPath(runtimePaths.cwd));
  /** The context holds the layer's scope, which must not replace the caller's. */
  const provideServices = Effect.provideContext(Context.omit(Scope.Scope)(services));

  const beginTurn = Effect.fnUntraced(
    function* (writer: Writer, turnNumber: number, isCopy?: (path: string) => boolean) {
      const cwd = resolveRealPath(writer.cwd);
      const root = getRoot(cwd);
      yield* Effect.acquireRelease(
        Effect.sync(() => rootsByWriter.set(writer, root)),
        () => Effect.sync(() => rootsByWriter.delete(writer)),
      );
      const tracker = yield* registry.acquireTracker(root);
      if (writer.hasShell) yield* Effect.forkScoped(prepareFirstCheckpoint(tracker));
      const runDirectory = runStore.files(writer.subagentId).dir;
      const recorder = yield* makeTurnRecorder({ root, cwd, runDirectory, turnNumber });
      const recorders = [...(recordersByWriter.get(writer) ?? []), recorder];
      recordersByWriter.set(writer, recorders);

      const listOwnEdits = (): ReturnType<TurnRecorder["listEdits"]> =>
        recorders.flatMap(({ listEdits }) => listEdits().filter((edit) => edit.isAttributed));
      const listOwnRefChanges = (): ReturnType<TurnRecorder["listRefChanges"]> =>
        recorders.flatMap(({ listRefChanges }) => listRefChanges().filter((change) => !change.isUnattributed));
      const history = historiesByWriter.getOrInsert(writer, { intervals: [], stagedPaths: new Set() });
      const checkCommand = (command: string): Effect.Effect<void, Refused> =>
        command.includes("git")
          ? checkGitCommands(command, {
              git,
              writer,
              cwd,
              home: runtimePaths.home,
              history,
              hasOtherWriters: (checkout) =>
                rootsByWriter.entries().some(([other, otherRoot]) => other !== writer && otherRoot === checkout),
              listRefChanges: Effect.map(tracker.awaitIdle, listOwnRefChanges),
              findOwnedPaths: Effect.flatMap(tracker.awaitIdle, () => findOwnedPaths(git, listOwnEdits())),
            })
          : Effect.void;
      return yield* makeWriterTurn({ writer, cwd, tracker, registry, recorder, checkCommand, history, isCopy });
    },
    (turn) => provideServices(turn),
  );

  const beginForeignCall = (paths: ReadonlySet<string> | undefined): (() => void) =>
    registry.beginCall({ author: "parent", roots: [getParentRoot()], paths, mayCause: () => true });

  const beginParentCall = (callId: string, access: Access): Effect.Effect<void> =>
    Effect.sync(() => {
      parentCalls.get(callId)?.();
      parentCalls.set(callId, beginForeignCall(access._tag === "Write" ? new Set([access.path]) : undefined));
    });

  const endParentCall = (callId: string): Effect.Effect<void> =>
    Effect.sync(() => {
      parentCalls.get(callId)?.();
      parentCalls.delete(callId);
    });

  const getDiff = Effect.fn("Changes.getDiff")(function* ({ id, paths, maxPatchBytes }: DiffRequest) {
    const runs = yield* Effect.flatMap(findRuns(id), addEarlierRuns);
    yield* saveWorktrees(runs);
    const saved = yield* Effect.forEach(runs, readSavedChanges);
    return yield* Effect.mapError(
      buildDiff(saved, yield* selectEdits(saved, paths), maxPatchBytes),
      ({ message }) => new Refused({ problem: `The diff failed: ${message}`, fix: "Remove the cause and try again." }),
    );
  }, provideServices);

  const getState = Effect.fn("Changes.getState")(function* (subagentId: string) {
    const { edits } = yield* readSavedChanges(yield* runStore.read(subagentId));
    const appliedEdits = edits.filter(({ status, isAttributed }) => status === "applied" && isAttributed);
    return {
      appliedFileCount: formatEditPaths(appliedEdits).length,
      unappliedFileCount: formatEditPaths(edits.filter(({ status }) => status === "unapplied")).length,
    };
  }, provideServices);

  const declareWrites = (paths: ReadonlySet<string>): Effect.Effect<void, never, Scope.Scope> =>
    Effect.acquireRelease(
      Effect.sync(() => beginForeignCall(paths)),
      (end) => Effect.sync(end),
    ).pipe(Effect.asVoid);

  const restore = (action: RestoreAction) => (request: RestoreRequest) =>
    restoreLock.withPermit(provideServices(restoreChanges(action, request, declareWrites)));

  return Changes.of({
    beginTurn,
    beginParentCall,
    endParentCall,
    getDiff,
    getState,
    undo: restore("undo"),
    apply: restore("apply"),
  });
});

export const layer: Layer.Layer<Changes, never, Checkpoints | Requirements> = Layer.effect(Changes, make);

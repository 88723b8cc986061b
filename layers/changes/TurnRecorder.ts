// Collects the changes of one turn, and saves them in the run's directory.
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import * as Semaphore from "effect/Semaphore";
import type { CheckpointStore } from "../../services/Checkpoints.ts";
import type { Git } from "../../services/Git.ts";
import * as FileEdit from "../../src/domain/changes/FileEdit.ts";
import * as TurnReceipt from "../../src/domain/changes/TurnReceipt.ts";
import type { Receipt, RefChange } from "../../src/domain/Run.ts";
import { writeFileAtomically } from "../../src/platform/AtomicFile.ts";
import { isInside, resolveRealPath } from "../../src/shared/Paths.ts";
import { truncateLine } from "../../src/shared/Text.ts";
import type { ChangeReport } from "./CheckoutTracker.ts";
import { getChangeFiles } from "./SavedChanges.ts";
import { makeScratchRepository, toTreePath } from "./ScratchRepository.ts";
import { diffDeltas } from "./TextDiff.ts";

interface RecordedEdit extends Omit<FileEdit.FileEdit, "isIgnored"> {
  /** Holds its blobs. */
  readonly store: CheckpointStore;
}

export interface TurnRecorder {
  readonly recordChange: (delta: FileEdit.FileDelta, report: ChangeReport & { readonly isInScope: boolean }) => void;
  readonly recordRefChange: (change: RefChange) => void;
  readonly recordExitCode: (command: string, exitCode: number) => void;
  readonly recordRefusal: (command: string, reason: string) => void;
  readonly recordBlindSpot: (reason: string) => void;
  readonly listRefChanges: () => ReadonlyArray<RefChange>;
  readonly listEdits: () => ReadonlyArray<RecordedEdit>;
  /** Saves what undo needs, usually without a Git process. Until `saveEdits`, a new file counts as ignored. */
  readonly saveContent: Effect.Effect<void>;
  /** Saves the edits so far, without counting their lines. */
  readonly saveEdits: Effect.Effect<void>;
  readonly saveReceipt: Effect.Effect<Receipt>;
}

const MAX_COMMAND_LENGTH = 200;

const getCountKey = ({ before, after }: FileEdit.FileDelta): string => `${before?.objectId} ${after?.objectId}`;

const isCountable = (edit: FileEdit.FileEdit): boolean => edit.isAttributed && FileEdit.isStored(edit);

export const makeTurnRecorder = Effect.fnUntraced(function* (turn: {
  readonly root: string;
  readonly cwd: string;
  readonly runDirectory: string;
  readonly turnNumber: number;
}): Effect.fn.Return<TurnRecorder, never, FileSystem | Git> {
  const fs = yield* FileSystem;
  const services = yield* Effect.context<FileSystem | Git>();
  const lock = yield* Semaphore.make(1);
  const { root, cwd } = turn;
  const runDirectory = resolveRealPath(turn.runDirectory);
  const files = getChangeFiles(runDirectory);
  let edits: Array<RecordedEdit> = [];
  const outOfScopePaths = new Set<string>();
  const refChanges: Array<RefChange> = [];
  const failedCommands = new Map<string, number>();
  const refusedCommands: Array<{ command: string; reason: string }> = [];
  let blind: string | undefined;
  /** Whether each blob was saved, whether each path is ignored, and the line count of each pair of blobs. */
  const exportedObjects = new Map<string, boolean>();
  const ignoredPaths = new Map<string, boolean>();
  const lineCounts = new Map<string, TurnReceipt.LineCount>();
  let savedText: string | undefined;

  const listEdits = (): Array<RecordedEdit> =>
    (edits = FileEdit.joinDeltas(edits, (earlier, later) =>
      earlier.isAttributed === later.isAttributed && earlier.store === later.store ? later : undefined,
    )).slice();

  const toSavedEdit = ({ store: _store, before, after, ...edit }: RecordedEdit): FileEdit.FileEdit => {
    const toSavedVersion = (version: FileEdit.FileVersion | undefined): FileEdit.FileVersion | undefined =>
      version?.objectId === undefined || exportedObjects.get(version.objectId)
        ? version
        : { mode: version.mode, statKey: version.objectId };
    // If Git could not be asked, the content is treated as secret.
    const isIgnored = ignoredPaths.get(edit.path) ?? true;
    return { ...edit, before: toSavedVersion(before), after: toSavedVersion(after), isIgnored };
  };

  const buildTurn = (snapshot: ReadonlyArray<RecordedEdit>, error?: string): TurnReceipt.SavedTurn => {
    const savedEdits = snapshot.map(toSavedEdit);
    const counts = savedEdits.filter(isCountable).map((edit) => lineCounts.get(getCountKey(edit)));
    const receipt = TurnReceipt.buildReceipt({
      cwd,
      edits: savedEdits,
      outOfScopePaths,
      refChanges: [...refChanges],
      refusedCommands: [...refusedCommands],
      failedCommands: Array.from(failedCommands, ([command, exitCode]) => ({
        command: truncateLine(command, MAX_COMMAND_LENGTH),
        exitCode,
      })),
      blind: error ?? blind,
      lineCount: counts.every((count) => count !== undefined) ? TurnReceipt.sumLineCounts(counts) : undefined,
    });
    return { root, cwd, edits: savedEdits, receipt };
  };

  const exportObjects = Effect.fnUntraced(function* (snapshot: ReadonlyArray<RecordedEdit>) {
    for (const [store, storeEdits] of Map.groupBy(snapshot, (edit) => edit.store)) {
      const objectIds = FileEdit.listObjectIds(storeEdits).filter((objectId) => !exportedObjects.get(objectId));
      const missingIds = yield* store.exportObjects(objectIds, files.objectDirectory);
      for (const objectId of objectIds) exportedObjects.set(objectId, !missingIds.has(objectId));
    }
  });

  const findIgnoredPaths = Effect.fnUntraced(function* (snapshot: ReadonlyArray<RecordedEdit>) {
    const uncheckedEdits = snapshot.filter(({ path }) => !ignoredPaths.has(path));
    for (const [store, storeEdits] of Map.groupBy(uncheckedEdits, (edit) => edit.store)) {
      const paths = storeEdits.map(({ path }) => path);
      const ignored = yield* store.findIgnoredPaths(paths);
      for (const path of paths) ignoredPaths.set(path, ignored.has(path));
    }
  });

  const countLines = Effect.fnUntraced(function* (snapshot: ReadonlyArray<RecordedEdit>) {
    const deltas = snapshot
      .map(toSavedEdit)
      .filter((edit) => isCountable(edit) && !lineCounts.has(getCountKey(edit)))
      .map((edit) => ({ ...edit, treePath: toTreePath(edit.path) }));
    if (deltas.length === 0) return;
    const scratch = yield* makeScratchRepository([files.objectDirectory]);
    const { stats } = yield* diffDeltas(scratch, deltas);
    for (const delta of deltas) lineCounts.set(getCountKey(delta), stats.get(delta) ?? TurnReceipt.sumLineCounts([]));
  }, Effect.scoped);

  const saveTurn = Effect.fnUntraced(
    function* (detail: "content" | "edits" | "receipt") {
      const snapshot = listEdits();
      const save = Effect.gen(function* () {
        yield* exportObjects(snapshot);
        if (detail !== "content") yield* Effect.ignore(findIgnoredPaths(snapshot), { log: "Warn" });
        if (detail === "receipt") yield* Effect.ignore(countLines(snapshot), { log: "Warn" });
        const savedTurn = buildTurn(snapshot);
        const text = JSON.stringify(savedTurn);
        if (text === savedText) return savedTurn.receipt;
        yield* fs.makeDirectory(files.objectDirectory, { recursive: true, mode: 0o700 });
        yield* writeFileAtomically(files.getTurnFile(turn.turnNumber), text);
        savedText = text;
        return savedTurn.receipt;
      });
      return yield* Effect.catch(save, ({ message }) =>
        Effect.sync(
          () => buildTurn(snapshot, `Its changes could not be saved, and cannot be undone: ${message}`).receipt,
        ),
      );
    },
    (save) => lock.withPermit(Effect.provideContext(save, services)),
  );

  return {
    recordChange: (delta, { isInScope, ...report }) => {
      // Output files belong to the run, not to the checkout.
      if (isInside(delta.path, runDirectory)) return;
      edits.push({ ...delta, ...report });
      if (report.isAttributed && !isInScope) outOfScopePaths.add(delta.path);
    },
    recordRefChange: (change) => {
      // A worktree and its main checkout both report the branches that they share.
      const previous = refChanges.findLast(({ ref }) => ref === change.ref);
      if (!previous || previous.oldCommit !== change.oldCommit || previous.newCommit !== change.newCommit)
        refChanges.push(change);
    },
    recordExitCode: (command, exitCode) => {
      failedCommands.delete(command.trim());
      if (exitCode !== 0) failedCommands.set(command.trim(), exitCode);
    },
    recordRefusal: (command, reason) =>
      void refusedCommands.push({ command: truncateLine(command, MAX_COMMAND_LENGTH), reason }),
    recordBlindSpot: (reason) => void (blind ??= reason),
    listRefChanges: () => refChanges,
    listEdits,
    saveContent: Effect.asVoid(saveTurn("content")),
    saveEdits: Effect.asVoid(saveTurn("edits")),
    saveReceipt: saveTurn("receipt"),
  };
});

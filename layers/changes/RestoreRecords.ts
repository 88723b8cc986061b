// What an undo or an apply records in the runs' directories. The records are replaced in the same transaction as the files.
import { copyFileSync, existsSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import type { CheckpointFailed } from "../../services/Checkpoints.ts";
import { FileDelta, listObjectIds } from "../../src/domain/changes/FileEdit.ts";
import { renameFileSync } from "../../src/platform/AtomicFile.ts";
import { resolveRealPath } from "../../src/shared/Paths.ts";
import * as FileAccess from "../checkpoints/FileAccess.ts";
import { type EditStatus, getChangeFiles, readJsonFile, type SavedChanges, type SavedEdit } from "./SavedChanges.ts";
import type { ScratchRepository } from "./ScratchRepository.ts";
import type { PlannedWrite } from "./ThreeWayMerge.ts";

/**
 * What the latest undo did to the files. A merge is not always reversible, for example if someone had reverted part of
 * an edit, so an apply of the same edits reverses this record instead.
 */
const UndoRecord = Schema.Struct({ editIds: Schema.String, deltas: Schema.Array(FileDelta) });

const formatEditIds = (edits: ReadonlyArray<SavedEdit>): string =>
  edits.map(({ subagentId, key }) => `${subagentId}:${key}`).join(" ");

/** The record is kept with the run of the first edit. */
const findRecordDirectory = (saved: ReadonlyArray<SavedChanges>, edits: ReadonlyArray<SavedEdit>): string | undefined =>
  saved.find(({ run }) => run.subagentId === edits[0]?.subagentId)?.run.runDir;

const getUndoFile = (runDirectory: string): string => join(getChangeFiles(runDirectory).directory, "undo.json");

const planJsonWrite = ({ objectDirectory }: ScratchRepository, file: string, value: unknown): PlannedWrite => {
  const path = resolveRealPath(file);
  const objectId = FileAccess.writeLooseObject(objectDirectory, Buffer.from(JSON.stringify(value)));
  const statKey = FileAccess.readStatKey(path);
  return { path, statKey, before: FileAccess.captureFile(path, objectDirectory), after: { mode: 0o100600, objectId } };
};

export const planStatusWrites = (
  scratch: ScratchRepository,
  saved: ReadonlyArray<SavedChanges>,
  newStatuses: ReadonlyMap<SavedEdit, EditStatus>,
): Effect.Effect<Array<PlannedWrite>, CheckpointFailed> =>
  FileAccess.mapFileOperation(saved, ({ run, edits, statuses }) => {
    const entries = edits.flatMap((edit) => (newStatuses.has(edit) ? [[edit.key, newStatuses.get(edit)]] : []));
    const { statusFile } = getChangeFiles(run.runDir);
    return entries.length === 0
      ? []
      : [planJsonWrite(scratch, statusFile, { ...statuses, ...Object.fromEntries(entries) })];
  }).pipe(Effect.map((writes) => writes.flat()));

/** Also saves the blobs that the merge read or produced. */
export const planUndoRecord = Effect.fnUntraced(function* (
  scratch: ScratchRepository,
  saved: ReadonlyArray<SavedChanges>,
  {
    undoneEdits,
    writes,
  }: { readonly undoneEdits: ReadonlyArray<SavedEdit>; readonly writes: ReadonlyArray<FileDelta> },
): Effect.fn.Return<Array<PlannedWrite>, CheckpointFailed> {
  const runDirectory = findRecordDirectory(saved, undoneEdits);
  if (runDirectory === undefined) return [];
  const savedIds = new Set(listObjectIds(undoneEdits));
  const unsavedIds = listObjectIds(writes).filter((objectId) => !savedIds.has(objectId));
  yield* FileAccess.mapFileOperation(unsavedIds, (objectId) => {
    const source = FileAccess.getLooseObjectFile(scratch.objectDirectory, objectId);
    const target = FileAccess.getLooseObjectFile(getChangeFiles(runDirectory).objectDirectory, objectId);
    // Git does not write an object that a run's directory already has.
    if (!existsSync(source) || existsSync(target)) return;
    mkdirSync(dirname(target), { recursive: true, mode: 0o700 });
    copyFileSync(source, `${target}.tmp`);
    renameFileSync(`${target}.tmp`, target);
  });
  yield* Effect.yieldNow;
  const deltas = writes.map(({ path, before, after }) => ({ path, before, after }));
  const record: typeof UndoRecord.Type = { editIds: formatEditIds(undoneEdits), deltas };
  return yield* FileAccess.mapFileOperation([getUndoFile(runDirectory)], (file) =>
    planJsonWrite(scratch, file, record),
  );
});

/** The deltas that reverse the latest undo, if it took out exactly `edits`. */
export const findUndoReversal = Effect.fnUntraced(function* (
  saved: ReadonlyArray<SavedChanges>,
  edits: ReadonlyArray<SavedEdit>,
) {
  const runDirectory = findRecordDirectory(saved, edits);
  const record = runDirectory === undefined ? undefined : yield* readJsonFile(getUndoFile(runDirectory), UndoRecord);
  if (record?.editIds !== formatEditIds(edits)) return undefined;
  return record.deltas.map(({ path, before, after }): FileDelta => ({ path, before: after, after: before }));
});

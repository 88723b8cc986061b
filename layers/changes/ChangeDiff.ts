// Builds the diff of saved edits.
import { relative } from "node:path";
import * as Effect from "effect/Effect";
import type { ChangeDiff, DiffFile } from "../../src/domain/changes/ChangeResults.ts";
import { getChangeKind, isStored, joinDeltas } from "../../src/domain/changes/FileEdit.ts";
import { formatFileName } from "../../src/domain/changes/FileName.ts";
import { formatRelativePath, groupByPath, sumLineCounts } from "../../src/domain/changes/TurnReceipt.ts";
import { mapInSlices } from "../../src/platform/TimeSlices.ts";
import { isInside } from "../../src/shared/Paths.ts";
import { getChangeFiles, type SavedChanges, type SavedEdit } from "./SavedChanges.ts";
import { makeScratchRepository, toTreePath } from "./ScratchRepository.ts";
import { diffDeltas } from "./TextDiff.ts";

const OMISSION_REASONS = { ignored: "ignored by Git", notStored: "too large or unreadable" };

const getOmission = (edits: ReadonlyArray<SavedEdit>): keyof typeof OMISSION_REASONS | undefined => {
  if (!edits.every(isStored)) return "notStored";
  return edits.some(({ isIgnored }) => isIgnored) ? "ignored" : undefined;
};

export const buildDiff = Effect.fnUntraced(function* (
  saved: ReadonlyArray<SavedChanges>,
  selectedEdits: ReadonlyArray<SavedEdit>,
  maxPatchBytes: number = Infinity,
) {
  // Several tasks of a batch may each hold the same unattributed edit.
  const uniqueEdits = new Map(selectedEdits.map((edit) => [`${edit.recordedAt} ${edit.originalPath}`, edit]));
  const joinedEdits = joinDeltas(uniqueEdits.values(), (earlier, later) => ({
    ...later,
    isIgnored: earlier.isIgnored || later.isIgnored,
  }));
  const edits = yield* mapInSlices(joinedEdits, (edit) => ({
    ...edit,
    treePath: toTreePath(isInside(edit.path, edit.root) ? relative(edit.root, edit.path) : edit.path),
  }));
  const groups = groupByPath(edits).map(([, fileEdits]) => ({ fileEdits, omission: getOmission(fileEdits) }));
  const listEdits = (expected: string | undefined): typeof edits =>
    groups.flatMap(({ fileEdits, omission }) => (omission === expected ? fileEdits : []));

  const scratch = yield* makeScratchRepository(saved.map(({ run }) => getChangeFiles(run.runDir).objectDirectory));
  const visible = yield* diffDeltas(scratch, listEdits(undefined), { maxPatchBytes });
  const ignored = yield* diffDeltas(scratch, listEdits("ignored"));

  const isPatchTruncated = Buffer.byteLength(visible.patch) >= maxPatchBytes;
  let patch = visible.patch;
  const files = yield* mapInSlices(groups, ({ fileEdits, omission }): DiffFile => {
    const { cwd, path, treePath } = fileEdits[0] as (typeof edits)[number]; // a group is never empty
    const stats = fileEdits.flatMap((edit) => visible.stats.get(edit) ?? ignored.stats.get(edit) ?? []);
    const change = getChangeKind(fileEdits);
    const omitted = omission ?? (stats.some(({ isBinary }) => isBinary) ? "binary" : undefined);
    const isApplied = fileEdits.every(({ status }) => status === "applied" || status === "omitted");
    const file = { path: formatRelativePath(cwd, path), change, ...sumLineCounts(stats), isApplied };
    if (omission !== undefined && !isPatchTruncated) {
      const name = treePath.includes("\n") ? JSON.stringify(formatFileName(treePath)) : formatFileName(treePath);
      patch += `File ${name} was ${change}. Its content is not shown: ${OMISSION_REASONS[omission]}.\n`;
    }
    return omitted === undefined ? file : { ...file, omitted };
  });
  const subagentIds = saved.map(({ run }) => run.subagentId);
  const diff: ChangeDiff = { subagentIds, files, ...sumLineCounts(files), patch };
  return isPatchTruncated ? { ...diff, isPatchTruncated } : diff;
}, Effect.scoped);

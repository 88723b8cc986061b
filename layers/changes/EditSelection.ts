// Resolves the `id` and `paths` of a diff, an undo or an apply.
import { resolve } from "node:path";
import * as Array from "effect/Array";
import * as Effect from "effect/Effect";
import { RunStore } from "../../services/RunStore.ts";
import { formatFileName } from "../../src/domain/changes/FileName.ts";
import { formatRelativePath } from "../../src/domain/changes/TurnReceipt.ts";
import { Refused } from "../../src/domain/Errors.ts";
import { resolveIdPrefix } from "../../src/domain/IdPrefix.ts";
import type { Run } from "../../src/domain/Run.ts";
import { listAncestors, resolveRealPath } from "../../src/shared/Paths.ts";
import { formatList, truncateLine } from "../../src/shared/Text.ts";
import type { SavedChanges, SavedEdit } from "./SavedChanges.ts";

/** The run whose id starts with `input`, or the runs of the batch whose id does, oldest first. */
export const findRuns = Effect.fnUntraced(function* (input: string) {
  const store = yield* RunStore;
  const prefix = input.trim().toLowerCase();
  const subagentIds = yield* store.ids;
  if (subagentIds.includes(prefix)) return [yield* store.read(prefix)];
  const { runs } = yield* store.list;
  const batchIds = runs.flatMap(({ batchId }) => batchId ?? []);
  const id = yield* Effect.fromResult(resolveIdPrefix(input, [...subagentIds, ...batchIds]));
  return subagentIds.includes(id) ? [yield* store.read(id)] : runs.filter(({ batchId }) => batchId === id).toReversed();
});

/** Adds the stored runs whose worktree one of `runs` continued in, because their changes are one piece of work. */
export const addEarlierRuns = Effect.fnUntraced(function* (runs: ReadonlyArray<Run>) {
  const store = yield* RunStore;
  const earlierIds = new Set(runs.flatMap(({ worktree }) => worktree?.earlierRunIds ?? []));
  for (const { subagentId } of runs) earlierIds.delete(subagentId);
  const earlierRuns = yield* Effect.forEach(earlierIds, (subagentId) => Effect.option(store.read(subagentId)));
  return [...Array.getSomes(earlierRuns), ...runs];
});

export const formatSubject = (saved: ReadonlyArray<SavedChanges>): string => {
  const run = saved.at(-1)?.run;
  return saved.length === 1 || run?.batchId === undefined ? `Subagent ${run?.subagentId}` : `Batch ${run.batchId}`;
};

export const formatEditPaths = (edits: ReadonlyArray<SavedEdit>): Array<string> =>
  [...new Set(edits.map(({ cwd, path }) => formatRelativePath(cwd, path)))].sort();

const refuseEmptyRun = (saved: ReadonlyArray<SavedChanges>): Refused => {
  const subject = formatSubject(saved);
  const unattributedPaths = formatEditPaths(saved.flatMap(({ edits }) => edits));
  const receipts = saved.flatMap(({ run }) => run.receipt ?? []);
  const blind = receipts.find((receipt) => receipt.blind !== undefined)?.blind;
  if (unattributedPaths.length > 0) {
    return new Refused({
      problem: `${subject} has no changes that are known to be its own.`,
      fix: `To include an unattributed file, name it in paths: ${formatList(unattributedPaths, 10)}.`,
    });
  }
  if (blind === undefined && receipts.some(({ linesAdded }) => linesAdded === undefined)) {
    return new Refused({
      problem: `${subject} was stored in format version 1, which has no diff.`,
      fix: "Its receipt lists the files that it changed: inspect them with git diff.",
    });
  }
  return new Refused({
    problem: `${subject} has no saved changes.`,
    fix: blind ?? "There is nothing to show, undo or apply.",
  });
};

/** A directory selects the run's own edits in it. An unattributed file is selected only by its exact name. */
const selectByPath = Effect.fnUntraced(function* (saved: ReadonlyArray<SavedChanges>, paths: ReadonlyArray<string>) {
  const edits = saved.flatMap(({ edits }) => edits);
  const editsByName = new Map<string, Array<SavedEdit>>();
  for (const edit of edits) {
    const names = [edit.path, edit.originalPath].map(formatFileName);
    for (const name of new Set(edit.isAttributed ? names.flatMap(listAncestors) : names)) {
      const namedEdits = editsByName.get(name) ?? [];
      namedEdits.push(edit);
      editsByName.set(name, namedEdits);
    }
  }
  const directories = [...new Set(edits.flatMap(({ cwd, originalCwd }) => [cwd, originalCwd]))];
  const selected = new Set<SavedEdit>();
  for (const path of paths) {
    const names = path === "" ? [] : directories.map((directory) => resolve(directory, path));
    const candidates = names.some((name) => editsByName.has(name)) ? names : names.map((name) => resolveRealPath(name));
    const matches = candidates.flatMap((name) => editsByName.get(name) ?? []);
    if (matches.length === 0) {
      return yield* new Refused({
        problem: `${formatSubject(saved)} did not change the path "${truncateLine(path, 200)}".`,
        fix: `Name one of: ${formatList(formatEditPaths(edits), 10)}.`,
      });
    }
    for (const edit of matches) selected.add(edit);
  }
  return edits.filter((edit) => selected.has(edit));
});

/** Oldest first. Without `paths`, an unattributed edit is selected only while an undo has it taken out. */
export const selectEdits = Effect.fnUntraced(function* (
  saved: ReadonlyArray<SavedChanges>,
  paths: ReadonlyArray<string> = [],
): Effect.fn.Return<Array<SavedEdit>, Refused> {
  const allEdits = saved.flatMap(({ edits }) => edits);
  const edits =
    paths.length > 0 && allEdits.length > 0
      ? yield* selectByPath(saved, paths)
      : allEdits.filter(({ isAttributed, status }) => isAttributed || status === "unapplied");
  if (edits.length === 0) return yield* refuseEmptyRun(saved);
  return edits.toSorted((a, b) => a.recordedAt - b.recordedAt);
});

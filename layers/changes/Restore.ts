// Undo and apply: one three-way merge, with the versions of each edit swapped for an undo.
import { join } from "node:path";
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type { RestoreRequest } from "../../services/Changes.ts";
import { Git } from "../../services/Git.ts";
import { RuntimePaths } from "../../services/RuntimePaths.ts";
import type { RestoreAction, RestoreResult } from "../../src/domain/changes/ChangeResults.ts";
import { type FileDelta, getChangeKind, isStored, joinDeltas } from "../../src/domain/changes/FileEdit.ts";
import { formatRelativePath } from "../../src/domain/changes/TurnReceipt.ts";
import { Refused } from "../../src/domain/Errors.ts";
import { formatList } from "../../src/shared/Text.ts";
import * as FileAccess from "../checkpoints/FileAccess.ts";
import { listTrackedFiles } from "../checkpoints/UserRepository.ts";
import { listBranchNotes } from "./BranchNotes.ts";
import { addEarlierRuns, findRuns, formatEditPaths, formatSubject, selectEdits } from "./EditSelection.ts";
import { findObstructedPaths, recoverTransaction, runTransaction } from "./FileTransaction.ts";
import * as RestoreChecks from "./RestoreChecks.ts";
import { acquireRestoreLock } from "./RestoreLock.ts";
import { findUndoReversal, planStatusWrites, planUndoRecord } from "./RestoreRecords.ts";
import {
  type EditStatus,
  getChangeFiles,
  readSavedChanges,
  type SavedChanges,
  type SavedEdit,
} from "./SavedChanges.ts";
import { makeScratchRepository } from "./ScratchRepository.ts";
import { planMerge } from "./ThreeWayMerge.ts";
import { saveWorktrees } from "./UnrecordedEdits.ts";

interface Step extends FileDelta {
  readonly edits: ReadonlyArray<SavedEdit>;
}

const toSteps = (action: RestoreAction, edits: ReadonlyArray<SavedEdit>): Array<Step> =>
  joinDeltas<Step>(
    action === "apply"
      ? edits.map((edit) => ({ path: edit.path, before: edit.before, after: edit.after, edits: [edit] }))
      : edits.toReversed().map((edit) => ({ path: edit.path, before: edit.after, after: edit.before, edits: [edit] })),
    (earlier, later) => ({ ...later, edits: [...earlier.edits, ...later.edits] }),
  );

/** A rename sets the file's `ctime`, so a similar file that is older than the edits is not mistaken for one. */
const listRenameCandidates = Effect.fnUntraced(function* (git: Git["Service"], { root, recordedAt }: SavedEdit) {
  const paths = yield* listTrackedFiles(git, root, ["--others", "--exclude-standard"]);
  const isNewer = (path: string): boolean => (FileAccess.lstatFile(path)?.ctimeMs ?? 0) >= recordedAt - 20;
  const candidates = yield* FileAccess.mapFileOperation(paths, (path) => [join(root, path)].filter(isNewer));
  return candidates.flat();
});

const isFromWorktree = ({ path, originalPath }: SavedEdit): boolean => path !== originalPath;

const selectPendingEdits = Effect.fnUntraced(function* (
  action: RestoreAction,
  saved: ReadonlyArray<SavedChanges>,
  paths: RestoreRequest["paths"],
) {
  const selectedEdits = yield* selectEdits(saved, paths);
  const filterByStatus = (...statuses: ReadonlyArray<EditStatus>): Array<SavedEdit> =>
    selectedEdits.filter(({ status }) => statuses.includes(status));
  const candidates =
    action === "undo"
      ? [filterByStatus("applied", "superseded")]
      : // The user may have reverted applied work with Git, so a worktree's edits can be applied again.
        [filterByStatus("unapplied"), filterByStatus("deferred"), selectedEdits.filter(isFromWorktree)];
  const edits = candidates.find(({ length }) => length > 0) ?? [];
  const [firstEdit] = edits;
  if (firstEdit !== undefined) return { selectedEdits, edits, firstEdit };
  const subject = `${formatSubject(saved)} has nothing to ${action}`;
  return yield* action === "undo"
    ? new Refused({ problem: `${subject}: its changes are not in the checkout.`, fix: "Use apply to put them in." })
    : new Refused({ problem: `${subject}: none of its changes is undone.`, fix: "Use undo to take them out." });
});

/** The undone edits of a turn that precedes a turn in `undoneEdits`. In a worktree, the later turn builds on them. */
const listDeferredEdits = (
  selectedEdits: ReadonlyArray<SavedEdit>,
  undoneEdits: ReadonlyArray<SavedEdit>,
): Array<SavedEdit> => {
  const getTurnNumber = ({ key }: SavedEdit): number => Number.parseInt(key);
  // `undoneEdits` is oldest first, so the map keeps the latest turn.
  const latestTurns = new Map(undoneEdits.map((edit) => [edit.subagentId, getTurnNumber(edit)]));
  return selectedEdits.filter(
    (edit) =>
      edit.status === "unapplied" &&
      !isFromWorktree(edit) &&
      getTurnNumber(edit) < (latestTurns.get(edit.subagentId) ?? 0),
  );
};

/** The ignored files that a worktree added, such as build output. The checkout may have its own. */
const findIgnoredAdditions = (saved: ReadonlyArray<SavedChanges>): Set<string> => {
  const additions = saved.flatMap(({ edits }) =>
    edits.filter((edit) => isFromWorktree(edit) && edit.isIgnored && !edit.before),
  );
  return new Set(additions.map(({ path }) => path));
};

/** `declareWrites` keeps the writes from being attributed to a subagent whose command is running. */
export const restoreChanges = Effect.fnUntraced(
  function* (
    action: RestoreAction,
    { id, paths, policy }: RestoreRequest,
    declareWrites: (paths: ReadonlySet<string>) => Effect.Effect<void, never, Scope.Scope>,
  ) {
    const git = yield* Git;
    const restoreDirectory = join((yield* RuntimePaths).agentDir, "restore");
    const journalFile = join(restoreDirectory, "journal.json");
    yield* RestoreChecks.checkParent(action, policy);
    yield* acquireRestoreLock(restoreDirectory);
    yield* recoverTransaction(journalFile);

    const runs = yield* Effect.flatMap(findRuns(id), addEarlierRuns);
    yield* RestoreChecks.checkSettled(action, runs);
    const notes = action === "apply" ? [...(yield* listBranchNotes(runs)), ...(yield* saveWorktrees(runs))] : [];
    const saved = yield* Effect.forEach(runs, readSavedChanges);
    const { selectedEdits, edits, firstEdit } = yield* selectPendingEdits(action, saved, paths);
    if (firstEdit.status === "unapplied" && selectedEdits.some(({ status }) => status === "deferred"))
      notes.push("The changes of an earlier turn stay undone. A second apply puts those back.");
    yield* RestoreChecks.checkCheckoutExists(edits);
    yield* RestoreChecks.checkUnclaimed(edits.map(({ path }) => path));
    yield* RestoreChecks.checkGitVersion;

    const skippedPaths = new Set(edits.filter((edit) => !isStored(edit)).map(({ path }) => path));
    const storedEdits = edits.filter(({ path }) => !skippedPaths.has(path));
    const scratch = yield* makeScratchRepository(saved.map(({ run }) => getChangeFiles(run.runDir).objectDirectory));
    const reversal = action === "apply" ? yield* findUndoReversal(saved, storedEdits) : undefined;
    const steps = reversal?.map((delta): Step => ({ ...delta, edits: [] })) ?? toSteps(action, storedEdits);
    const planSteps = Effect.fnUntraced(function* (selectedSteps: ReadonlyArray<Step>) {
      const plan = yield* planMerge(scratch, selectedSteps, listRenameCandidates(git, firstEdit));
      return { plan, conflictPaths: new Set([...plan.conflictPaths, ...(yield* findObstructedPaths(plan.writes))]) };
    });
    const fullPlan = yield* planSteps(steps);
    const keptPaths = fullPlan.conflictPaths.intersection(findIgnoredAdditions(action === "apply" ? saved : []));
    const { plan, conflictPaths } =
      keptPaths.size === 0 ? fullPlan : yield* planSteps(steps.filter(({ path }) => !keptPaths.has(path)));
    const formatPath = (path: string): string => formatRelativePath(firstEdit.cwd, path);
    if (keptPaths.size > 0) {
      const names = formatList(Array.from(keptPaths, formatPath).sort(), 20);
      notes.push(
        `The checkout keeps its own version of these ignored files: ${names}. To replace one, delete it and apply again.`,
      );
    }
    const result: RestoreResult = {
      ...(notes.length > 0 ? { notes } : {}),
      action,
      subagentIds: saved.map(({ run }) => run.subagentId),
      files: [],
      conflicts: Array.from(conflictPaths, formatPath).sort(),
      skipped: formatEditPaths(edits.filter(({ path }) => skippedPaths.has(path))),
    };
    if (conflictPaths.size > 0) return result;

    const writtenPaths = new Set(plan.writes.map(({ path }) => path));
    yield* RestoreChecks.checkUnclaimed([...writtenPaths]);
    const redundantEdits = new Set([...plan.redundantSteps].flatMap((step) => step.edits));
    const getStatus = (edit: SavedEdit): EditStatus => {
      if (action === "undo") return redundantEdits.has(edit) && !isFromWorktree(edit) ? "superseded" : "unapplied";
      const isOmitted = isFromWorktree(edit) && (redundantEdits.has(edit) || keptPaths.has(edit.path));
      return isOmitted && edit.status !== "applied" ? "omitted" : "applied";
    };
    const newStatuses = new Map(storedEdits.map((edit) => [edit, getStatus(edit)]));
    const undoneEdits = storedEdits.filter((edit) => newStatuses.get(edit) === "unapplied");
    for (const edit of listDeferredEdits(selectedEdits, undoneEdits)) newStatuses.set(edit, "deferred");
    const writes = [
      ...plan.writes,
      ...(yield* planUndoRecord(scratch, saved, { undoneEdits, writes: plan.writes })),
      ...(yield* planStatusWrites(scratch, saved, newStatuses)),
    ];
    const keptDirectories = [...new Set(edits.flatMap(({ root, cwd }) => [root, cwd]))];
    yield* declareWrites(writtenPaths);
    yield* runTransaction({ journalFile, scratch, writes, keptDirectories });
    const files = plan.writes.map((write) => ({ path: formatPath(write.path), change: getChangeKind([write]) }));
    return { ...result, files: files.sort((a, b) => (a.path < b.path ? -1 : 1)) };
  },
  Effect.scoped,
  (restore, action) =>
    Effect.catchTag(restore, "CheckpointFailed", ({ message }) =>
      Effect.fail(
        new Refused({
          problem: `The ${action} failed, and no file was changed: ${message.replace(/\.$/, "")}.`,
          fix: "Remove the cause and try again.",
        }),
      ),
    ),
);

// Merges steps into the current files, in memory. For an undo, each step is an edit with its versions swapped.
import * as Effect from "effect/Effect";
import type { CheckpointFailed } from "../../services/Checkpoints.ts";
import * as FileEdit from "../../src/domain/changes/FileEdit.ts";
import type { FileDelta, FileVersion } from "../../src/domain/changes/FileEdit.ts";
import { parseNullSeparated } from "../../src/domain/changes/FileName.ts";
import { captureFile, mapFileOperation, readStatKey } from "../checkpoints/FileAccess.ts";
import { completeVersion } from "../checkpoints/LargeFiles.ts";
import { diffTrees, type TreeEntry } from "../checkpoints/PrivateRepository.ts";
import { type ScratchRepository, toTreePath } from "./ScratchRepository.ts";

/** `before` is the file as it is now, and `statKey` its state when it was read. */
export interface PlannedWrite extends FileDelta {
  readonly statKey: string;
}

export interface MergePlan<Step> {
  readonly writes: ReadonlyArray<PlannedWrite>;
  readonly conflictPaths: ReadonlyArray<string>;
  /** The steps whose result was already in the file. */
  readonly redundantSteps: ReadonlySet<Step>;
}

type OptionalVersion = FileVersion | undefined;

const isSymlink = (version: OptionalVersion): boolean => version?.mode === FileEdit.SYMLINK_MODE;

const hasSameContent = (a: OptionalVersion, b: OptionalVersion): boolean =>
  a?.objectId === b?.objectId && a?.statKey === b?.statKey && isSymlink(a) === isSymlink(b);

/** Git merges content only. Permissions are merged by `mergeMode`. */
const toEntry = (version: OptionalVersion): TreeEntry | undefined =>
  version?.objectId === undefined
    ? undefined
    : { gitMode: isSymlink(version) ? "120000" : "100644", objectId: version.objectId };

/** Applies the permission bits that `step` changes to the file's current mode. */
const mergeMode = (current: FileVersion, { before, after }: FileDelta): FileVersion => {
  if (!before || !after || [current, before, after].some(isSymlink)) return current;
  const changedBits = before.mode ^ after.mode;
  return { ...current, mode: (current.mode & ~changedBits) | (after.mode & changedBits) };
};

/** Returns undefined if the step needs a content merge. */
const mergeTrivially = (current: OptionalVersion, step: FileDelta): { version: OptionalVersion } | undefined => {
  const { before, after } = step;
  if (hasSameContent(current, after) || (current && hasSameContent(before, after))) {
    return { version: current && mergeMode(current, step) };
  }
  if (!hasSameContent(current, before)) return undefined;
  if (!current || !after || isSymlink(current) || isSymlink(after)) return { version: after };
  return { version: mergeMode({ ...after, mode: current.mode }, step) };
};

export const planMerge = Effect.fnUntraced(function* <Step extends FileDelta>(
  scratch: ScratchRepository,
  steps: ReadonlyArray<Step>,
  /** The files that a missing file may have been renamed to. */
  listRenameCandidates: Effect.Effect<ReadonlyArray<string>, CheckpointFailed>,
): Effect.fn.Return<MergePlan<Step>, CheckpointFailed> {
  const files = new Map<string, PlannedWrite>();
  const conflictPaths = new Set<string>();
  const redundantSteps = new Set<Step>();
  const savedIds = new Set(steps.flatMap(({ before }) => before?.objectId ?? []));
  const getVersion = (path: string): OptionalVersion => files.get(path)?.after;
  const setVersion = (path: string, after: OptionalVersion): void => {
    const file = files.get(path);
    if (file) files.set(path, { ...file, after });
  };
  const loadFiles = (paths: ReadonlyArray<string>): Effect.Effect<unknown, CheckpointFailed> =>
    mapFileOperation(paths, (path) => {
      if (files.has(path)) return;
      const statKey = readStatKey(path);
      const version = captureFile(path, scratch.objectDirectory, savedIds);
      files.set(path, { path, statKey, before: version, after: version });
    });

  const mergeContent = Effect.fnUntraced(function* (merged: ReadonlyArray<Step>) {
    const isFileMissing = merged.some(({ path, before, after }) => before && after && !getVersion(path));
    const candidatePaths = isFileMissing ? (yield* listRenameCandidates).filter((path) => !files.has(path)) : [];
    yield* loadFiles(candidatePaths);
    const paths = new Map(
      [...merged.map(({ path }) => path), ...candidatePaths].map((path) => [toTreePath(path), path]),
    );
    yield* scratch.commitTrees({
      base: merged.map(({ path, before }) => [toTreePath(path), toEntry(before)]),
      ours: Array.from(paths, ([treePath, path]) => [treePath, toEntry(getVersion(path))]),
      theirs: merged.map(({ path, after }) => [toTreePath(path), toEntry(after)]),
    });
    const args = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", "ours", "theirs"];
    const [tree = "", ...conflicts] = parseNullSeparated(yield* scratch.runGit(args, { acceptedExitCodes: [1] }));
    for (const treePath of conflicts) {
      // Git moves one side of a conflict between file types to `<path>~<branch>`.
      conflictPaths.add(paths.get(treePath) ?? paths.get(treePath.replace(/~\w+$/, "")) ?? `/${treePath}`);
    }
    const stepsByPath = new Map(merged.map((step) => [step.path, step]));
    const differences = yield* diffTrees(scratch.runGit, "ours", tree);
    for (const [treePath, { after }] of differences) {
      const path = paths.get(treePath);
      if (path === undefined || conflictPaths.has(path)) continue;
      const mode = (getVersion(path) ?? stepsByPath.get(path)?.after)?.mode ?? 0;
      setVersion(path, after && { mode, objectId: after.objectId });
    }
    for (const step of merged) {
      const version = getVersion(step.path);
      const result = version && mergeMode(version, step);
      if (version && version.mode === result?.mode && !differences.has(toTreePath(step.path))) redundantSteps.add(step);
      setVersion(step.path, result);
    }
  });

  yield* loadFiles(steps.map(({ path }) => path));
  for (const file of files.values()) {
    const version = yield* completeVersion(file.path, file.before, scratch.objectDirectory);
    files.set(file.path, { ...file, before: version, after: version });
  }
  for (const round of FileEdit.splitIntoRounds(steps, ({ path }) => path)) {
    const results = new Map(round.map((step) => [step, mergeTrivially(getVersion(step.path), step)]));
    const isAddOrDelete = ({ before, after }: Step): boolean => !before || !after;
    // An addition and a deletion may be a rename, so Git must see them all if one of them has been edited since.
    const mayHaveRename = round.some((step) => !results.get(step) && isAddOrDelete(step));
    const merged: Array<Step> = [];
    for (const [step, result] of results) {
      const current = getVersion(step.path);
      const isRedundant = result !== undefined && FileEdit.isSameVersion(result.version, current);
      if (isRedundant) redundantSteps.add(step);
      else if (current && current.objectId === undefined) conflictPaths.add(step.path);
      else if (result && !(mayHaveRename && isAddOrDelete(step))) setVersion(step.path, result.version);
      else if (!conflictPaths.has(step.path)) merged.push(step);
    }
    if (merged.length > 0) yield* mergeContent(merged);
  }
  const writes = [...files.values()].filter(({ before, after }) => !FileEdit.isSameVersion(before, after));
  return { writes, conflictPaths: [...conflictPaths], redundantSteps };
});

// Saves the work in a worktree that no turn recorded: large files, commands' output in ignored directories, and the edits
// of the user, of hooks and of background processes. Afterwards each file's edits lead from its base to its content.
import { join, relative } from "node:path";
import * as Array from "effect/Array";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import { RunStore } from "../../services/RunStore.ts";
import { type WorkListing, Worktrees } from "../../services/Worktrees.ts";
import * as FileEdit from "../../src/domain/changes/FileEdit.ts";
import { getErrorMessage } from "../../src/domain/Errors.ts";
import type { Run, Worktree } from "../../src/domain/Run.ts";
import { writeFileAtomically } from "../../src/platform/AtomicFile.ts";
import { isInside, resolveRealPath, toPosixPath } from "../../src/shared/Paths.ts";
import { isSettled } from "../../src/shared/Status.ts";
import { formatList, truncateLine } from "../../src/shared/Text.ts";
import { lstatFile, mapFileOperation } from "../checkpoints/FileAccess.ts";
import { storeFiles } from "../checkpoints/LargeFiles.ts";
import { checkSettled } from "./RestoreChecks.ts";
import { getChangeFiles, readJsonFile, readSavedChanges, type SavedEdit, UnrecordedEdits } from "./SavedChanges.ts";

const MAX_IGNORED_FILE_COUNT = 10_000;
const MAX_IGNORED_BYTES = 2 ** 30;

type OptionalVersion = FileEdit.FileVersion | undefined;
type Gap = Pick<FileEdit.FileEdit, "before" | "after" | "recordedAt">;

/** One file of the worktree. `edits` are oldest first. */
interface FileHistory {
  readonly path: string;
  readonly edits: ReadonlyArray<SavedEdit>;
  /** Whether its edits must start from its base, because any other difference from that is work too. */
  readonly startsAtBase: boolean;
}

/** The edits that are missing between `start`, the stored ones of `edits`, and `end`. */
const findGaps = (start: OptionalVersion, edits: ReadonlyArray<SavedEdit>, end: OptionalVersion): Array<Gap> => {
  const storedEdits = edits.filter(FileEdit.isStored);
  const gaps = [...storedEdits, undefined].map((next, index): Gap => {
    const previous = storedEdits[index - 1];
    const recordedAt = next
      ? (next.recordedAt + (previous?.recordedAt ?? next.recordedAt - 1)) / 2
      : Math.max(Date.now(), (previous?.recordedAt ?? 0) + 1);
    return { before: previous ? previous.after : start, after: next ? next.before : end, recordedAt };
  });
  return gaps.filter(({ before, after }) => !FileEdit.isSameVersion(before, after));
};

/** The ignored files of commands, if there are too many to save. */
const findOversizedPaths = Effect.fnUntraced(function* (root: string, paths: ReadonlyArray<string>) {
  if (paths.length > MAX_IGNORED_FILE_COUNT) return new Set(paths);
  const sizes = yield* mapFileOperation(paths, (path) => lstatFile(join(root, path))?.size ?? 0);
  return new Set(sizes.reduce((sum, size) => sum + size, 0) > MAX_IGNORED_BYTES ? paths : []);
});

/** Stores the versions with `run`. Returns each file's missing edits, which lack the content that could not be stored. */
const findMissingEdits = Effect.fnUntraced(function* (
  { run, root }: { readonly run: Run; readonly root: string },
  { baseDirectory, ignoredPaths }: WorkListing,
  histories: ReadonlyArray<FileHistory>,
) {
  const fs = yield* FileSystem;
  const { objectDirectory } = getChangeFiles(run.runDir);
  const ownEdits = histories.flatMap(({ edits }) => edits.filter(({ subagentId }) => subagentId === run.subagentId));
  const options = { objectDirectory, savedIds: new Set(FileEdit.listObjectIds(ownEdits)) };
  const storeVersions = (directory: string): ReturnType<typeof storeFiles> =>
    storeFiles(
      histories.map(({ path }) => join(directory, path)),
      options,
    );
  yield* fs.makeDirectory(objectDirectory, { recursive: true, mode: 0o700 });
  const [baseVersions, currentVersions] = [yield* storeVersions(baseDirectory), yield* storeVersions(root)];
  return histories.map(({ path, edits, startsAtBase }, index) => {
    const gaps = findGaps(startsAtBase ? baseVersions[index] : edits[0]?.before, edits, currentVersions[index]);
    const isIgnored = edits[0]?.isIgnored ?? ignoredPaths.has(path);
    const missingEdits = gaps.map((gap) => ({ ...gap, path: join(root, path), isAttributed: true, isIgnored }));
    return { run, path, edits, missingEdits, isStored: missingEdits.every(FileEdit.isStored) };
  });
});

const appendRecord = Effect.fnUntraced(function* (
  run: Run,
  { root, edits, replacedKeys }: Omit<UnrecordedEdits, "cwd">,
) {
  if (edits.length + replacedKeys.length === 0) return;
  const { unrecordedFile } = getChangeFiles(run.runDir);
  const previous = yield* readJsonFile(unrecordedFile, UnrecordedEdits);
  const record: UnrecordedEdits = {
    root,
    cwd: resolveRealPath(run.cwd),
    edits: [...(previous?.edits ?? []), ...edits],
    replacedKeys: [...(previous?.replacedKeys ?? []), ...replacedKeys],
  };
  yield* writeFileAtomically(unrecordedFile, JSON.stringify(record));
});

/** `knownRuns` are runs of the worktree, oldest first. Returns the paths that are not saved. */
export const saveUnrecordedEdits = Effect.fnUntraced(function* (
  { path: root }: Worktree,
  knownRuns: ReadonlyArray<Run>,
  listing: WorkListing,
) {
  const store = yield* RunStore;
  const subagentIds = new Set([...listing.subagentIds, ...knownRuns.map(({ subagentId }) => subagentId)]);
  const runs = Array.getSomes(yield* Effect.forEach(subagentIds, (id) => Effect.option(store.read(id))));
  const latestRun = runs.at(-1);
  if (latestRun === undefined) return [...listing.paths];
  yield* checkSettled("apply", runs);

  const edits = (yield* Effect.forEach(runs, readSavedChanges))
    .flatMap((saved) => saved.edits.filter(({ originalPath }) => isInside(originalPath, root)))
    .toSorted((a, b) => a.recordedAt - b.recordedAt);
  const editsByPath = Map.groupBy(edits, ({ originalPath }) => toPosixPath(relative(root, originalPath)));
  const outputPaths = [...listing.ignoredPaths].filter((path) => !editsByPath.get(path)?.some(FileEdit.isStored));
  // A name that is not UTF-8 has lost its bytes in the listing.
  const undecodablePaths = new Set(listing.paths.values().filter((path) => path.includes("\uFFFD")));
  const unstoredCopies = editsByPath
    .entries()
    .filter(([path, fileEdits]) => !fileEdits.every(FileEdit.isStored) && listing.isExcluded(path));
  const omittedPaths = new Set([
    ...(yield* findOversizedPaths(root, outputPaths)),
    ...undecodablePaths,
    ...unstoredCopies.map(([path]) => path),
  ]);
  // The work of a pruned run is in the checkout already.
  const hasEveryRun = runs.length === subagentIds.size;
  const histories = [...listing.paths.union(editsByPath).difference(omittedPaths)]
    .filter((path) => !listing.isExcluded(path))
    .map((path): FileHistory => {
      const fileEdits = editsByPath.get(path) ?? [];
      const hasOwnStart = fileEdits.length > 0 && (!hasEveryRun || listing.isChangedByHook(path));
      return { path, edits: fileEdits, startsAtBase: listing.paths.has(path) && !hasOwnStart };
    });
  const runsById = new Map(runs.map((run) => [run.subagentId, run]));
  const historiesByRun = Map.groupBy(
    histories,
    (history) => runsById.get(history.edits.at(-1)?.subagentId ?? "") ?? latestRun,
  );
  const files = (yield* Effect.forEach(historiesByRun, ([run, group]) =>
    findMissingEdits({ run, root }, listing, group),
  )).flat();
  const storedFiles = files.filter(({ isStored }) => isStored);
  const replacedEdits = storedFiles.flatMap((file) => file.edits.filter((edit) => !FileEdit.isStored(edit)));
  for (const run of runs) {
    yield* appendRecord(run, {
      root,
      edits: storedFiles.flatMap((file) => (file.run === run ? file.missingEdits : [])),
      replacedKeys: replacedEdits.flatMap(({ subagentId, key }) => (subagentId === run.subagentId ? [key] : [])),
    });
  }
  return [...files.flatMap(({ path, isStored }) => (isStored ? [] : [path])), ...omittedPaths];
});

/** The worktrees of `runs`, each with its runs. */
export const groupByWorktree = (runs: ReadonlyArray<Run>): Array<readonly [Worktree, Array<Run>]> =>
  [...Map.groupBy(runs, ({ worktree }) => worktree?.path).values()].flatMap((group) =>
    group[0]?.worktree ? [[group[0].worktree, group] as const] : [],
  );

/** Brings the saved changes of `runs` up to date with their worktrees. Returns notes on the work that they lack. */
export const saveWorktrees = Effect.fnUntraced(function* (runs: ReadonlyArray<Run>) {
  const worktrees = yield* Worktrees;
  const settledGroups = groupByWorktree(runs).filter(([, group]) => group.every(isSettled));
  const notes = yield* Effect.forEach(settledGroups, ([worktree, group]) =>
    Effect.match(
      worktrees.saveWork(worktree, (listing) => saveUnrecordedEdits(worktree, group, listing)),
      {
        onSuccess: (paths) => (paths.length === 0 ? [] : [`Only in ${worktree.path}: ${formatList(paths, 10)}.`]),
        onFailure: (error) => [
          `Only the recorded changes of ${worktree.path} were used: ${truncateLine(getErrorMessage(error), 300)}`,
        ],
      },
    ),
  );
  return notes.flat();
});

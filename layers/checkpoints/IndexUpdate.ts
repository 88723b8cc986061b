// Brings a store's index up to date with its checkout.
import type { Stats } from "node:fs";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import type { CheckpointFailed } from "../../services/Checkpoints.ts";
import { encodeNullSeparated, parseNullSeparated } from "../../src/domain/changes/FileName.ts";
import { makePathMatcher } from "../../src/shared/PathMatcher.ts";
import { isBeyondSymlink, isFileOrSymlink, isStorable, lstatFile, mapFileOperation } from "./FileAccess.ts";
import { getForcedPaths, LimitExceeded, listForcedPaths, type StoreContext, walkDirectories } from "./FileDiscovery.ts";
import { findMissingObjects } from "./PrivateRepository.ts";
import type { StoreState } from "./StoreDirectory.ts";
import { getPackKey } from "./UserRepository.ts";

/** A larger update is compared with the user's objects, so that only the content that they lack is copied. */
const MAX_DIRECT_COPY_BYTES = 4 * 1024 * 1024;
const MAX_COPY_BYTES = 1024 * 1024 * 1024;
const BLOCK_BYTES = 4096;

export interface IndexUpdate extends Pick<StoreState, "ignoredDirectories" | "repositories" | "packKey"> {
  readonly isIndexChanged: boolean;
  /** The files that were hashed. */
  readonly storedFiles: ReadonlyMap<string, Stats>;
  /** Every file that is too large or unreadable. */
  readonly unstoredFiles: ReadonlyMap<string, Stats>;
  readonly copiedBytes: number;
}

const sumSizes = (files: Iterable<Stats | undefined>): number =>
  Iterator.from(files).reduce((sum, stats) => sum + (stats?.size ?? 0) + BLOCK_BYTES, 0);

const updateEntries = (
  { runGit }: StoreContext,
  flags: ReadonlyArray<string>,
  paths: ReadonlyArray<string>,
): Effect.Effect<unknown, CheckpointFailed> =>
  paths.length === 0
    ? Effect.void
    : // In index order, each entry is appended instead of inserted.
      runGit(["update-index", ...flags, "-z", "--stdin"], { input: encodeNullSeparated(paths.toSorted()) });

const ADD_FLAGS = ["--add", "--remove", "--replace"];

/** Copies the files whose blobs neither the store nor the user's repository has. Returns their size. */
const copyMissingBlobs = Effect.fnUntraced(function* (context: StoreContext) {
  const { runGit, root, alternatesEnvironment } = context;
  const records = parseNullSeparated(yield* runGit(["ls-files", "--stage", "-z"]));
  const getObjectId = (record: string): string => record.slice(7, 47);
  const missingIds = yield* findMissingObjects(runGit, records.map(getObjectId), alternatesEnvironment);
  const paths = records.flatMap((record) => (missingIds.has(getObjectId(record)) ? [record.slice(50)] : []));
  const byteCount = sumSizes(yield* mapFileOperation(paths, (path) => lstatFile(join(root, path))));
  if (byteCount > MAX_COPY_BYTES) {
    return yield* new LimitExceeded({ message: `${root} has more than 1 GB of files that are not committed.` });
  }
  // Git does not hash a file whose entry is up to date.
  yield* updateEntries(context, ["--force-remove"], paths);
  yield* updateEntries(context, ADD_FLAGS, paths);
  return byteCount;
});

const listCandidates = Effect.fnUntraced(function* (context: StoreContext, state: StoreState) {
  const { runGit, root } = context;
  const knownRoots = ["", ...state.repositories.map(([directory]) => directory)];
  // Without exclude options, one walk finds ignored files too, and does not enter directories that the index lacks.
  const [dirtyFields, otherEntries, knownRepositories] = yield* Effect.all(
    [
      Effect.map(runGit(["diff-files", "--name-status", "-z"]), parseNullSeparated),
      Effect.map(runGit(["ls-files", "--others", "--directory", "-z"]), parseNullSeparated),
      listForcedPaths(context, knownRoots, state.repositories),
    ],
    { concurrency: "unbounded" },
  );
  const dirtyPaths = dirtyFields.filter((_, index) => index % 2 === 1);
  const deletedPaths = new Set(dirtyPaths.filter((_, index) => dirtyFields[index * 2] === "D"));
  // `ls-files` omits a directory that has replaced a file.
  const replacedPaths = yield* mapFileOperation(dirtyPaths, (path) =>
    lstatFile(join(root, path))?.isDirectory() && !isBeyondSymlink(join(root, path)) ? [path] : [],
  );
  const files = otherEntries.filter((entry) => !entry.endsWith("/"));
  const directories = [
    ...otherEntries.flatMap((entry) => (entry.endsWith("/") ? [entry.slice(0, -1)] : [])),
    ...replacedPaths.flat(),
  ];
  const walk = yield* walkDirectories(context, { files, directories });
  const repositories = yield* listForcedPaths(context, [...knownRoots, ...walk.nestedRoots], knownRepositories);
  const forcedPaths = getForcedPaths({ repositories })
    .filter(makePathMatcher([...files, ...directories]))
    .filter((path) => !isBeyondSymlink(join(root, path)));
  const newPaths = [...new Set([...walk.files, ...forcedPaths])];
  return { dirtyPaths, deletedPaths, newPaths, repositories, ignoredDirectories: walk.ignoredDirectories };
});

export const updateIndex = Effect.fnUntraced(function* (
  context: StoreContext,
  state: StoreState,
): Effect.fn.Return<IndexUpdate, CheckpointFailed> {
  const { root } = context;
  const packKey = getPackKey(root);
  const { dirtyPaths, deletedPaths, newPaths, repositories, ignoredDirectories } = yield* listCandidates(
    context,
    state,
  );
  const storedFiles = new Map<string, Stats>();
  const unstoredFiles = new Map<string, Stats>();
  yield* mapFileOperation([...dirtyPaths, ...newPaths], (path) => {
    const file = join(root, path);
    const stats = deletedPaths.has(path) ? undefined : lstatFile(file);
    if (stats && isFileOrSymlink(stats)) (isStorable(file, stats) ? storedFiles : unstoredFiles).set(path, stats);
  });

  const removedPaths = dirtyPaths.filter((path) => !storedFiles.has(path));
  const byteCount = sumSizes(storedFiles.values());
  const isBorrowing = byteCount > MAX_DIRECT_COPY_BYTES;
  yield* updateEntries(context, ["--force-remove"], removedPaths);
  yield* updateEntries(context, isBorrowing ? [...ADD_FLAGS, "--info-only"] : ADD_FLAGS, [...storedFiles.keys()]);
  // `git gc` in the user's repository may have dropped a borrowed blob.
  const mayLackBlobs = isBorrowing || (state.tree !== undefined && packKey !== state.packKey);
  const copiedBytes = (isBorrowing ? 0 : byteCount) + (mayLackBlobs ? yield* copyMissingBlobs(context) : 0);
  const isIndexChanged = removedPaths.length + storedFiles.size + copiedBytes > 0;
  return { isIndexChanged, storedFiles, unstoredFiles, copiedBytes, repositories, ignoredDirectories, packKey };
});

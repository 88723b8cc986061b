// One process's handle on the store of one checkout.
import * as fs from "node:fs";
import { join, relative } from "node:path";
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type { Checkpoint, CheckpointFailed, CheckpointStore } from "../../services/Checkpoints.ts";
import type { Git } from "../../services/Git.ts";
import { renameFileSync } from "../../src/platform/AtomicFile.ts";
import { isCheckoutRoot } from "../../src/platform/GitRepository.ts";
import { isInside, toPosixPath } from "../../src/shared/Paths.ts";
import { finishCheckpoint } from "./CheckpointDiff.ts";
import * as FileAccess from "./FileAccess.ts";
import { findIgnored, getForcedPaths, LimitExceeded, type StoreContext } from "./FileDiscovery.ts";
import { seedIndex } from "./IndexSeed.ts";
import { updateIndex } from "./IndexUpdate.ts";
import { getAlternatesEnvironment, initializeRepository, makeGitRunner } from "./PrivateRepository.ts";
import * as StoreDirectory from "./StoreDirectory.ts";
import { collectGarbage, exportObjects } from "./StoreObjects.ts";
import * as UserRepository from "./UserRepository.ts";

const GARBAGE_THRESHOLD_BYTES = 16 * 1024 * 1024;

export interface StoreOptions {
  readonly git: Git["Service"];
  readonly root: string;
  readonly directory: string;
  /** Absolute paths that are never stored. */
  readonly excludedPaths: ReadonlyArray<string>;
}

interface SeedableStore extends CheckpointStore {
  /** Replaces the store's index by the checkout's. It must precede the first checkpoint. */
  readonly seedStore: Effect.Effect<void, CheckpointFailed>;
}

export const openStore = Effect.fnUntraced(function* (
  options: StoreOptions,
): Effect.fn.Return<SeedableStore, never, Scope.Scope> {
  const { git, root, directory } = options;
  const leaseFile = StoreDirectory.makeLeaseFile(directory);
  const indexFile = `${leaseFile}.index`;
  const objectDirectory = join(directory, "objects");
  const toStorePath = (path: string): string => toPosixPath(relative(root, path));
  let state = StoreDirectory.EMPTY_STATE;
  let previous: { readonly startedAt: number; readonly refs: UserRepository.Refs | undefined } | undefined;
  /** Set while the index may be newer than `state`. */
  let isIndexAhead = false;
  let exceededLimit: LimitExceeded | undefined;
  let capturedBytes = 0;
  let context: StoreContext | undefined;

  const createDirectory = FileAccess.tryFileOperation(() => {
    initializeRepository(directory);
    fs.writeFileSync(join(directory, "root"), root);
    fs.writeFileSync(leaseFile, "", { mode: 0o777 });
    fs.writeFileSync(`${leaseFile}.exclude`, UserRepository.readExcludeRules(root) ?? "");
    renameFileSync(`${leaseFile}.exclude`, join(directory, "info/exclude"));
    return fs.statSync(leaseFile).mode & 0o777;
  });

  const getContext = Effect.gen(function* () {
    if (context !== undefined) return context;
    const defaultPermissions = yield* createDirectory;
    const excludesFile = yield* UserRepository.getExcludesFile(git, root);
    const env = { GIT_WORK_TREE: root, GIT_INDEX_FILE: indexFile };
    const config: Record<string, string> = excludesFile === "" ? {} : { "core.excludesFile": excludesFile };
    const userObjectDirectories = isCheckoutRoot(root) ? [UserRepository.getUserObjectDirectory(root)] : [];
    return (context ??= {
      git,
      runGit: makeGitRunner(git, { gitDirectory: directory, cwd: root, env, config }),
      root,
      objectDirectory,
      alternatesEnvironment: getAlternatesEnvironment(userObjectDirectories),
      excludedPaths: new Set(options.excludedPaths.map(toStorePath)),
      defaultPermissions,
    });
  });

  const readRefs = Effect.suspend(() =>
    isCheckoutRoot(root) ? Effect.orElseSucceed(UserRepository.readRefs(git, root), () => undefined) : Effect.undefined,
  );

  const compareCheckout = Effect.gen(function* () {
    const storeContext = yield* getContext;
    const startedAt = Date.now();
    const wasIndexAhead = isIndexAhead;
    isIndexAhead = true;
    const [update, refs] = yield* Effect.all([updateIndex(storeContext, state), readRefs], { concurrency: 2 });
    const isIndexChanged = update.isIndexChanged || wasIndexAhead;
    const result = yield* finishCheckpoint(storeContext, state, { ...update, isIndexChanged });
    const since = previous?.startedAt ?? 0;
    const checkpoint: Checkpoint = {
      changes: yield* FileAccess.mapFileOperation(previous ? result.deltas : [], (delta) => ({
        ...delta,
        ...FileAccess.getChangeTime(delta.path, since),
      })),
      refChanges: previous?.refs && refs ? UserRepository.diffRefs(previous.refs, refs) : [],
      fileCount: UserRepository.countIndexEntries(indexFile),
      ignoredDirectories: update.ignoredDirectories.map((path) => join(root, path)),
    };
    [state, previous, isIndexAhead] = [result.state, { startedAt, refs }, false];
    return checkpoint;
  });

  const resetStore = (error: CheckpointFailed): Effect.Effect<void> =>
    Effect.sync(() => {
      if (error instanceof LimitExceeded) exceededLimit = error;
      [state, previous, context] = [StoreDirectory.EMPTY_STATE, undefined, undefined];
      for (const file of [indexFile, `${indexFile}.lock`]) FileAccess.getOrUndefined(() => fs.rmSync(file));
    });

  const isRetryable = (error: CheckpointFailed): boolean => !(error instanceof LimitExceeded);
  const takeCheckpoint = Effect.suspend(() => {
    if (exceededLimit) return Effect.fail(exceededLimit);
    // Git fails on a file that is truncated while it is read. A damaged shared index is replaced by a new one.
    const attempt = Effect.tapError(Effect.retry(compareCheckout, { times: 1, while: isRetryable }), resetStore);
    const hasSharedIndex = previous === undefined && fs.existsSync(indexFile);
    return hasSharedIndex ? Effect.retry(attempt, { times: 1, while: isRetryable }) : attempt;
  });

  const seedStore = Effect.gen(function* () {
    [state, isIndexAhead] = [{ ...StoreDirectory.EMPTY_STATE, writtenBytes: state.writtenBytes }, true];
    yield* FileAccess.tryFileOperation(() => fs.rmSync(indexFile, { force: true }));
    yield* seedIndex(yield* getContext, indexFile);
    isIndexAhead = false;
  });

  const closeStore = Effect.gen(function* () {
    const writtenBytes = state.writtenBytes + capturedBytes;
    const isInUse = yield* FileAccess.tryFileOperation(() => {
      if (!isIndexAhead) StoreDirectory.publishState(directory, indexFile, { ...state, writtenBytes });
      for (const file of [leaseFile, indexFile, `${indexFile}.lock`]) fs.rmSync(file, { force: true });
      return StoreDirectory.isStoreInUse(directory);
    });
    if (isInUse || isIndexAhead || writtenBytes < GARBAGE_THRESHOLD_BYTES) return;
    if (context === undefined || state.tree === undefined) return;
    yield* collectGarbage(context, state.tree);
    yield* FileAccess.tryFileOperation(() => StoreDirectory.resetWrittenBytes(directory, indexFile));
  });

  yield* Effect.addFinalizer(() => Effect.ignore(closeStore, { log: "Debug" }));
  yield* createDirectory.pipe(
    Effect.andThen(FileAccess.tryFileOperation(() => (state = StoreDirectory.loadState(directory, indexFile)))),
    Effect.ignore({ log: "Warn", message: "A checkpoint store could not be opened." }),
  );

  return {
    takeCheckpoint,
    seedStore,
    captureFile: (path) =>
      Effect.sync(() => {
        capturedBytes += FileAccess.lstatFile(path)?.size ?? 0;
        return FileAccess.captureFile(path, objectDirectory);
      }),
    findIgnoredPaths: Effect.fnUntraced(function* (paths) {
      const { runGit } = yield* getContext;
      const forcedPaths = new Set(getForcedPaths(state));
      // `check-ignore` fails on a path beyond a symlink.
      const storePaths = yield* FileAccess.mapFileOperation(paths, (path) =>
        isInside(path, root) && !FileAccess.isBeyondSymlink(path) ? [toStorePath(path)] : [],
      );
      const ignoredPaths = yield* findIgnored(runGit, storePaths.flat());
      return new Set(Array.from(ignoredPaths.difference(forcedPaths), (path) => join(root, path)));
    }),
    exportObjects: (objectIds, targetDirectory) =>
      Effect.flatMap(getContext, (storeContext) => exportObjects(storeContext, objectIds, targetDirectory)),
  };
});

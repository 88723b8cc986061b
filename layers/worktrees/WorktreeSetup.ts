// Creates a worktree in two stages: what a session needs to open, then what its tools need.
import { existsSync } from "node:fs";
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import type { Semaphore } from "effect/Semaphore";
import { Checkpoints } from "../../services/Checkpoints.ts";
import type { Worktree } from "../../src/domain/Run.ts";
import { formatList } from "../../src/shared/Text.ts";
import { type CopySelection, INCLUDE_FILE_NAME, selectCopies } from "./CopySelection.ts";
import { canClone, copyPaths, copySource, scanSource, SetupFailed } from "./FileCopy.ts";
import { findCommit, getBranchRef, getFullStatus } from "./GitCommands.ts";
import { runPostCheckoutHook, runSetupHook } from "./SetupHooks.ts";
import { checkOutSubmodules } from "./Submodules.ts";
import { addWorktree, checkOutAllFiles, checkOutStartupFiles } from "./WorktreeDirectory.ts";
import { getFileSignature, listMissingPaths, mirrorFiles } from "./WorktreeFiles.ts";
import { snapshotCheckout } from "./WorktreePlanning.ts";
import { type Manifest, WorktreeStore } from "./WorktreeStore.ts";

const MAX_COPY_GIGABYTES = 2;
const GIGABYTE = 2 ** 30;

export const formatSelection = ({ rulePaths, includedPaths, omittedPaths }: CopySelection): Array<string> => {
  const copiedPaths = [...includedPaths, ...rulePaths];
  return [
    ...(copiedPaths.length > 0
      ? [`Copied from the main checkout, never committed: ${formatList(copiedPaths, 20)}.`]
      : []),
    ...(omittedPaths.length > 0 ? [`Ignored by Git and missing here: ${formatList(omittedPaths, 20)}.`] : []),
  ];
};

/** A removed worktree continues from its last commit. If Git has collected that, the checkout has the same work. */
const chooseStartCommit = Effect.fnUntraced(function* (worktree: Worktree, manifest: Manifest | undefined) {
  const { repo, base, start = base } = worktree;
  if (manifest?.tip === undefined) return start;
  return (yield* findCommit(repo, manifest.tip)) ?? (yield* snapshotCheckout(repo)) ?? start;
});

/** The first stage. `addLock` serializes `git worktree add`. */
export const beginCreation = Effect.fnUntraced(function* (
  worktree: Worktree,
  options: { readonly cwd: string; readonly manifest: Manifest | undefined; readonly addLock: Semaphore },
) {
  const fs = yield* FileSystem.FileSystem;
  const store = yield* WorktreeStore;
  const { repo, path, branch } = worktree;
  if (existsSync(path) || (yield* findCommit(repo, getBranchRef(worktree))) !== undefined) {
    return yield* new SetupFailed({ message: `That directory or the branch ${branch} exists already.` });
  }
  const commit = yield* chooseStartCommit(worktree, options.manifest);
  yield* store.updateManifest(worktree, { phase: "incomplete", copies: [], hookChanges: {} });
  const register = Effect.andThen(
    options.addLock.withPermit(addWorktree(worktree, commit)),
    checkOutStartupFiles(worktree, options.cwd),
  );
  const [selection] = yield* Effect.all([selectCopies(repo, commit), register], { concurrency: "unbounded" });
  yield* copyPaths(worktree, selection.rulePaths);
  // The parent's cwd may contain no tracked file.
  yield* fs.makeDirectory(options.cwd, { recursive: true });
  return { commit, selection };
});

/** Returns the paths that are over the limit. That is an error if `.worktreeinclude` asked for them. */
const copyIncludedPaths = Effect.fnUntraced(function* (worktree: Worktree, selection: CopySelection) {
  const scans = yield* Effect.forEach(selection.includedPaths, (path) => scanSource(worktree.repo, path));
  const sources = scans.filter((source) => source !== undefined).toSorted((a, b) => a.byteCount - b.byteCount);
  const probeFile = sources.at(-1)?.firstFile;
  const clone = probeFile !== undefined && (yield* canClone(probeFile, worktree.path));
  let totalByteCount = 0;
  const oversized = sources.filter(({ byteCount }) => {
    totalByteCount += byteCount;
    return !clone && totalByteCount > MAX_COPY_GIGABYTES * GIGABYTE;
  });
  const oversizedPaths = oversized.map(({ path }) => path).toReversed();
  if (oversized.length > 0 && selection.hasIncludeFile) {
    return yield* new SetupFailed({
      message: `${INCLUDE_FILE_NAME} matches ${(totalByteCount / GIGABYTE).toFixed(1)} GB, and the limit is ${MAX_COPY_GIGABYTES} GB where files cannot be cloned. Exclude ${formatList(oversizedPaths, 5)}.`,
    });
  }
  for (const source of sources.slice(0, sources.length - oversized.length)) {
    yield* copySource(worktree, source, { clone });
  }
  return oversizedPaths;
});

/** What the hooks left is not the subagent's work. */
const listHookResults = Effect.fnUntraced(function* ({ path: root }: Worktree) {
  const { entries } = yield* getFullStatus(root, { refreshIndex: true });
  const listPaths = (...tags: ReadonlyArray<string>): Array<string> =>
    entries.filter(({ _tag }) => tags.includes(_tag)).map(({ path }) => path.replace(/\/$/, ""));
  return {
    createdPaths: listPaths("Untracked", "Ignored"),
    hookChanges: Object.fromEntries(listPaths("Changed").map((path) => [path, getFileSignature(root, path)])),
  };
});

const formatOversizedNote = (paths: ReadonlyArray<string>): Array<string> =>
  paths.length === 0
    ? []
    : [
        `Not copied to the worktree after all, because of the ${MAX_COPY_GIGABYTES} GB limit: ${formatList(paths, 20)}.`,
      ];

/** The second stage. Returns notes on what is missing, beyond `selection.omittedPaths`. */
export const completeCreation = Effect.fnUntraced(function* (
  worktree: Worktree,
  options: {
    readonly commit: string;
    readonly selection: CopySelection;
    readonly setupHook: string | undefined;
    readonly checkoutCount: number;
  },
) {
  const checkpoints = yield* Checkpoints;
  const store = yield* WorktreeStore;
  const { commit, selection, setupHook } = options;
  yield* checkOutAllFiles(worktree, options.checkoutCount);
  const addOtherFiles = Effect.all([
    checkOutSubmodules(worktree.repo, worktree.path),
    copyIncludedPaths(worktree, selection),
  ]);
  // Before the hooks, which may change the index.
  const [[missingSubmodules, oversizedPaths]] = yield* Effect.all(
    [addOtherFiles, checkpoints.seedStore(worktree.path)],
    { concurrency: "unbounded" },
  );
  const postCheckout = yield* runPostCheckoutHook(worktree, commit);
  if (setupHook !== undefined) yield* runSetupHook(worktree, setupHook);
  const { createdPaths, hookChanges } =
    postCheckout.hasRun || setupHook !== undefined
      ? yield* listHookResults(worktree)
      : { createdPaths: [], hookChanges: {} };
  const uncommittedPaths = (yield* store.readManifest(worktree))?.uncommittedPaths ?? [];
  yield* mirrorFiles(store.getBackupDirectory(worktree), worktree.path, uncommittedPaths);
  const copies = [...new Set([...selection.rulePaths, ...selection.includedPaths, ...createdPaths])];
  yield* store.updateManifest(worktree, { phase: "ready", copies, hookChanges, uncommittedPaths: undefined });
  return [
    ...formatOversizedNote(oversizedPaths),
    ...(missingSubmodules.length === 0
      ? []
      : [`Empty in the worktree, because the checkout lacks these submodules: ${formatList(missingSubmodules, 20)}.`]),
    ...postCheckout.notes,
  ];
});

/** Copies again what was deleted when the worktree's runs expired. No hook runs, because the worktree has work in it. */
export const restoreCopies = Effect.fnUntraced(function* (worktree: Worktree, manifest: Manifest) {
  const store = yield* WorktreeStore;
  const selection = yield* selectCopies(worktree.repo, getBranchRef(worktree));
  const copiedPaths = new Set(manifest.copies);
  // Any other path may be the subagent's work by now.
  const isCopy = (path: string): boolean => copiedPaths.has(path);
  yield* copyPaths(worktree, listMissingPaths(worktree, selection.rulePaths.filter(isCopy)));
  const includedPaths = listMissingPaths(worktree, selection.includedPaths.filter(isCopy));
  const oversizedPaths = yield* copyIncludedPaths(worktree, { ...selection, includedPaths, hasIncludeFile: false });
  yield* store.updateManifest(worktree, { phase: "ready" });
  return formatOversizedNote(oversizedPaths);
});

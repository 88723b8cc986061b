// Removes a worktree automatically: when its last lease ends, and when its runs are pruned.
import { existsSync } from "node:fs";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import type { PruneOptions } from "../../services/Worktrees.ts";
import type { Worktree } from "../../src/domain/Run.ts";
import { truncateLine } from "../../src/shared/Text.ts";
import { findCommit, getBranchRef } from "./GitCommands.ts";
import { makeSurvey, type Survey } from "./Survey.ts";
import { removeWorktree } from "./WorktreeDirectory.ts";
import { deleteCopies, mirrorFiles } from "./WorktreeFiles.ts";
import { checkNotCheckedOut, checkUnused, proveWorkIsSaved, WorktreeKept } from "./WorktreeInspection.ts";
import { DEFAULT_MANIFEST, type Manifest, WorktreeStore } from "./WorktreeStore.ts";

export const isAbsent = ({ phase }: Manifest): boolean => phase === "removed" || phase === "discarded";

/** The caller holds the lock, so the process that was creating the worktree has stopped. No tool has run in it. */
export const removeIncomplete = Effect.fnUntraced(function* (worktree: Worktree) {
  const store = yield* WorktreeStore;
  yield* removeWorktree(worktree, yield* findCommit(worktree.repo, getBranchRef(worktree)));
  yield* store.updateManifest(worktree, { phase: "removed" });
});

/** After a `resumable` removal, a later turn can create the worktree again with all of its work. */
type RemovalMode = "dryRun" | "resumable" | "final";

/** The caller holds the lock, and has checked that the worktree is unused. */
const removeIfSaved = Effect.fnUntraced(function* (
  worktree: Worktree,
  { manifest, survey, mode }: { readonly manifest: Manifest; readonly survey: Survey; readonly mode: RemovalMode },
) {
  const fs = yield* FileSystem;
  const store = yield* WorktreeStore;
  const branches = yield* survey.getBranches(worktree.repo);
  const uncommittedPaths = yield* proveWorkIsSaved(worktree, manifest, branches);
  yield* checkNotCheckedOut(worktree, branches);
  if (mode === "dryRun") return;
  const backupDirectory = store.getBackupDirectory(worktree);
  yield* fs.remove(backupDirectory, { recursive: true, force: true });
  if (mode === "resumable") yield* mirrorFiles(worktree.path, backupDirectory, uncommittedPaths);
  const tip = branches.byRef.get(getBranchRef(worktree))?.commit;
  const phase = existsSync(worktree.path) || tip !== undefined ? "removed" : "discarded";
  yield* removeWorktree(worktree, tip);
  yield* store.updateManifest(worktree, { phase, tip: tip ?? manifest.tip, uncommittedPaths });
});

/** Called after a lease has ended. */
export const releaseWorktree = Effect.fnUntraced(
  function* (worktree: Worktree) {
    const store = yield* WorktreeStore;
    if ((yield* store.readManifest(worktree)) === undefined) return;
    yield* store.acquireLock(worktree);
    const manifest = yield* store.readManifest(worktree);
    if (manifest === undefined || isAbsent(manifest)) return;
    if (manifest.phase === "incomplete") return yield* removeIncomplete(worktree);
    const survey = yield* makeSurvey;
    yield* checkUnused(worktree, survey);
    yield* removeIfSaved(worktree, { manifest, survey, mode: "resumable" });
  },
  Effect.scoped,
  Effect.catchTag("WorktreeKept", () => Effect.void),
  Effect.ignore({ log: "Warn", message: "A worktree could not be inspected or removed." }),
);

const expireCopies = Effect.fnUntraced(function* (worktree: Worktree, manifest: Manifest) {
  const store = yield* WorktreeStore;
  if (manifest.phase !== "ready" || manifest.copies.length === 0 || !existsSync(worktree.path)) return;
  yield* store.updateManifest(worktree, { phase: "expired" });
  const writtenPaths = yield* store.listWrittenPaths(worktree);
  yield* Effect.tryPromise(() => deleteCopies(worktree, manifest, writtenPaths));
});

export const pruneWorktree = Effect.fnUntraced(
  function* (survey: Survey, worktree: Worktree, options: PruneOptions) {
    const store = yield* WorktreeStore;
    const dryRun = options.dryRun || options.isShared;
    // Checked before the lock too, which a turn holds for as long as its setup takes.
    yield* checkUnused(worktree, survey);
    const removeDirectory = Effect.gen(function* () {
      if (!dryRun) yield* Effect.andThen(store.acquireLock(worktree), checkUnused(worktree, survey));
      const manifest = (yield* store.readManifest(worktree)) ?? DEFAULT_MANIFEST;
      if (isAbsent(manifest)) return;
      if (manifest.phase === "incomplete") return dryRun ? undefined : yield* removeIncomplete(worktree);
      const mode = dryRun ? "dryRun" : "final";
      yield* Effect.tapErrorTag(removeIfSaved(worktree, { manifest, survey, mode }), "WorktreeKept", () =>
        dryRun ? Effect.void : Effect.ignore(expireCopies(worktree, manifest), { log: "Warn" }),
      );
    });
    yield* Effect.scoped(removeDirectory);
    if (!dryRun) yield* store.deleteEntry(worktree);
  },
  (pruning, _survey, { path }) =>
    Effect.match(pruning, {
      onSuccess: () => undefined,
      onFailure: (error) =>
        error instanceof WorktreeKept
          ? `Its worktree ${path} ${error.reason}.`
          : `Its worktree ${path} could not be inspected or removed: ${truncateLine(error.message, 200)}`,
    }),
);

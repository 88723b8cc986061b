import { existsSync } from "node:fs";
import { relative } from "node:path";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import type { FileSystem } from "effect/FileSystem";
import { flow } from "effect/Function";
import * as Layer from "effect/Layer";
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner";
import * as Scope from "effect/Scope";
import * as Semaphore from "effect/Semaphore";
import type { Checkpoints } from "../services/Checkpoints.ts";
import type { Git } from "../services/Git.ts";
import type { RuntimePaths } from "../services/RuntimePaths.ts";
import {
  type AcquireOptions,
  type BranchInspector,
  type WorktreePruner,
  Worktrees,
  type WorktreeTurn,
  type WorkSaver,
} from "../services/Worktrees.ts";
import { Refused } from "../src/domain/Errors.ts";
import type { Worktree } from "../src/domain/Run.ts";
import { isInside, toPosixPath } from "../src/shared/Paths.ts";
import { findCommit, getBranchRef } from "./worktrees/GitCommands.ts";
import { makeSurvey, type Survey } from "./worktrees/Survey.ts";
import { exportWork } from "./worktrees/WorkExport.ts";
import { commitWorktree } from "./worktrees/WorktreeCommit.ts";
import { hasGitFile } from "./worktrees/WorktreeDirectory.ts";
import { discardWorktree } from "./worktrees/WorktreeDiscard.ts";
import { makeFileClassifier } from "./worktrees/WorktreeFiles.ts";
import { findUnmergedCommit } from "./worktrees/WorktreeInspection.ts";
import { NO_WORKTREE_ALTERNATIVE, planWorktree } from "./worktrees/WorktreePlanning.ts";
import { pruneWorktree, releaseWorktree, removeIncomplete } from "./worktrees/WorktreeRemoval.ts";
import { beginCreation, completeCreation, formatSelection, restoreCopies } from "./worktrees/WorktreeSetup.ts";
import { DEFAULT_MANIFEST, layer as storeLayer, type Manifest, WorktreeStore } from "./worktrees/WorktreeStore.ts";

type Dependencies = Checkpoints | ChildProcessSpawner | FileSystem | Git;

/** Without a manifest, it is new, or of format version 1. */
const needsCreation = (worktree: Worktree, manifest: Manifest | undefined): boolean =>
  manifest === undefined
    ? !worktree.changed && !hasGitFile(worktree)
    : manifest.phase === "removed" || manifest.phase === "incomplete";

const checkNotGone = (worktree: Worktree, manifest: Manifest | undefined): Effect.Effect<void, Refused> =>
  needsCreation(worktree, manifest) || (manifest?.phase !== "discarded" && hasGitFile(worktree))
    ? Effect.void
    : new Refused({
        problem: `The worktree ${worktree.path} is gone.`,
        fix: 'To continue elsewhere, use resumeFrom with a cwd or with isolation: "worktree".',
      });

const toCreationRefusal = ({ path }: Worktree, error: Error): Refused =>
  error instanceof Refused
    ? error
    : new Refused({
        problem: `The worktree ${path} could not be created: ${error.message}`,
        fix: `Fix that error and try again, ${NO_WORKTREE_ALTERNATIVE}`,
      });

const toRelativePath = (worktree: Worktree, path: string): string => toPosixPath(relative(worktree.path, path));

const getBranchState = Effect.fnUntraced(
  function* (survey: Survey, worktree: Worktree) {
    const store = yield* WorktreeStore;
    const { repo, path, base } = worktree;
    const manifest = (yield* store.readManifest(worktree)) ?? DEFAULT_MANIFEST;
    const branches = yield* survey.getBranches(repo);
    const branchTip = branches.byRef.get(getBranchRef(worktree))?.commit;
    const tip = branchTip ?? (manifest.tip && existsSync(repo) ? yield* findCommit(repo, manifest.tip) : undefined);
    const hasCommits = tip !== undefined && tip !== base && worktree.commitError === undefined;
    if (hasCommits && (yield* findUnmergedCommit(worktree, branches, [tip])) === "") return "merged" as const;
    if (manifest.phase === "removed") return manifest.phase;
    return branchTip === undefined && !existsSync(path) ? ("discarded" as const) : undefined;
  },
  Effect.tapError((error) => Effect.logWarning("A worktree's branch could not be inspected.", error)),
  Effect.orElseSucceed(() => undefined),
);

const saveWork = Effect.fnUntraced(function* <R>(worktree: Worktree, save: WorkSaver<R>) {
  const store = yield* WorktreeStore;
  if (!hasGitFile(worktree)) return [];
  yield* store.acquireLock(worktree);
  const work = yield* exportWork(worktree, (yield* store.readManifest(worktree)) ?? DEFAULT_MANIFEST);
  return work === undefined ? [] : yield* save(work.listing);
}, Effect.scoped);

const make = Effect.gen(function* () {
  const store = yield* WorktreeStore;
  const context = Context.omit(Scope.Scope)(yield* Effect.context<Dependencies | WorktreeStore>());
  const provideDependencies = Effect.provideContext(context);
  const addLock = yield* Semaphore.make(1);
  let checkoutCount = 0;
  const countCheckout = Effect.acquireRelease(
    Effect.sync(() => checkoutCount++),
    () => Effect.sync(() => checkoutCount--),
  );

  /** The lock is held until the second stage has ended. */
  const acquireWorktree = Effect.fn("Worktrees.acquireWorktree")(function* (
    worktree: Worktree,
    { cwd, setupHook, subagentId }: AcquireOptions,
  ) {
    yield* Effect.addFinalizer(() => releaseWorktree(worktree));
    const lockScope = yield* Scope.fork(yield* Effect.scope);
    yield* Scope.provide(store.acquireLock(worktree), lockScope);
    yield* store.acquireLease(worktree, "turn");
    const manifest = yield* store.readManifest(worktree);
    yield* checkNotGone(worktree, manifest);
    const subagentIds = [
      ...(manifest?.subagentIds ?? []).filter((id) => id !== subagentId),
      ...(subagentId ? [subagentId] : []),
    ];
    const toSecondStage = (
      stage: Effect.Effect<ReadonlyArray<string>, Error, Dependencies | WorktreeStore>,
    ): WorktreeTurn["completeSetup"] =>
      stage.pipe(
        Effect.mapError((error) => toCreationRefusal(worktree, error)),
        Effect.ensuring(Scope.close(lockScope, Exit.void)),
        provideDependencies,
      );

    if (needsCreation(worktree, manifest)) {
      if (manifest?.phase === "incomplete") yield* removeIncomplete(worktree);
      yield* Scope.provide(countCheckout, lockScope);
      const { commit, selection } = yield* beginCreation(worktree, { cwd, manifest, addLock });
      yield* store.updateManifest(worktree, { subagentIds });
      const completeSetup = toSecondStage(completeCreation(worktree, { commit, selection, setupHook, checkoutCount }));
      return { instructions: formatSelection(selection), completeSetup };
    }
    yield* store.updateManifest(worktree, { subagentIds });
    const restoration = manifest?.phase === "expired" ? restoreCopies(worktree, manifest) : Effect.succeed([]);
    return { instructions: [], completeSetup: toSecondStage(restoration) };
  });

  return Worktrees.of({
    planWorktree: flow(planWorktree, provideDependencies),
    checkAvailable: (worktree) =>
      Effect.flatMap(store.readManifest(worktree), (manifest) => checkNotGone(worktree, manifest)),
    acquireWorktree: (worktree, options) =>
      acquireWorktree(worktree, options).pipe(
        Effect.mapError((error) => toCreationRefusal(worktree, error)),
        provideDependencies,
      ),
    retainWorktree: (worktree) =>
      Effect.addFinalizer(() => releaseWorktree(worktree)).pipe(
        Effect.andThen(store.acquireLease(worktree, "session")),
        Effect.ignore({ log: "Warn", message: "A worktree's lease could not be saved." }),
        provideDependencies,
      ),
    recordWrite: (worktree, path) =>
      Effect.mapError(
        isInside(path, worktree.path) ? store.appendWrittenPath(worktree, toRelativePath(worktree, path)) : Effect.void,
        ({ message }) =>
          new Refused({ problem: `The write to ${path} could not be recorded: ${message}.`, fix: "Try again." }),
      ),
    getCopyFilter: (worktree) =>
      Effect.map(store.readManifest(worktree), (manifest = DEFAULT_MANIFEST) => {
        const { isSupplied } = makeFileClassifier(worktree, manifest);
        return (path) => isInside(path, worktree.path) && isSupplied(toRelativePath(worktree, path));
      }),
    commitWorktree: flow(commitWorktree, provideDependencies),
    makeBranchInspector: Effect.map(
      provideDependencies(makeSurvey),
      (survey): BranchInspector =>
        (worktree) =>
          provideDependencies(getBranchState(survey, worktree)),
    ),
    saveWork: (worktree, save) => provideDependencies(saveWork(worktree, save)),
    discardWorktree: (worktree, options) => provideDependencies(discardWorktree(worktree, options)),
    makePruner: Effect.map(
      provideDependencies(makeSurvey),
      (survey): WorktreePruner =>
        (worktree, options) =>
          provideDependencies(pruneWorktree(survey, worktree, options)),
    ),
  });
});

export const layer: Layer.Layer<Worktrees, never, Dependencies | RuntimePaths> = Layer.provide(
  Layer.effect(Worktrees, make),
  storeLayer,
);

import { existsSync } from "node:fs";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import * as Layer from "effect/Layer";
import { RunStore } from "../services/RunStore.ts";
import { type BranchInspector, Worktrees } from "../services/Worktrees.ts";
import { type DiscardRequest, WorktreeWork } from "../services/WorktreeWork.ts";
import { Refused } from "../src/domain/Errors.ts";
import type { Run, Worktree } from "../src/domain/Run.ts";
import type { DiscardResult } from "../src/domain/worktrees/DiscardResult.ts";
import { isSettled } from "../src/shared/Status.ts";
import { addEarlierRuns, findRuns } from "./changes/EditSelection.ts";
import { checkParent, checkSettled } from "./changes/RestoreChecks.ts";
import { readSavedChanges } from "./changes/SavedChanges.ts";
import { groupByWorktree, saveUnrecordedEdits } from "./changes/UnrecordedEdits.ts";

const getState = Effect.fnUntraced(function* (run: Run, worktree: Worktree, inspectBranch: BranchInspector) {
  const saved = yield* Effect.forEach(yield* addEarlierRuns([run]), readSavedChanges);
  const edits = saved.flatMap((changes) => changes.edits).filter(({ path, originalPath }) => path !== originalPath);
  const branchState = yield* inspectBranch(worktree);
  const isApplied = edits.length > 0 && edits.every(({ status }) => status !== "unapplied");
  if (branchState === "merged") return branchState;
  if (isApplied) return "applied";
  if (branchState !== "removed") return branchState ?? "notApplied";
  // The checkout had the work when the worktree was removed: by `apply`, or else by a squash merge or the like.
  return saved.some(({ statuses }) => Object.keys(statuses).length > 0) ? "notApplied" : "merged";
});

const make = Effect.gen(function* () {
  const worktrees = yield* Worktrees;
  const provideServices = Effect.provideContext(
    Context.make(FileSystem, yield* FileSystem).pipe(Context.add(RunStore, yield* RunStore)),
  );

  const refreshWith = <R extends Run>(inspectBranch: BranchInspector, run: R): Effect.Effect<R> => {
    const { worktree } = run;
    if (worktree?.changed !== true || !isSettled(run)) return Effect.succeed(run);
    return getState(run, worktree, inspectBranch).pipe(
      Effect.map((state) => ({ ...run, worktree: { ...worktree, state } })),
      Effect.orElseSucceed(() => run),
      provideServices,
    );
  };

  const discard = Effect.fn("WorktreeWork.discard")(function* ({ id, paths = [], policy, force }: DiscardRequest) {
    if (paths.length > 0) {
      const fix = 'Leave out paths. To bring only some files, use "apply" with paths first.';
      return yield* new Refused({ problem: 'The action "discard" removes a whole worktree, and takes no paths.', fix });
    }
    yield* checkParent("discard", policy);
    const runs = (yield* findRuns(id)).filter(({ worktree }) => worktree !== undefined);
    if (runs.length === 0) {
      const fix = 'To take its changes out of the checkout, use "undo".';
      return yield* new Refused({ problem: `The id "${id.trim()}" has no worktree to discard.`, fix });
    }
    yield* checkSettled("discard", runs);
    const discarded = yield* Effect.forEach(groupByWorktree(runs), ([worktree, group]) => {
      const { path, branch } = worktree;
      const hadDirectory = existsSync(path);
      return Effect.map(
        worktrees.discardWorktree(worktree, {
          force,
          saveWork: (listing) => saveUnrecordedEdits(worktree, group, listing),
        }),
        (commit) => ({ path, branch, commit, ...(hadDirectory || commit ? {} : { wasAbsent: true }) }),
      );
    });
    const subagentIds = runs.map(({ subagentId }) => subagentId);
    return { action: "discard", subagentIds, worktrees: discarded } satisfies DiscardResult;
  }, provideServices);

  return WorktreeWork.of({
    discard,
    refreshRun: (run) => Effect.flatMap(worktrees.makeBranchInspector, (inspect) => refreshWith(inspect, run)),
    refreshRuns: (runs) =>
      Effect.flatMap(worktrees.makeBranchInspector, (inspect) =>
        Effect.forEach(runs, (run) => refreshWith(inspect, run)),
      ),
  });
});

export const layer: Layer.Layer<WorktreeWork, never, FileSystem | RunStore | Worktrees> = Layer.effect(
  WorktreeWork,
  make,
);

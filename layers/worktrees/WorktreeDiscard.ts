// Removes a worktree on request, after its work has been saved with its runs.
import * as Effect from "effect/Effect";
import type { DiscardOptions } from "../../services/Worktrees.ts";
import { Refused } from "../../src/domain/Errors.ts";
import type { Worktree } from "../../src/domain/Run.ts";
import { formatList } from "../../src/shared/Text.ts";
import { getBranchRef } from "./GitCommands.ts";
import { type Branches, makeSurvey } from "./Survey.ts";
import { exportWork } from "./WorkExport.ts";
import { removeWorktree } from "./WorktreeDirectory.ts";
import {
  checkNotCheckedOut,
  checkOtherCommits,
  keepForWork,
  proveWorkIsSaved,
  WorktreeKept,
} from "./WorktreeInspection.ts";
import { isAbsent } from "./WorktreeRemoval.ts";
import { DEFAULT_MANIFEST, type Manifest, WorktreeStore } from "./WorktreeStore.ts";

const FORCE_ADVICE = 'To delete it all the same, the user can run "ming discard" with --force.';

/** Fails unless all of the work is then in the saved changes, or somewhere else that lasts. */
const saveAllWork = Effect.fnUntraced(
  function* <R>(
    worktree: Worktree,
    { manifest, branches }: { readonly manifest: Manifest; readonly branches: Branches },
    saveWork: DiscardOptions<R>["saveWork"],
  ) {
    if (manifest.phase === "incomplete") return;
    const work = yield* exportWork(worktree, manifest);
    if (work === undefined) return yield* Effect.asVoid(proveWorkIsSaved(worktree, manifest, branches));
    const unsavedPaths = yield* saveWork(work.listing);
    if (unsavedPaths.length > 0) return yield* keepForWork(formatList(unsavedPaths, 5));
    yield* checkOtherCommits(worktree, branches, work.repositories);
  },
  (saving, { path }) =>
    Effect.mapError(saving, (error) =>
      error instanceof WorktreeKept
        ? new Refused({
            problem: `The worktree ${path} ${error.reason}. It cannot be saved with the run.`,
            fix: `Move that work elsewhere first. ${FORCE_ADVICE}`,
          })
        : new Refused({
            problem: `The work in ${path} could not be saved: ${error.message}`,
            fix: `Fix that error and try again. ${FORCE_ADVICE}`,
          }),
    ),
);

export const discardWorktree = Effect.fn("Worktrees.discardWorktree")(
  function* <R>(worktree: Worktree, { saveWork, force = false }: DiscardOptions<R>) {
    const store = yield* WorktreeStore;
    const checkNoTurn = Effect.flatMap(store.listLeaseOwners(worktree, "turn"), ([owner]) =>
      owner ? new WorktreeKept({ reason: `has a running subagent, in process ${owner.pid}` }) : Effect.void,
    );
    yield* checkNoTurn;
    yield* Effect.andThen(store.acquireLock(worktree), checkNoTurn);
    const manifest = (yield* store.readManifest(worktree)) ?? DEFAULT_MANIFEST;
    if (isAbsent(manifest)) return yield* Effect.as(store.updateManifest(worktree, { phase: "discarded" }), undefined);
    const branches = yield* (yield* makeSurvey).getBranches(worktree.repo);
    yield* checkNotCheckedOut(worktree, branches);
    const saving = saveAllWork(worktree, { manifest, branches }, saveWork);
    yield* force ? Effect.ignore(saving) : saving;
    const tip = branches.byRef.get(getBranchRef(worktree))?.commit;
    yield* removeWorktree(worktree, tip);
    yield* store.updateManifest(worktree, { phase: "discarded", tip: tip ?? manifest.tip });
    return tip;
  },
  Effect.scoped,
  (discarding, { path }) =>
    Effect.mapError(discarding, (error) => {
      if (error instanceof Refused) return error;
      return error instanceof WorktreeKept
        ? new Refused({ problem: `The worktree ${path} ${error.reason}.`, fix: "End that use, then discard it." })
        : new Refused({
            problem: `The worktree ${path} could not be removed: ${error.message}`,
            fix: "Fix that error and try again.",
          });
    }),
);

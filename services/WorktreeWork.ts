import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type { BadFile, Refused } from "../src/domain/Errors.ts";
import type { Run } from "../src/domain/Run.ts";
import type { DiscardResult } from "../src/domain/worktrees/DiscardResult.ts";
import type { RestoreRequest } from "./Changes.ts";

export interface DiscardRequest extends RestoreRequest {
  /** Whether work that cannot be saved is deleted. Only the user may set it. */
  readonly force?: boolean | undefined;
}

/** What has become of the work in runs' worktrees. `Changes` applies and undoes it. */
export class WorktreeWork extends Context.Service<
  WorktreeWork,
  {
    /** Returns `runs` with the present `worktree.state`, which Git or another process may have changed. */
    readonly refreshRuns: <R extends Run>(runs: ReadonlyArray<R>) => Effect.Effect<Array<R>>;
    readonly refreshRun: <R extends Run>(run: R) => Effect.Effect<R>;
    /** Saves the work with the run, then removes the worktree and the branch. For a batch, it does so for each run. */
    readonly discard: (request: DiscardRequest) => Effect.Effect<DiscardResult, Refused | BadFile>;
  }
>()("ming/WorktreeWork") {}

import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type { Refused } from "../src/domain/Errors.ts";
import type { Worktree } from "../src/domain/Run.ts";

export interface WorktreeRequest {
  readonly subagentId: string;
  readonly cwd: string;
  /** Whether it starts from the checkout as it is, not from `HEAD`. */
  readonly dirty?: boolean | undefined;
}

export interface AcquireOptions {
  /** The subagent's directory in the worktree. */
  readonly cwd: string;
  /** `subagents.worktreeSetupHook`. */
  readonly setupHook?: string | undefined;
  /** The run whose turn it is. */
  readonly subagentId?: string | undefined;
}

/** A worktree in which a session can open. Its other files may still be missing. */
export interface WorktreeTurn {
  /** What the subagent must be told about copied and missing files. Empty unless the worktree is being created. */
  readonly instructions: ReadonlyArray<string>;
  /** Checks out and copies the other files, and runs the hooks. Returns notes on what is missing. Run it once. */
  readonly completeSetup: Effect.Effect<ReadonlyArray<string>, Refused>;
}

/** The work in a worktree's directory. Paths are relative to it. */
export interface WorkListing {
  /** The runs that have had a turn in it, the latest last. */
  readonly subagentIds: ReadonlyArray<string>;
  /** The files that differ from the commit that it started at, deleted ones included. */
  readonly paths: ReadonlySet<string>;
  /** Those of `paths` that Git ignores and does not track. */
  readonly ignoredPaths: ReadonlySet<string>;
  /** Has each of `paths` as it was at the start, if it existed. */
  readonly baseDirectory: string;
  readonly isChangedByHook: (path: string) => boolean;
  /** Whether the file's present state is not work: it is a copy, or absent from a sparse checkout. */
  readonly isExcluded: (path: string) => boolean;
}

/** Saves the work with its runs, and returns the paths that it could not save. No turn can start meanwhile. */
export type WorkSaver<R> = (listing: WorkListing) => Effect.Effect<ReadonlyArray<string>, Error, R>;

export interface DiscardOptions<R> {
  readonly saveWork: WorkSaver<R>;
  /** Whether work that cannot be saved is deleted. */
  readonly force?: boolean | undefined;
}

export interface PruneOptions {
  readonly dryRun: boolean;
  /** Whether a run that is kept also uses the worktree. It is then only checked. */
  readonly isShared: boolean;
}

/** Returns why the worktree's runs must be kept, or undefined. A worktree that is kept loses its copies. */
export type WorktreePruner = (worktree: Worktree, options: PruneOptions) => Effect.Effect<string | undefined>;

/** `removed` means automatically, with its work in the checkout. Undefined if the branch exists and is not merged. */
export type BranchInspector = (worktree: Worktree) => Effect.Effect<"merged" | "discarded" | "removed" | undefined>;

/**
 * Git worktrees for subagents. One is removed when its last lease ends or its runs are pruned, and only if all of its
 * work is on a branch of the user's or in the checkout, and no process is using it.
 */
export class Worktrees extends Context.Service<
  Worktrees,
  {
    /**
     * Computes a subagent's worktree, and the directory in it that corresponds to `cwd`. It creates no file or ref.
     * Refuses a `cwd` outside Git, and a repository with no commit.
     */
    readonly planWorktree: (
      request: WorktreeRequest,
    ) => Effect.Effect<{ readonly worktree: Worktree; readonly cwd: string }, Refused>;
    /** Refuses a worktree that was discarded, or removed by the user. */
    readonly checkAvailable: (worktree: Worktree) => Effect.Effect<void, Refused>;
    /**
     * Leases the worktree for a turn, and creates it if it is new or was removed automatically. If the scope closes
     * before `completeSetup` has succeeded, what was created is removed.
     */
    readonly acquireWorktree: (
      worktree: Worktree,
      options: AcquireOptions,
    ) => Effect.Effect<WorktreeTurn, Refused, Scope.Scope>;
    /** Leases an acquired worktree for a session. */
    readonly retainWorktree: (worktree: Worktree) => Effect.Effect<void, never, Scope.Scope>;
    /** Records that `edit` or `write` is about to change the absolute `path`, which makes it work even in a copy. */
    readonly recordWrite: (worktree: Worktree, path: string) => Effect.Effect<void, Refused>;
    /** Returns a predicate for the absolute paths that are not work when a command changes them, such as copies. */
    readonly getCopyFilter: (worktree: Worktree) => Effect.Effect<(path: string) => boolean>;
    /** Commits the work. Returns `worktree` with the outcome. */
    readonly commitWorktree: (worktree: Worktree, message: string) => Effect.Effect<Worktree>;
    /** An inspector reads each repository's branches once. */
    readonly makeBranchInspector: Effect.Effect<BranchInspector>;
    /** Does nothing if the directory is gone, or has been switched to a commit without the work. */
    readonly saveWork: <R>(worktree: Worktree, save: WorkSaver<R>) => Effect.Effect<ReadonlyArray<string>, Error, R>;
    /** Saves the work, then removes the directory and the branch. Returns the commit that the branch had. */
    readonly discardWorktree: <R>(
      worktree: Worktree,
      options: DiscardOptions<R>,
    ) => Effect.Effect<string | undefined, Refused, R>;
    /** A pruner reads each repository's branches once, so its cost for each worktree is constant. */
    readonly makePruner: Effect.Effect<WorktreePruner>;
  }
>()("ming/Worktrees") {}

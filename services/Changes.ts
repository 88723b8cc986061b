import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type { ChangeDiff, RestoreResult } from "../src/domain/changes/ChangeResults.ts";
import type { Claim } from "../src/domain/Claim.ts";
import type { BadFile, Refused } from "../src/domain/Errors.ts";
import type { Receipt, Worktree } from "../src/domain/Run.ts";
import type { Access, CallOutcome } from "../src/domain/WorkerProtocol.ts";
import type { PolicyContext } from "./Capabilities.ts";

/** A subagent that has a tool that may write. The same object is passed for each of its turns. */
export interface Writer {
  readonly subagentId: string;
  readonly cwd: string;
  /** Whether it can run commands, so that a checkpoint is worth starting before its first call. */
  readonly hasShell: boolean;
  /** Set for a role with `writeScope: none`. */
  readonly isReadOnly?: boolean | undefined;
  readonly claim?: Claim | undefined;
  /** Set if it works in a worktree of its own, not in the user's checkout. */
  readonly worktree?: Worktree | undefined;
}

export interface WriterTurn {
  /** Starts a checkpoint in the background, for a command that the model has begun to write. */
  readonly prepareCall: Effect.Effect<void>;
  /**
   * Called before each call that may write. Refuses a Git command that would lose another author's work. Otherwise
   * returns once the files that the call may change are stored.
   */
  readonly beginCall: (callId: string, access: Access) => Effect.Effect<void, Refused>;
  /** Returns a note for the call's result, if the call changed files outside the write scope. Idempotent. */
  readonly endCall: (callId: string, outcome?: CallOutcome) => Effect.Effect<string | undefined>;
  /** Ends every open call and saves the turn's changes. It never fails, and never modifies the checkout. */
  readonly receipt: Effect.Effect<Receipt>;
}

export interface ChangeSelection {
  /** A subagent id, a batch id, or a unique prefix of either. */
  readonly id: string;
  /** Files or directories, absolute or relative to the subagent's directory. They may name unattributed files. */
  readonly paths?: ReadonlyArray<string> | undefined;
}

export interface DiffRequest extends ChangeSelection {
  /** Unlimited by default. With 0, no patch is computed. */
  readonly maxPatchBytes?: number;
}

export interface RestoreRequest extends ChangeSelection {
  /** Set when a model or the console asks: a read-only parent is refused. */
  readonly policy?: Pick<PolicyContext, "parent" | "settings"> | undefined;
}

/** Counts of the files that `undo` and `apply` would act on. */
export interface ChangeState {
  readonly appliedFileCount: number;
  readonly unappliedFileCount: number;
}

/**
 * Attributes file changes to the subagents that made them, saves them with the run, and takes them out or puts them
 * back. The changes in a worktree count as not applied: `apply` merges them into `worktree.repo`.
 */
export class Changes extends Context.Service<
  Changes,
  {
    /**
     * Counts the writer as active until the scope closes. `turnNumber` counts from 1. A change to a path for which
     * `isCopy` holds is recorded only if `edit` or `write` made it.
     */
    readonly beginTurn: (
      writer: Writer,
      turnNumber: number,
      isCopy?: (path: string) => boolean,
    ) => Effect.Effect<WriterTurn, never, Scope.Scope>;
    /** The parent is about to write or to run a command. */
    readonly beginParentCall: (callId: string, access: Access) => Effect.Effect<void>;
    readonly endParentCall: (callId: string) => Effect.Effect<void>;
    /** The changes of all turns. It works for a running subagent, and without the checkout. */
    readonly getDiff: (request: DiffRequest) => Effect.Effect<ChangeDiff, Refused | BadFile>;
    /** Starts no process. Both counts are 0 for a run without saved changes. */
    readonly getState: (subagentId: string) => Effect.Effect<ChangeState, Refused | BadFile>;
    /** A conflict is a result with `conflicts`, not an error. */
    readonly undo: (request: RestoreRequest) => Effect.Effect<RestoreResult, Refused | BadFile>;
    readonly apply: (request: RestoreRequest) => Effect.Effect<RestoreResult, Refused | BadFile>;
  }
>()("ming/Changes") {}

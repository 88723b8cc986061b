// What the checks of the Git command guard share.
import type * as Effect from "effect/Effect";
import type { Writer } from "../../../services/Changes.ts";
import type { Git } from "../../../services/Git.ts";
import { Refused } from "../../../src/domain/Errors.ts";
import type { GitInvocation } from "../../../src/domain/git/GitInvocation.ts";
import type { RefChange } from "../../../src/domain/Run.ts";

/** What one writer has done, in all its turns. */
export interface CommandHistory {
  /** When its commands ran, in milliseconds since the epoch. */
  readonly intervals: Array<{ readonly startedAt: number; readonly endedAt: number }>;
  /** The absolute paths that it has staged by name. */
  readonly stagedPaths: Set<string>;
}

export interface GuardContext {
  readonly git: Git["Service"];
  readonly writer: Writer;
  readonly cwd: string;
  readonly home: string;
  readonly history: CommandHistory;
  /** Whether another subagent is active in the checkout `root`. */
  readonly hasOtherWriters: (root: string) => boolean;
  /** The absolute paths of the files whose uncommitted edits are all the writer's. */
  readonly findOwnedPaths: Effect.Effect<ReadonlySet<string>>;
  /** The moves of `HEAD` and of branches that the writer made, in order. */
  readonly listRefChanges: Effect.Effect<ReadonlyArray<RefChange>>;
}

/** A Git command, and where it would run. */
export interface LocatedInvocation {
  readonly invocation: GitInvocation;
  readonly directory: string;
  readonly root: string;
}

export const QUERY_OPTIONS = { timeout: "1 minute" } as const;

export const makeRefusal = ({ invocation }: LocatedInvocation, consequence: string, fix: string): Refused =>
  new Refused({ problem: `The command was not run: \`git ${invocation.subcommand}\` would ${consequence}.`, fix });

export const isDuringOwnCommand = ({ history }: GuardContext, timestampMs: number): boolean =>
  history.intervals.some(({ startedAt, endedAt }) => timestampMs >= startedAt && timestampMs <= endedAt);

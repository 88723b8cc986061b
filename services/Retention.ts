import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type { BadFile } from "../src/domain/Errors.ts";

export interface Pruned {
  readonly removed: ReadonlyArray<string>;
  readonly kept: ReadonlyArray<{ readonly subagentId: string; readonly reason: string }>;
}

/** Removes stored runs. It keeps a run that is live, is in a newer format, or has a worktree with unmerged work. */
export class Retention extends Context.Service<
  Retention,
  {
    /** Removes the runs that are older than `minutes`, which defaults to `retainCompletedMinutes`. */
    readonly prune: (options?: {
      readonly dryRun?: boolean;
      readonly minutes?: number | undefined;
    }) => Effect.Effect<Pruned, BadFile>;
    /** Removes these runs, whatever their age. */
    readonly remove: (subagentIds: ReadonlyArray<string>) => Effect.Effect<Pruned>;
  }
>()("ming/Retention") {}

import * as Array from "effect/Array";
import * as Effect from "effect/Effect";
import { constUndefined } from "effect/Function";
import * as Layer from "effect/Layer";
import * as Result from "effect/Result";
import { BatchStore } from "../services/BatchStore.ts";
import { Checkpoints } from "../services/Checkpoints.ts";
import { Config } from "../services/Config.ts";
import { type Pruned, Retention } from "../services/Retention.ts";
import { RunStore } from "../services/RunStore.ts";
import { Worktrees } from "../services/Worktrees.ts";
import type { Run } from "../src/domain/Run.ts";

/** Pruning one worktree takes about ten Git processes, one after another. */
const WORKTREE_CONCURRENCY = 4;

interface RemovalOptions {
  readonly dryRun: boolean;
}

export const layer: Layer.Layer<Retention, never, BatchStore | Checkpoints | Config | RunStore | Worktrees> =
  Layer.effect(
    Retention,
    Effect.gen(function* () {
      const batchStore = yield* BatchStore;
      const checkpoints = yield* Checkpoints;
      const config = yield* Config;
      const store = yield* RunStore;
      const worktrees = yield* Worktrees;

      const findRun = (subagentId: string): Effect.Effect<Run | undefined> =>
        Effect.orElseSucceed(store.read(subagentId), () => undefined);

      /** Returns why the run cannot be removed, or undefined. */
      const removeRun = (subagentId: string, options: RemovalOptions): Effect.Effect<string | undefined> =>
        Effect.match(store.remove(subagentId, options), {
          onFailure: ({ problem }) => problem,
          onSuccess: constUndefined,
        });

      /** Prunes each worktree of `runs` once. Returns why it is kept, by its path. */
      const pruneWorktrees = Effect.fnUntraced(function* (runs: ReadonlyArray<Run>, { dryRun }: RemovalOptions) {
        const worktreesByPath = new Map(runs.flatMap(({ worktree }) => (worktree ? [[worktree.path, worktree]] : [])));
        if (worktreesByPath.size === 0) return new Map<string, string | undefined>();
        const prunedIds = new Set(runs.map(({ subagentId }) => subagentId));
        const otherRuns = yield* Effect.forEach(
          (yield* store.ids).filter((id) => !prunedIds.has(id)),
          findRun,
        );
        const sharedPaths = new Set(otherRuns.map((run) => run?.worktree?.path));
        const pruneWorktree = yield* worktrees.makePruner;
        const reasons = yield* Effect.forEach(
          worktreesByPath,
          ([path, worktree]) =>
            Effect.map(
              pruneWorktree(worktree, { dryRun, isShared: sharedPaths.has(path) }),
              (reason) => [path, reason] as const,
            ),
          { concurrency: WORKTREE_CONCURRENCY },
        );
        return new Map(reasons);
      });

      const removeRuns = Effect.fn("Retention.remove")(function* (
        subagentIds: ReadonlyArray<string>,
        options: RemovalOptions,
      ): Effect.fn.Return<Pruned> {
        const candidates = yield* Effect.forEach(subagentIds, (subagentId) =>
          Effect.all({
            subagentId: Effect.succeed(subagentId),
            run: findRun(subagentId),
            refusal: removeRun(subagentId, { dryRun: true }),
          }),
        );
        const removableRuns = candidates.flatMap(({ run, refusal }) => (run && refusal === undefined ? [run] : []));
        const worktreeReasons = yield* pruneWorktrees(removableRuns, options);
        const results = yield* Effect.forEach(
          candidates,
          Effect.fnUntraced(function* ({ subagentId, run, refusal }) {
            const worktreeReason = run?.worktree && worktreeReasons.get(run.worktree.path);
            const reason = refusal ?? worktreeReason ?? (yield* removeRun(subagentId, options));
            return reason === undefined ? Result.succeed(subagentId) : Result.fail({ subagentId, reason });
          }),
        );
        if (!options.dryRun) yield* batchStore.removeOrphans(removableRuns.flatMap(({ batchId }) => batchId ?? []));
        return { removed: Array.getSuccesses(results), kept: Array.getFailures(results) };
      });

      return Retention.of({
        remove: (subagentIds) => removeRuns(subagentIds, { dryRun: false }),
        prune: Effect.fn("Retention.prune")(function* ({ minutes, dryRun = false } = {}) {
          const retentionMinutes = minutes ?? (yield* config.loadSettings(false)).retainCompletedMinutes;
          if (!dryRun) yield* checkpoints.pruneStores(retentionMinutes);
          return yield* removeRuns(yield* store.expired(retentionMinutes), { dryRun });
        }),
      });
    }),
  );

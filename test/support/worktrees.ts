// Runs the real Worktrees service on a temporary repository. A turn is a scope, as in the subagent's actor.
import { existsSync } from "node:fs";
import { join } from "node:path";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Layer from "effect/Layer";
import * as Scope from "effect/Scope";
import * as CheckpointsLayer from "../../layers/Checkpoints.ts";
import * as WorktreesLayer from "../../layers/Worktrees.ts";
import { RuntimePaths } from "../../services/RuntimePaths.ts";
import { Worktrees } from "../../services/Worktrees.ts";
import type { Worktree } from "../../src/domain/Run.ts";
import { type Files, writeFiles } from "./fixture.ts";
import { gitLayer, useRepository } from "./repository.ts";

export const DEFAULT_FILES = { "a.txt": "a\n", "src/b.txt": "b\n", ".gitignore": "*.log\n.env*\nnode_modules/\n" };

/** Two services with one `root` behave as two processes. */
export const makeWorktrees = (root: string) => {
  const paths = { cwd: root, home: root, agentDir: root, packageDir: root, pi: [], argv: [], launchDir: root };
  const layer = WorktreesLayer.layer.pipe(
    Layer.provide(CheckpointsLayer.layer),
    Layer.provide([gitLayer, Layer.succeed(RuntimePaths, paths)]),
  );
  return Effect.map(Layer.build(Layer.fresh(layer)), Context.get(Worktrees));
};

interface OpenOptions {
  readonly id?: string;
  readonly cwd?: string;
  readonly dirty?: boolean;
  readonly setupHook?: string;
}

export const useWorktrees = Effect.fnUntraced(function* (files: Files = DEFAULT_FILES) {
  const repository = useRepository(files);
  const { root, repo, runShell } = repository;
  const worktrees = yield* makeWorktrees(root);

  const beginTurn = Effect.fnUntraced(function* (worktree: Worktree, cwd = worktree.path, setupHook?: string) {
    const scope = yield* Scope.make();
    const closeScope = Scope.close(scope, Exit.void);
    const { instructions, notes } = yield* worktrees.acquireWorktree(worktree, { cwd, setupHook }).pipe(
      Effect.flatMap((turn) => Effect.map(turn.completeSetup, (notes) => ({ ...turn, notes }))),
      Scope.provide(scope),
      Effect.onError(() => closeScope),
    );
    const commit = worktrees.commitWorktree(worktree, "Work");
    return {
      worktree,
      cwd,
      instructions: instructions.join("\n"),
      notes,
      commit,
      closeScope,
      endTurn: Effect.tap(commit, closeScope),
      runInWorktree: (script: string) => runShell(script, worktree.path),
      /** As the `write` tool does. */
      writeFile: (path: string, content: string) =>
        Effect.map(worktrees.recordWrite(worktree, join(worktree.path, path)), () =>
          writeFiles(worktree.path, { [path]: content }),
        ),
    };
  });

  const openWorktree = ({ id = "0000aaaa", cwd = repo, dirty, setupHook }: OpenOptions = {}) =>
    Effect.flatMap(worktrees.planWorktree({ subagentId: id, cwd, dirty }), (plan) =>
      beginTurn(plan.worktree, plan.cwd, setupHook),
    );

  return {
    ...repository,
    worktrees,
    beginTurn,
    openWorktree,
    /** Returns why the worktree is kept. */
    pruneWorktree: (worktree: Worktree) =>
      Effect.flatMap(worktrees.makePruner, (prune) => prune(worktree, { dryRun: false, isShared: false })),
    listRemnants: () => [
      ...runShell("git branch --list 'subagent/*'; git worktree list | tail -n +2").split("\n").filter(Boolean),
      ...(existsSync(`${repo}-worktrees`) ? ["directory"] : []),
    ],
    /** Commits a submodule with `lib.js`. Its remote is then deleted, so that nothing can be fetched. */
    addSubmodule: (path = "vendor/lib") =>
      runShell(`git init -q ../origin; (cd ../origin; echo lib > lib.js; git add .; git commit -qm Lib)
        git -c protocol.file.allow=always submodule add -q ../origin ${path}; git commit -qm Submodule; rm -rf ../origin`),
  };
});

// Plans the mounts of each command of one session, from its write scope and the current files.
import { homedir, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import * as Effect from "effect/Effect";
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner";
import type { GitFailed } from "../../domain/git/GitFailed.ts";
import * as MountPlan from "../../domain/sandbox/MountPlan.ts";
import type { SandboxSpec } from "../../domain/sandbox/SandboxSpec.ts";
import { findCheckoutRoot, getCommonDirectory, getGitDirectory, isCheckoutRoot } from "../../platform/GitRepository.ts";
import { isInside, lstatPath, resolveRealPath } from "../../shared/Paths.ts";
import { mergeLayouts, readCheckoutLayout, readDirectory } from "./CheckoutLayout.ts";

export interface CommandPlan extends MountPlan.MountPlan {
  /** Call it when the command has ended. The entries that appeared meanwhile stay writable for later commands. */
  readonly recordCreatedEntries: () => void;
}

export interface MountPlanner {
  /** `claimedPaths` are the write claims of other tasks. */
  readonly planCommand: (
    claimedPaths: ReadonlyArray<string>,
  ) => Effect.Effect<CommandPlan, GitFailed, ChildProcessSpawner>;
  readonly clearCache: () => void;
}

export interface MountPlannerOptions {
  readonly sandbox: SandboxSpec;
  readonly cwd: string;
  readonly projectDirectory: string;
  readonly agentDir: string;
}

const toEntries = (paths: ReadonlyArray<string>): Array<MountPlan.FileEntry> =>
  paths.flatMap((path) => {
    const stats = lstatPath(path);
    return stats?.isFile() || stats?.isDirectory() ? { path, isDirectory: stats.isDirectory() } : [];
  });

/** Remote-tracking branches and the object database stay writable, so `git fetch` works. */
const listGitMounts = (root: string): Array<MountPlan.Mount> =>
  [
    join(getGitDirectory(root), "index"),
    join(getGitDirectory(root), "HEAD"),
    join(getCommonDirectory(root), "refs", "heads"),
  ].map((path) => ({ path, writablePaths: [] }));

export const makeMountPlanner = ({ sandbox, cwd, projectDirectory, agentDir }: MountPlannerOptions): MountPlanner => {
  const { scopePaths, worktree } = sandbox;
  const [home, temporaryDirectory] = [resolveRealPath(homedir()), resolveRealPath(tmpdir())];
  const sharedPaths = [temporaryDirectory, resolveRealPath(agentDir), join(home, ".cache"), join(home, ".npm")];
  const createdPaths = new Set<string>();
  const layouts = new Map<string, MountPlan.CheckoutLayout>();
  const knownPaths = new Set<string>();

  /** The checkouts of `cwd` and of the project. The home and temporary directories count only as repositories. */
  const findRoots = (): Array<string> => {
    const roots = (worktree ? [cwd] : [cwd, projectDirectory])
      .map((directory) => resolveRealPath(directory))
      .map((directory) => findCheckoutRoot(directory) ?? directory);
    return [...new Set(roots)].filter(
      (root) => isCheckoutRoot(root) || !(isInside(home, root) || isInside(temporaryDirectory, root)),
    );
  };
  const listSharedPaths = (root: string): Array<string> =>
    sharedPaths.filter((path) => path !== root && isInside(path, root));

  const getLayout = Effect.fnUntraced(function* (root: string) {
    const layout = layouts.get(root) ?? (yield* readCheckoutLayout(root));
    layouts.set(root, layout);
    return layout;
  });

  const buildPlan = Effect.fnUntraced(function* (claimedPaths: ReadonlyArray<string>) {
    const scopeRoots = scopePaths === undefined ? [] : findRoots();
    // The main checkout is read-only as a whole.
    const claims = toEntries(claimedPaths.filter((path) => !worktree || !isInside(path, worktree.repo)));
    const claimRoots = claims.flatMap(({ path, isDirectory }) => (isDirectory ? (findCheckoutRoot(path) ?? path) : []));
    const layout = mergeLayouts(yield* Effect.forEach(new Set([...scopeRoots, ...claimRoots]), getLayout));
    const entriesByDirectory = new Map<string, Array<MountPlan.FileEntry>>();
    const findMounts = (targets: Array<MountPlan.FileEntry>, writablePaths: Array<string>): Array<MountPlan.Mount> =>
      MountPlan.findMounts({
        targets,
        writablePaths,
        layout,
        readDirectory: (directory) => entriesByDirectory.getOrInsertComputed(directory, readDirectory),
      });
    const mainCheckoutMounts = (worktree ? [worktree] : []).map(({ repo, path }) => ({
      path: repo,
      writablePaths: [getCommonDirectory(repo), path, ...listSharedPaths(repo)].filter((kept) => isInside(kept, repo)),
    }));
    const ownPaths = [...(scopePaths ?? []), ...scopeRoots.flatMap(listSharedPaths), ...createdPaths];
    const scopeMounts = findMounts(toEntries(scopeRoots), ownPaths);
    // A claimed file is protected even where a build may write, so it needs no mount only inside a read-only directory.
    const isProtected = MountPlan.makeReadOnlyPredicate(scopeMounts);
    const claimMounts = findMounts(
      claims.filter(({ path }) => !isProtected(dirname(path))),
      [],
    );
    const gitMounts = sandbox.isGitReadOnly ? layout.repositories.filter(isCheckoutRoot).flatMap(listGitMounts) : [];
    return { mounts: [...mainCheckoutMounts, ...gitMounts, ...claimMounts, ...scopeMounts], entriesByDirectory };
  });

  const planCommand = Effect.fnUntraced(function* (claimedPaths: ReadonlyArray<string>) {
    const isCached = layouts.size > 0;
    let plan = yield* buildPlan(claimedPaths);
    // Only Git knows whether a new entry is ignored.
    if (isCached && plan.mounts.some(({ path }) => !knownPaths.has(path))) {
      layouts.clear();
      plan = yield* buildPlan(claimedPaths);
    }
    for (const { path } of plan.mounts) knownPaths.add(path);
    const recordCreatedEntries = (): void => {
      for (const [directory, entries] of plan.entriesByDirectory) {
        const previousPaths = new Set(entries.map(({ path }) => path));
        for (const { path } of readDirectory(directory)) if (!previousPaths.has(path)) createdPaths.add(path);
      }
    };
    return { ...MountPlan.limitMounts(plan.mounts), recordCreatedEntries };
  });

  return { planCommand, clearCache: () => layouts.clear() };
};

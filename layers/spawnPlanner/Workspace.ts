// Decides where a subagent works: in a directory, in a new worktree, or in the worktree of an earlier run.
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import { Worktrees } from "../../services/Worktrees.ts";
import { Refused } from "../../src/domain/Errors.ts";
import { inheritWorktree, type Run } from "../../src/domain/Run.ts";
import type { SpawnRequest } from "../../src/domain/SpawnRequest.ts";
import { resolveCwd, resolveSourceCwd } from "./RequestPaths.ts";

export interface WorkspaceOrigin {
  readonly request: SpawnRequest;
  /** The resumed or continued run. */
  readonly source: Run | undefined;
  readonly isContinuation: boolean;
  readonly parentCwd: string;
}

const isAccessible = (path: string): Effect.Effect<boolean, never, FileSystem.FileSystem> =>
  FileSystem.FileSystem.use((fs) => Effect.isSuccess(fs.access(path)));

/** A resumed subagent also gets a new worktree if that of `source` had no work, and has been removed. */
const needsNewWorktree = Effect.fnUntraced(function* ({ request, source, isContinuation }: WorkspaceOrigin) {
  if (request.worktree === true) return true;
  if (isContinuation || request.cwd !== undefined || source?.worktree === undefined) return false;
  return !source.worktree.changed && !(yield* isAccessible(source.worktree.path));
});

/** The working directory or, for a new worktree, the directory that it is created from. */
export const resolveBaseDirectory = Effect.fnUntraced(function* (origin: WorkspaceOrigin) {
  const worktrees = yield* Worktrees;
  const { request, source, parentCwd } = origin;
  if (request.cwd !== undefined && request.worktree) {
    return yield* new Refused({
      problem: "A worktree and a cwd cannot be used together.",
      fix: "Leave one of them out.",
    });
  }
  if (request.cwd !== undefined) return yield* resolveCwd(request.cwd, parentCwd);
  if (source === undefined) return parentCwd;
  if (source.worktree === undefined) return yield* resolveSourceCwd(source, parentCwd);
  if (yield* needsNewWorktree(origin)) return parentCwd;
  return yield* Effect.as(worktrees.checkAvailable(source.worktree), source.cwd);
});

/** The new worktree of a resumed subagent starts from the commits of `source`, to which its transcript refers. */
const planNewWorktree = Effect.fnUntraced(function* (
  { request, source }: WorkspaceOrigin,
  subagentId: string,
  cwd: string,
) {
  const worktrees = yield* Worktrees;
  if (!source?.worktree?.changed || !(yield* isAccessible(source.cwd))) {
    const dirty = request.worktree ? request.dirty : source?.worktree?.dirty;
    return yield* worktrees.planWorktree({ subagentId, cwd, dirty });
  }
  const plan = yield* worktrees.planWorktree({ subagentId, cwd });
  const start = (yield* worktrees.planWorktree({ subagentId, cwd: source.cwd })).worktree.base;
  const { base, dirty, sourceBranch, earlierRunIds } = inheritWorktree(source.subagentId, source.worktree);
  const leftBehind = plan.worktree.leftBehind && !dirty;
  return { ...plan, worktree: { ...plan.worktree, base, start, dirty, sourceBranch, earlierRunIds, leftBehind } };
});

export const planWorkspace = Effect.fnUntraced(function* (
  origin: WorkspaceOrigin,
  options: { readonly subagentId: string; readonly baseDirectory: string; readonly isRoleIsolated: boolean },
) {
  const { request, source, isContinuation } = origin;
  const { subagentId, baseDirectory: cwd } = options;
  const isWorktreeRequired = yield* needsNewWorktree(origin);
  if (request.cwd === undefined && !isWorktreeRequired && source?.worktree) {
    const worktree = isContinuation ? source.worktree : inheritWorktree(source.subagentId, source.worktree);
    return { worktree, cwd, isInherited: true };
  }
  if (isWorktreeRequired || (options.isRoleIsolated && request.cwd === undefined)) {
    return { ...(yield* planNewWorktree(origin, subagentId, cwd)), isInherited: false };
  }
  return { worktree: undefined, cwd, isInherited: false };
});

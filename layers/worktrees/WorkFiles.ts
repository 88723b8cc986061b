// Lists the files and repositories that hold a worktree's work. It changes nothing.
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import type { PlatformError } from "effect/PlatformError";
import type { Git } from "../../services/Git.ts";
import type { GitFailed } from "../../src/domain/git/GitFailed.ts";
import type { Worktree } from "../../src/domain/Run.ts";
import { isCheckoutRoot } from "../../src/platform/GitRepository.ts";
import { lstatPath } from "../../src/shared/Paths.ts";
import { getFullStatus, listGitlinks, listRecords, runGit } from "./GitCommands.ts";
import type { FileClassifier } from "./WorktreeFiles.ts";

/** `path` is relative to the worktree. */
export interface WorkFile {
  readonly path: string;
  /** The repository and the commit that may have its content before the change, and its path there. */
  readonly origin?: { readonly root: string; readonly commit: string; readonly path: string } | undefined;
  /** Whether the worktree's `HEAD` has the file as it is. */
  readonly isCommitted?: boolean;
}

/** A submodule, which has a `startCommit`, or a nested repository. */
export interface NestedRepository {
  readonly path: string;
  readonly startCommit?: string;
}

type Traversal = Effect.fn.Return<void, GitFailed | PlatformError, Git | FileSystem.FileSystem>;

/** Lists the files that differ from `sinceCommit`, each once. */
export const listWorkFiles = Effect.fnUntraced(function* (
  worktree: Worktree,
  { isWork }: FileClassifier,
  sinceCommit: string,
) {
  const fs = yield* FileSystem.FileSystem;
  const files = new Map<string, WorkFile>();
  const repositories: Array<NestedRepository> = [];

  /** Adds every file at or below `path`. */
  const addAllFiles = Effect.fnUntraced(function* (path: string): Traversal {
    const directory = join(worktree.path, path);
    if (!lstatPath(directory)?.isDirectory()) return void files.set(path, { path, origin: files.get(path)?.origin });
    const isRepository = isCheckoutRoot(directory);
    if (isRepository) repositories.push({ path });
    for (const name of yield* fs.readDirectory(directory)) {
      const childPath = `${path}/${name}`;
      if (isRepository && name === ".git") continue;
      if (isWork({ _tag: "Ignored", path: childPath })) yield* addAllFiles(childPath);
    }
  });

  /** Adds the changes since `commit` in the repository at `prefix`, which is empty or ends with `/`. */
  const addChangedFiles = Effect.fnUntraced(function* (prefix: string, commit: string): Traversal {
    const root = resolve(worktree.path, prefix);
    const diffArgs = ["diff-tree", "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none"];
    const [{ entries }, committedPaths, gitlinks] = yield* Effect.all(
      [getFullStatus(root), listRecords(root, [...diffArgs, commit, "HEAD", "--"]), listGitlinks(root)],
      { concurrency: "unbounded" },
    );
    const committedEntries = committedPaths.map((path) => ({ _tag: "Committed" as const, path }));
    for (const { _tag, path: innerPath } of [...committedEntries, ...entries]) {
      const path = prefix + innerPath;
      if (gitlinks.has(innerPath) || !isWork({ _tag, path })) continue;
      const isCommitted = _tag === "Committed" && prefix === "";
      if (_tag === "Untracked" || _tag === "Ignored") yield* addAllFiles(path.replace(/\/$/, ""));
      else files.set(path, { path, origin: { root, commit, path: innerPath }, isCommitted });
    }
    for (const innerPath of gitlinks.keys()) {
      const path = prefix + innerPath;
      const revParseArgs = ["rev-parse", "--quiet", "--verify", `${commit}:${innerPath}`];
      const startCommit = yield* runGit(root, revParseArgs, { acceptedExitCodes: [1] });
      if (startCommit !== "" && isCheckoutRoot(join(root, innerPath))) {
        repositories.push({ path, startCommit });
        yield* addChangedFiles(`${path}/`, startCommit);
      } else if (existsSync(join(root, innerPath))) {
        yield* addAllFiles(path);
      }
    }
  });

  yield* addChangedFiles("", sinceCommit);
  return { files: [...files.values()], repositories };
});

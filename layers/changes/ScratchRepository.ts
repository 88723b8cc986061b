// A temporary Git directory in which saved versions are compared and merged.
import { join } from "node:path";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import type * as Scope from "effect/Scope";
import type { CheckpointFailed } from "../../services/Checkpoints.ts";
import { Git } from "../../services/Git.ts";
import { quoteFileName } from "../../src/domain/changes/FileName.ts";
import { toCheckpointFailed, tryFileOperation } from "../checkpoints/FileAccess.ts";
import * as PrivateRepository from "../checkpoints/PrivateRepository.ts";

/** Entries by tree path. An undefined entry is left out. */
export type TreeFiles = ReadonlyArray<readonly [string, PrivateRepository.TreeEntry | undefined]>;

export interface ScratchRepository {
  readonly runGit: PrivateRepository.RunGit;
  readonly directory: string;
  readonly objectDirectory: string;
  /** Creates a branch for each tree, named by its key. The others are children of the first. */
  readonly commitTrees: (trees: Readonly<Record<string, TreeFiles>>) => Effect.Effect<void, CheckpointFailed>;
}

/** Git refuses a tree path that is absolute or that has a `.git` component. */
export const toTreePath = (path: string): string =>
  path
    .split(process.platform === "win32" ? /[/\\]/ : "/")
    .filter((name) => name !== "")
    .map((name) => name.replace(/^\.git$/i, "[$&]"))
    .join("/");

const formatCommit = (branch: string, parent: string | undefined, files: TreeFiles): Array<string> => [
  `reset refs/heads/${branch}`,
  `commit refs/heads/${branch}`,
  "committer ming <> 0 +0000",
  `data ${branch.length}\n${branch}`,
  ...(parent === undefined ? [] : [`from refs/heads/${parent}`, "deleteall"]),
  ...files.flatMap(([path, entry]) => (entry ? [`M ${entry.gitMode} ${entry.objectId} ${quoteFileName(path)}`] : [])),
  "",
];

export const makeScratchRepository = Effect.fnUntraced(function* (
  objectDirectories: ReadonlyArray<string>,
): Effect.fn.Return<ScratchRepository, CheckpointFailed, FileSystem | Git | Scope.Scope> {
  const fs = yield* FileSystem;
  const git = yield* Git;
  const directory = yield* Effect.mapError(fs.makeTempDirectoryScoped({ prefix: "ming-merge-" }), toCheckpointFailed);
  yield* tryFileOperation(() => PrivateRepository.initializeRepository(directory));
  const runGit = PrivateRepository.makeGitRunner(git, {
    gitDirectory: directory,
    cwd: directory,
    env: PrivateRepository.getAlternatesEnvironment(objectDirectories),
    // Without it, a small import starts `git unpack-objects`.
    config: { "fastimport.unpackLimit": "0" },
  });
  return {
    runGit,
    directory,
    objectDirectory: join(directory, "objects"),
    commitTrees: (trees) => {
      const [baseBranch] = Object.keys(trees);
      const lines = Object.entries(trees).flatMap(([branch, files]) =>
        formatCommit(branch, branch === baseBranch ? undefined : baseBranch, files),
      );
      return Effect.asVoid(runGit(["fast-import", "--quiet", "--force"], { input: `${lines.join("\n")}\n` }));
    },
  };
});

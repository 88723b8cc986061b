// Describes a worktree's work to `Changes`, which saves the part that no tool call recorded.
import { join } from "node:path";
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import type { WorkListing } from "../../services/Worktrees.ts";
import { joinNullSeparated } from "../../src/domain/changes/FileName.ts";
import type { Worktree } from "../../src/domain/Run.ts";
import { isBeyondSymlink, lstatFile } from "../checkpoints/FileAccess.ts";
import { findCommit, getBranchRef, getNoHookArgs, GITLINK_MODE, listRecords, runGit } from "./GitCommands.ts";
import { listWorkFiles, type WorkFile } from "./WorkFiles.ts";
import { hasGitFile } from "./WorktreeDirectory.ts";
import { makeFileClassifier } from "./WorktreeFiles.ts";
import type { Manifest } from "./WorktreeStore.ts";

/** Writes each file as it was before its change to the same path in a temporary directory, which it returns. */
const checkOutOrigins = Effect.fnUntraced(function* (files: ReadonlyArray<WorkFile>) {
  const fs = yield* FileSystem.FileSystem;
  const directory = yield* fs.makeTempDirectoryScoped({ prefix: "ming-base-" });
  const baseDirectory = join(directory, "files");
  const origins = files.flatMap(({ path, origin }) =>
    origin ? [{ ...origin, prefix: path.slice(0, -origin.path.length) }] : [],
  );
  for (const repositoryOrigins of Map.groupBy(origins, ({ root }) => root).values()) {
    const { root, commit, prefix } = repositoryOrigins[0] as (typeof origins)[number]; // a group is never empty
    const paths = new Set(repositoryOrigins.map(({ path }) => path));
    const records = (yield* listRecords(root, ["ls-tree", "-r", "-z", commit])).filter(
      (record) => !record.startsWith(GITLINK_MODE) && paths.has(record.slice(record.indexOf("\t") + 1)),
    );
    if (records.length === 0) continue;
    const env = { GIT_INDEX_FILE: join(directory, crypto.randomUUID()) };
    const configArgs = [...getNoHookArgs(root), "-c", "core.splitIndex=false", "-c", "index.sparse=false"];
    yield* runGit(root, [...configArgs, "update-index", "-z", "--index-info"], {
      env,
      input: joinNullSeparated(records),
    });
    yield* runGit(root, [...configArgs, "checkout-index", "--all", `--prefix=${baseDirectory}/${prefix}`], { env });
  }
  return baseDirectory;
});

/** False after a switch to a commit without the branch's work: the files then say nothing about that work. */
const containsBranch = Effect.fnUntraced(function* (worktree: Worktree, manifest: Manifest) {
  const { path } = worktree;
  const tip = (yield* findCommit(path, getBranchRef(worktree))) ?? manifest.tip;
  return tip === undefined || (yield* runGit(path, ["rev-list", "--max-count=1", `HEAD..${tip}`, "--"])) === "";
});

const findIgnoredPaths = (root: string, paths: ReadonlyArray<string>): ReturnType<typeof listRecords> =>
  listRecords(root, ["check-ignore", "--no-index", "-z", "--stdin"], {
    input: joinNullSeparated(paths.map((path) => `./${path}`)),
    acceptedExitCodes: [1],
  }).pipe(Effect.map((ignoredPaths) => ignoredPaths.map((path) => path.slice(2))));

/** The caller holds the lock. Undefined if the worktree's directory does not have the work. */
export const exportWork = Effect.fnUntraced(function* (worktree: Worktree, manifest: Manifest) {
  const { path: root, base, start = base } = worktree;
  const hasFiles = (manifest.phase === "ready" || manifest.phase === "expired") && hasGitFile(worktree);
  if (!hasFiles || !(yield* containsBranch(worktree, manifest))) return undefined;
  const classifier = makeFileClassifier(worktree, manifest);
  const { files, repositories } = yield* listWorkFiles(worktree, classifier, start);
  const isPresent = (path: string): boolean => !!lstatFile(join(root, path)) && !isBeyondSymlink(join(root, path));
  const newPaths = files.flatMap(({ path, origin }) => (origin === undefined && isPresent(path) ? [path] : []));
  const [baseDirectory, ignoredPaths, indexRecords] = yield* Effect.all(
    [checkOutOrigins(files), findIgnoredPaths(root, newPaths), listRecords(root, ["ls-files", "-t", "-z"])],
    { concurrency: "unbounded" },
  );
  const sparsePaths = new Set(indexRecords.flatMap((record) => (record.startsWith("S ") ? [record.slice(2)] : [])));
  const listing: WorkListing = {
    subagentIds: manifest.subagentIds ?? [],
    paths: new Set(files.map(({ path }) => path)),
    ignoredPaths: new Set(ignoredPaths),
    baseDirectory,
    isChangedByHook: (path) => Object.hasOwn(manifest.hookChanges, path),
    isExcluded: (path) => classifier.isSupplied(path) || (sparsePaths.has(path) && !isPresent(path)),
  };
  return { listing, repositories };
});

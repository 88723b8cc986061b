// Finds the files that a store's index lacks. Paths are relative to the checkout's root, with forward slashes.
import { readdirSync } from "node:fs";
import { join, posix } from "node:path";
import * as Effect from "effect/Effect";
import { CheckpointFailed } from "../../services/Checkpoints.ts";
import type { Git } from "../../services/Git.ts";
import * as FileName from "../../src/domain/changes/FileName.ts";
import { isCheckoutRoot } from "../../src/platform/GitRepository.ts";
import { makePathMatcher } from "../../src/shared/PathMatcher.ts";
import { getOrUndefined, isFileOrSymlink, mapFileOperation } from "./FileAccess.ts";
import type { RunGit } from "./PrivateRepository.ts";
import type { StoreState } from "./StoreDirectory.ts";
import { countTrackedFiles, getUserIndexKey, listTrackedFiles } from "./UserRepository.ts";

export interface StoreContext {
  readonly git: Git["Service"];
  /** Runs in the store, with the checkout as its work tree. */
  readonly runGit: RunGit;
  readonly root: string;
  readonly objectDirectory: string;
  /** Lets a command read the user's objects. A command that writes objects would update their file times. */
  readonly alternatesEnvironment: Readonly<Record<string, string>>;
  /** Our own directories, where they lie inside the checkout. */
  readonly excludedPaths: ReadonlySet<string>;
  /** The permission bits that the umask leaves. */
  readonly defaultPermissions: number;
}

const MAX_UNTRACKED_FILE_COUNT = 50_000;

/** A limit that a retry would exceed again. */
export class LimitExceeded extends CheckpointFailed {}

export const findIgnored = Effect.fnUntraced(function* (runGit: RunGit, paths: ReadonlyArray<string>) {
  if (paths.length === 0) return new Set<string>();
  // The prefix keeps a leading colon from being read as pathspec magic.
  const input = FileName.encodeNullSeparated(paths.map((path) => `./${path}`));
  const output = yield* runGit(["check-ignore", "--no-index", "-z", "--stdin"], { input, acceptedExitCodes: [1] });
  return new Set(FileName.parseNullSeparated(output).map((path) => path.slice(2)));
});

/** Walks `directories` one level at a time. It enters nested repositories, and skips ignored directories. */
export const walkDirectories = Effect.fnUntraced(function* (
  { runGit, root, excludedPaths }: StoreContext,
  entries: { readonly files: ReadonlyArray<string>; readonly directories: ReadonlyArray<string> },
) {
  const parents = new Set(entries.files.map((path) => posix.dirname(path)).filter((path) => path !== "."));
  const ignoredDirectories = yield* findIgnored(runGit, [...parents, ...entries.directories]);
  const files = entries.files.filter(
    (path) => !ignoredDirectories.has(posix.dirname(path)) && !excludedPaths.has(path),
  );
  const nestedRoots: Array<string> = [];
  let remainingCount = MAX_UNTRACKED_FILE_COUNT + countTrackedFiles(root) - files.length;

  const listSubdirectories = (directory: string): Array<string> => {
    if (remainingCount < 0 || ignoredDirectories.has(directory) || excludedPaths.has(directory)) return [];
    const options = { withFileTypes: true, encoding: "buffer" } as const;
    const children = getOrUndefined(() => readdirSync(FileName.encodeFileNames(join(root, directory)), options)) ?? [];
    return children.flatMap((child) => {
      const name = FileName.decodeFileNames(child.name);
      const path = `${directory}/${name}`;
      if (name === ".git") {
        nestedRoots.push(directory);
        remainingCount += countTrackedFiles(join(root, directory));
      } else if (child.isDirectory()) return [path];
      else if (isFileOrSymlink(child) && !excludedPaths.has(path)) {
        files.push(path);
        remainingCount--;
      }
      return [];
    });
  };

  let level = entries.directories;
  do {
    level = (yield* mapFileOperation(level, listSubdirectories)).flat();
    if (remainingCount < 0) {
      const limit = MAX_UNTRACKED_FILE_COUNT.toLocaleString("en");
      return yield* new LimitExceeded({ message: `${root} has more than ${limit} files that Git does not track.` });
    }
    for (const directory of yield* findIgnored(runGit, level)) ignoredDirectories.add(directory);
  } while (level.length > 0);
  return { files, nestedRoots, ignoredDirectories: [...ignoredDirectories] };
});

/** Lists each repository's tracked files that match an ignore rule, unless its index is unchanged since `known`. */
export const listForcedPaths = (
  { git, runGit, root }: StoreContext,
  directories: Iterable<string>,
  known: StoreState["repositories"],
): Effect.Effect<StoreState["repositories"], CheckpointFailed> => {
  const knownRepositories = new Map(known);
  const listPaths = Effect.fnUntraced(function* (directory: string) {
    if (directory === "") return yield* listTrackedFiles(git, root, ["--ignored", "--exclude-standard"]);
    const paths = (yield* listTrackedFiles(git, join(root, directory), [])).map((path) => `${directory}/${path}`);
    return [...(yield* Effect.orElseSucceed(findIgnored(runGit, paths), () => []))];
  });
  return Effect.forEach(
    [...new Set(directories)].filter((directory) => isCheckoutRoot(join(root, directory))),
    Effect.fnUntraced(function* (directory) {
      const indexKey = getUserIndexKey(join(root, directory));
      const previous = knownRepositories.get(directory);
      const forcedPaths = previous?.indexKey === indexKey ? previous.forcedPaths : yield* listPaths(directory);
      return [directory, { indexKey, forcedPaths }] as const;
    }),
    { concurrency: 4 },
  );
};

export const getForcedPaths = ({ repositories }: Pick<StoreState, "repositories">): Array<string> =>
  repositories.flatMap(([, { forcedPaths }]) => forcedPaths);

/** Whether the checkpoint that produced `state` would have stored a file at `path`. */
export const makeCoveragePredicate = (state: StoreState): ((path: string) => boolean) => {
  const isInIgnoredDirectory = makePathMatcher(state.ignoredDirectories);
  const forcedPaths = new Set(getForcedPaths(state));
  return (path) => forcedPaths.has(path) || !isInIgnoredDirectory(posix.dirname(path));
};

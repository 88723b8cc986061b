// A Git directory of our own, which stores raw bytes and reads none of the user's Git configuration.
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import * as Effect from "effect/Effect";
import type { CheckpointFailed } from "../../services/Checkpoints.ts";
import type { Git, GitCommandOptions } from "../../services/Git.ts";
import { parseNullSeparated, quoteFileName } from "../../src/domain/changes/FileName.ts";
import { toCheckpointFailed } from "./FileAccess.ts";

export type RunGit = (
  args: ReadonlyArray<string>,
  options?: GitCommandOptions,
) => Effect.Effect<Uint8Array, CheckpointFailed>;

const ATTRIBUTES = "* -text -filter -ident !eol !working-tree-encoding !merge !diff\n";

const CONFIG = {
  "core.fileMode": String(process.platform !== "win32"),
  "core.ignoreCase": String(process.platform === "win32" || process.platform === "darwin"),
  "core.protectNTFS": "false",
  "core.protectHFS": "false",
  "core.quotePath": "false",
  // A diff treats a larger file as binary.
  "core.bigFileThreshold": "8m",
  "core.fsync": "none",
  "index.skipHash": "true",
  "merge.directoryRenames": "false",
};

/** Does what `git init --bare --template=` does, without a process. Concurrent calls are safe. */
export const initializeRepository = (gitDirectory: string): void => {
  if (existsSync(join(gitDirectory, "HEAD"))) return;
  for (const name of ["objects", "refs", "info"]) mkdirSync(join(gitDirectory, name), { recursive: true, mode: 0o700 });
  // With `a`, a second process cannot truncate a file that the first is already using.
  writeFileSync(join(gitDirectory, "info/attributes"), ATTRIBUTES, { flag: "a" });
  writeFileSync(join(gitDirectory, "HEAD"), "ref: refs/heads/main\n", { flag: "a" });
};

/** The environment that lets a command read the objects in `objectDirectories`. */
export const getAlternatesEnvironment = (objectDirectories: ReadonlyArray<string>): Record<string, string> => ({
  GIT_ALTERNATE_OBJECT_DIRECTORIES: objectDirectories.map(quoteFileName).join(delimiter),
});

export const makeGitRunner = (
  git: Git["Service"],
  repository: {
    readonly gitDirectory: string;
    readonly cwd: string;
    readonly env: Readonly<Record<string, string>>;
    readonly config?: Readonly<Record<string, string>>;
  },
): RunGit => {
  const config = Object.entries({ ...CONFIG, ...repository.config });
  const inheritedNames = Object.keys(process.env).filter((name) => /^GIT_(?!EXEC_PATH|TRACE)/.test(name));
  const env = {
    ...Object.fromEntries(inheritedNames.map((name) => [name, undefined])),
    GIT_DIR: repository.gitDirectory,
    GIT_CONFIG_GLOBAL: "/dev/null",
    GIT_CONFIG_NOSYSTEM: "1",
    GIT_CONFIG_COUNT: String(config.length),
    ...Object.fromEntries(config.map(([key], index) => [`GIT_CONFIG_KEY_${index}`, key])),
    ...Object.fromEntries(config.map(([, value], index) => [`GIT_CONFIG_VALUE_${index}`, value])),
    ...repository.env,
  };
  return (args, options) =>
    git
      .runBinaryCommand(repository.cwd, args, { timeout: "2 minutes", ...options, env: { ...env, ...options?.env } })
      .pipe(Effect.mapError(toCheckpointFailed));
};

export const decodeOutput = (output: Uint8Array): string => Buffer.from(output).toString().trim();

export interface TreeEntry {
  readonly gitMode: string;
  readonly objectId: string;
}

export interface TreeDifference {
  readonly before: TreeEntry | undefined;
  readonly after: TreeEntry | undefined;
}

/** The entries that differ between two trees, by path. */
export const diffTrees = Effect.fnUntraced(function* (runGit: RunGit, oldTree: string, newTree: string) {
  const fields = parseNullSeparated(yield* runGit(["diff-tree", "-r", "-z", oldTree, newTree]));
  const toEntry = (gitMode = "000000", objectId = ""): TreeEntry | undefined =>
    gitMode === "000000" ? undefined : { gitMode, objectId };
  const differences = new Map<string, TreeDifference>();
  for (let index = 0; index < fields.length; index += 2) {
    const [oldMode, newMode, oldId, newId] = (fields[index] ?? "").slice(1).split(" ");
    differences.set(fields[index + 1] ?? "", { before: toEntry(oldMode, oldId), after: toEntry(newMode, newId) });
  }
  return differences;
});

export const findMissingObjects = Effect.fnUntraced(function* (
  runGit: RunGit,
  objectIds: ReadonlyArray<string>,
  env: Readonly<Record<string, string>>,
) {
  const input = objectIds.map((objectId) => `${objectId}\n`).join("");
  const output = decodeOutput(yield* runGit(["cat-file", "--batch-check=%(objectname)", "--buffer"], { input, env }));
  return new Set(output.match(/^\w+(?= missing$)/gm));
});

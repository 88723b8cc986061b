// Selects the files that a worktree gets from the checkout in addition to its first commit.
import { readdir } from "node:fs/promises";
import { isAbsolute, join, posix } from "node:path";
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import * as Result from "effect/Result";
import { BadFile } from "../../src/domain/Errors.ts";
import {
  type IncludePattern,
  matchIncludePatterns,
  parseIncludePatterns,
} from "../../src/domain/worktrees/IncludePatterns.ts";
import { statPath } from "../../src/shared/Paths.ts";
import { getFullStatus, type GitEffect, runGit } from "./GitCommands.ts";

export const INCLUDE_FILE_NAME = ".worktreeinclude";

/** Paths are relative to the checkout, with no final `/`. */
export interface CopySelection {
  /** Settings, context files and hooks, which a session needs when it opens. */
  readonly rulePaths: ReadonlyArray<string>;
  readonly includedPaths: ReadonlyArray<string>;
  /** The other ignored paths. */
  readonly omittedPaths: ReadonlyArray<string>;
  readonly hasIncludeFile: boolean;
}

const compilePatterns = (lines: ReadonlyArray<string>): Array<IncludePattern> =>
  Result.getOrThrow(parseIncludePatterns(lines.join("\n"), { file: "(built in)", ignoreCase: true }));

/** A directory named `.env` is a Python environment, whose copy would import the checkout's code. */
const DEFAULT_LINES = [".env", ".env.*", "!.env/", "!.env.*/", "node_modules"];

/** A subagent loads its packages from the parent's paths, so Pi's installation directories are left out. */
const RULE_LINES = [
  "**/.pi/*",
  ...["npm", "git", "agent", "sessions"].map((name) => `!**/.pi/${name}`),
  ...["AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md"],
];

/** husky's `.husky/_` runs the scripts in its parent directory. */
const getHooksLines = (hooksPath: string): Array<string> => {
  const directory = posix.normalize(hooksPath).replace(/\/_?\/?$/, "");
  const isInCheckout = !isAbsolute(hooksPath) && !/^(\.$|\.\.(\/|$)|~|$)/.test(directory);
  return isInCheckout ? [`/${directory.replace(/[*?[\\]/g, "\\$&")}`] : [];
};

const readIncludeFile = Effect.fnUntraced(function* (repo: string) {
  const fs = yield* FileSystem.FileSystem;
  const file = join(repo, INCLUDE_FILE_NAME);
  if (statPath(file) === undefined) return undefined;
  const text = yield* Effect.mapError(
    fs.readFileString(file),
    ({ message }) => new BadFile({ file, problem: `It cannot be read: ${message}.`, fix: "Make it a readable file." }),
  );
  const ignoreCase = (yield* readConfigValue(repo, ["--type=bool", "core.ignoreCase"])) === "true";
  return yield* Effect.fromResult(parseIncludePatterns(text, { file, ignoreCase }));
});

const readConfigValue = (repo: string, args: ReadonlyArray<string>): GitEffect<string> =>
  runGit(repo, ["config", ...args], { acceptedExitCodes: [1] });

/** Returns the paths at or below `paths` that `patterns` include. */
const findMatches = async (
  repo: string,
  patterns: ReadonlyArray<IncludePattern>,
  paths: ReadonlyArray<string>,
): Promise<Array<string>> => {
  const matches: Array<string> = [];
  const pendingPaths = [...paths];
  for (const path of pendingPaths) {
    const decision = matchIncludePatterns(patterns, path);
    if (decision === "Include") matches.push(path.replace(/\/$/, ""));
    if (decision !== "Descend") continue;
    for (const entry of await readdir(join(repo, path), { withFileTypes: true })) {
      if (entry.name !== ".git") pendingPaths.push(`${path}${entry.name}${entry.isDirectory() ? "/" : ""}`);
    }
  }
  return matches;
};

/** The subset of `paths` that `commit` has. */
const findCommittedPaths = Effect.fnUntraced(function* (repo: string, commit: string, paths: ReadonlyArray<string>) {
  const singleLinePaths = paths.filter((path) => !path.includes("\n"));
  if (singleLinePaths.length === 0) return new Set<string>();
  const input = singleLinePaths.map((path) => `${commit}:${path}\n`).join("");
  const lines = (yield* runGit(repo, ["cat-file", "--batch-check=found"], { input })).split("\n");
  return new Set(singleLinePaths.filter((_, index) => lines[index] === "found"));
});

export const selectCopies = Effect.fnUntraced(function* (repo: string, startCommit: string) {
  const [{ entries }, hooksPath, includePatterns] = yield* Effect.all(
    [getFullStatus(repo), readConfigValue(repo, ["core.hooksPath"]), readIncludeFile(repo)],
    { concurrency: "unbounded" },
  );
  const listPaths = (tag: string): Array<string> => entries.filter(({ _tag }) => _tag === tag).map(({ path }) => path);
  const ignoredPaths = listPaths("Ignored");
  const rulePatterns = compilePatterns([...RULE_LINES, ...getHooksLines(hooksPath)]);
  const [ruleMatches, includeMatches] = yield* Effect.tryPromise({
    try: () =>
      Promise.all([
        findMatches(repo, rulePatterns, [...ignoredPaths, ...listPaths("Untracked")]),
        findMatches(repo, includePatterns ?? compilePatterns(DEFAULT_LINES), ignoredPaths),
      ]),
    catch: (cause) => new BadFile({ file: repo, problem: `${String(cause)}.`, fix: "Check the permissions." }),
  });
  const matches = new Set([...ruleMatches, ...includeMatches]);
  const committedPaths = yield* findCommittedPaths(repo, startCommit, [...matches]);
  const copiedDirectories = new Set([...matches].flatMap(listPathPrefixes));
  return {
    rulePaths: ruleMatches.filter((path) => !committedPaths.has(path)),
    includedPaths: [...new Set(includeMatches).difference(committedPaths).difference(new Set(ruleMatches))],
    omittedPaths: ignoredPaths.filter((path) => !copiedDirectories.has(path.replace(/\/$/, ""))),
    hasIncludeFile: includePatterns !== undefined,
  } satisfies CopySelection;
});

/** `a/b/c` gives `a`, `a/b` and `a/b/c`. */
export const listPathPrefixes = (path: string): Array<string> => {
  const names = path.split("/").filter(Boolean);
  return names.map((_, index) => names.slice(0, index + 1).join("/"));
};

// Read-only queries about the user's own repository.
import * as fs from "node:fs";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import type { Git } from "../../services/Git.ts";
import { parseNullSeparated } from "../../src/domain/changes/FileName.ts";
import type { RefChange } from "../../src/domain/Run.ts";
import { getCommonDirectory, getGitDirectory } from "../../src/platform/GitRepository.ts";
import { getOrUndefined, readStatKey } from "./FileAccess.ts";

const QUERY_OPTIONS = { timeout: "1 minute", acceptedExitCodes: [1] } as const;

export interface Refs {
  /** The content of `HEAD`: a branch, or a commit id. */
  readonly headTarget: string | undefined;
  /** By `HEAD` or branch name. */
  readonly commits: ReadonlyMap<string, string>;
}

export const readRefs = Effect.fnUntraced(function* (git: Git["Service"], root: string) {
  const output = yield* git.runCommand(root, ["show-ref", "--head", "--heads"], QUERY_OPTIONS);
  const entries = output.matchAll(/^(\w+) (?:refs\/heads\/)?(.+)$/gm);
  return {
    headTarget: getOrUndefined(() => fs.readFileSync(join(getGitDirectory(root), "HEAD"), "utf8").trim()),
    commits: new Map(entries.map(([, commit = "", ref = ""]) => [ref, commit])),
  } satisfies Refs;
});

/** `HEAD` is listed only if it did not merely follow its branch. Other subagents move their own worktrees' branches. */
export const diffRefs = (before: Refs, after: Refs): Array<RefChange> =>
  [...new Set([...before.commits.keys(), ...after.commits.keys()])].flatMap((ref) => {
    const [oldCommit, newCommit] = [before.commits.get(ref), after.commits.get(ref)];
    const isMoved = ref === "HEAD" ? before.headTarget !== after.headTarget : oldCommit !== newCommit;
    const isForeign = ref.startsWith("subagent/") && after.headTarget !== `ref: refs/heads/${ref}`;
    return isMoved && !isForeign ? [{ ref, oldCommit, newCommit }] : [];
  });

export const getUserObjectDirectory = (root: string): string => join(getCommonDirectory(root), "objects");

/** Changes whenever `git gc` or `git repack` has run. */
export const getPackKey = (root: string): string => readStatKey(join(getUserObjectDirectory(root), "pack"));

export const getUserIndexKey = (root: string): string => readStatKey(join(getGitDirectory(root), "index"));

/** Read from the index's header. */
export const countIndexEntries = (indexFile: string): number =>
  getOrUndefined(() => {
    const header = Buffer.alloc(12);
    const descriptor = fs.openSync(indexFile, "r");
    getOrUndefined(() => fs.readSync(descriptor, header));
    fs.closeSync(descriptor);
    return header.readUInt32BE(8);
  }) ?? 0;

export const countTrackedFiles = (root: string): number => countIndexEntries(join(getGitDirectory(root), "index"));

export const readExcludeRules = (root: string): Buffer | undefined =>
  getOrUndefined(() => fs.readFileSync(join(getCommonDirectory(root), "info/exclude")));

export const getExcludesFile = (git: Git["Service"], root: string): Effect.Effect<string> =>
  git.runCommand(root, ["config", "--path", "core.excludesFile"], QUERY_OPTIONS).pipe(
    Effect.map((output) => output.trim()),
    Effect.orElseSucceed(() => ""),
  );

/** Empty if the repository is unreadable. The monitor is off, because a nested repository could configure any program. */
export const listTrackedFiles = (
  git: Git["Service"],
  root: string,
  filterArgs: ReadonlyArray<string>,
): Effect.Effect<Array<string>> =>
  git.runBinaryCommand(root, ["-c", "core.fsmonitor=false", "ls-files", "-zc", ...filterArgs], QUERY_OPTIONS).pipe(
    Effect.map(parseNullSeparated),
    Effect.orElseSucceed(() => []),
  );

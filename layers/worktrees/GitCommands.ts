// The Git commands that several steps of a worktree's lifecycle share.
import { join } from "node:path";
import * as Effect from "effect/Effect";
import * as Schedule from "effect/Schedule";
import { Git, type GitCommandOptions } from "../../services/Git.ts";
import { joinNullSeparated } from "../../src/domain/changes/FileName.ts";
import type { GitFailed } from "../../src/domain/git/GitFailed.ts";
import { type GitStatus, parseGitStatus } from "../../src/domain/git/GitStatus.ts";
import type { Worktree } from "../../src/domain/Run.ts";

export type GitEffect<A> = Effect.Effect<A, GitFailed, Git>;

export const GITLINK_MODE = "160000";
/** The options that make a command read `input` as NUL-terminated pathspecs. */
export const STDIN_PATHSPEC_ARGS = ["--pathspec-from-file=-", "--pathspec-file-nul"];

export const getBranchRef = (worktree: Worktree): string => `refs/heads/${worktree.branch}`;

/** The options that disable hooks, for a step that has no equivalent in `git worktree add` or `git commit`. */
export const getNoHookArgs = (cwd: string): Array<string> => ["-c", `core.hooksPath=${join(cwd, ".git", "no-hooks")}`];

/** Returns stdout without its final newline. */
export const runGit = (cwd: string, args: ReadonlyArray<string>, options?: GitCommandOptions): GitEffect<string> =>
  Git.use((git) => Effect.map(git.runCommand(cwd, args, options), (stdout) => stdout.replace(/\n$/, "")));

/** Runs a command whose records end with NUL. */
export const listRecords = (
  cwd: string,
  args: ReadonlyArray<string>,
  options?: GitCommandOptions,
): GitEffect<Array<string>> => Effect.map(runGit(cwd, args, options), (stdout) => stdout.split("\0").filter(Boolean));

/** Undefined if `revision` names no commit. Unlike `Git.resolveCommit`, it has no delay in that case. */
export const findCommit = (cwd: string, revision: string): GitEffect<string | undefined> =>
  Effect.map(
    runGit(cwd, ["rev-parse", "--quiet", "--verify", `${revision}^{commit}`], { acceptedExitCodes: [1] }),
    (commit) => commit || undefined,
  );

/** A command that reads the worktree list fails while another process is adding a worktree. */
export const retryGitCommand = <A>(command: GitEffect<A>): GitEffect<A> =>
  Effect.retry(command, { times: 4, schedule: Schedule.jittered(Schedule.exponential("20 millis")) });

/** Lists each untracked file. An ignored directory and a nested repository are one entry each, which ends with `/`. */
export const getFullStatus = (cwd: string, { refreshIndex = false } = {}): GitEffect<GitStatus> => {
  const formatArgs = ["--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"];
  const filterArgs = ["--untracked-files=all", "--ignored=matching", "--ignore-submodules=none"];
  const env = refreshIndex ? { GIT_OPTIONAL_LOCKS: "1" } : {};
  return Effect.map(runGit(cwd, ["status", ...formatArgs, ...filterArgs], { env }), parseGitStatus);
};

/** The commit of each submodule in the index, by path. */
export const listGitlinks = (cwd: string): GitEffect<Map<string, string>> =>
  Effect.map(listRecords(cwd, ["ls-files", "-z", "--stage"]), (records) => {
    const gitlinks = records.filter((record) => record.startsWith(GITLINK_MODE));
    return new Map(gitlinks.map((record) => [record.slice(record.indexOf("\t") + 1), record.split(" ")[1] ?? ""]));
  });

/** Stages every change, also outside a sparse checkout's cone. `excludedPaths` must not be ignored. */
export const stageAllFiles = (
  cwd: string,
  { excludedPaths, env }: { readonly excludedPaths: ReadonlyArray<string> } & Pick<GitCommandOptions, "env">,
): GitEffect<string> =>
  runGit(cwd, ["add", "--all", "--sparse", ...STDIN_PATHSPEC_ARGS], {
    input: joinNullSeparated([".", ...excludedPaths.map((path) => `:(exclude,literal)${path}`)]),
    env,
  });

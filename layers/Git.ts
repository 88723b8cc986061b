import * as Duration from "effect/Duration";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner";
import { Git, type GitCommandOptions } from "../services/Git.ts";
import { getErrorMessage } from "../src/domain/Errors.ts";
import { GitFailed } from "../src/domain/git/GitFailed.ts";
import { parseGitStatus } from "../src/domain/git/GitStatus.ts";
import { getGitEnvironment, runGitProcess } from "../src/platform/GitProcess.ts";
import { resolveProgram } from "../src/platform/ProgramSearch.ts";

const STATUS_ARGS = [
  "status",
  "--porcelain=v2",
  "-z",
  "--branch",
  "--no-ahead-behind",
  "--no-renames",
  "--ignore-submodules=none",
];

/** simple-git signals only its direct child and leaves it the terminal, so it never runs a hook or a filter. */
const runQuery: Git["Service"]["runQuery"] = (cwd, args) =>
  Effect.tryPromise({
    try: async () => {
      const { simpleGit } = await import("simple-git");
      return simpleGit({
        baseDir: cwd,
        binary: resolveProgram("git"),
        // Otherwise a path with a space, such as that of Git for Windows, is rejected.
        unsafe: { allowUnsafeCustomBinary: true },
        // simple-git removes every other `GIT_*` variable from the inherited environment.
        allowEnvironment: Object.keys(getGitEnvironment()),
        // By default, a non-zero exit with empty stderr resolves as success.
        errors: (error, { exitCode }) =>
          error ?? (exitCode === 0 ? undefined : Buffer.from(`git ${args[0]} exited with status ${exitCode}.`)),
      }).raw([...args]);
    },
    catch: (cause) => new GitFailed({ problem: getErrorMessage(cause).trim() }),
  }).pipe(
    Effect.map((output) => output.replace(/\n$/, "")),
    Effect.uninterruptible,
  );

const resolveCommit: Git["Service"]["resolveCommit"] = (cwd, revision) =>
  // `--git-dir` always prints a line: simple-git waits 50 ms after a command with no output.
  runQuery(cwd, ["rev-parse", "--git-dir", "--revs-only", `${revision}^{commit}`]).pipe(
    Effect.map((output) => /\n([0-9a-f]{40,})$/.exec(output)?.[1]),
  );

export const layer: Layer.Layer<Git, never, ChildProcessSpawner> = Layer.effect(
  Git,
  Effect.gen(function* () {
    const spawner = yield* ChildProcessSpawner;

    const runBinaryCommand = (
      cwd: string,
      args: ReadonlyArray<string>,
      { timeout, ...options }: GitCommandOptions = {},
    ): Effect.Effect<Buffer, GitFailed> => {
      const command = Effect.provideService(runGitProcess(cwd, args, options), ChildProcessSpawner, spawner);
      if (timeout === undefined) return command;
      const seconds = Duration.toSeconds(timeout);
      return Effect.timeoutOrElse(command, {
        duration: timeout,
        orElse: () => new GitFailed({ problem: `git ${args[0]} timed out after ${seconds} seconds in ${cwd}.` }),
      });
    };

    const runCommand: Git["Service"]["runCommand"] = (cwd, args, options) =>
      Effect.map(runBinaryCommand(cwd, args, options), (stdout) => stdout.toString());

    const getStatus: Git["Service"]["getStatus"] = (cwd, options = {}) => {
      const { pathspecs = [], untrackedFiles = "normal", includeIgnored = false, timeout } = options;
      const filterArgs = [`--untracked-files=${untrackedFiles}`, ...(includeIgnored ? ["--ignored"] : [])];
      const command = runCommand(cwd, [...STATUS_ARGS, ...filterArgs, "--", ...pathspecs], { timeout });
      return Effect.map(command, parseGitStatus);
    };

    return Git.of({ runQuery, runCommand, runBinaryCommand, resolveCommit, getStatus });
  }),
);

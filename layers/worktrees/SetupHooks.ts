// Runs Git's `post-checkout` hook and `subagents.worktreeSetupHook` in a new worktree.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import * as Effect from "effect/Effect";
import type { Worktree } from "../../src/domain/Run.ts";
import { getGitEnvironment } from "../../src/platform/GitProcess.ts";
import { runProgram } from "../../src/platform/ProgramRunner.ts";
import { escapeControlCharacters, truncateLine } from "../../src/shared/Text.ts";
import { SetupFailed } from "./FileCopy.ts";
import { runGit } from "./GitCommands.ts";

const SETUP_TIMEOUT_MINUTES = 30;
const MAX_OUTPUT_LENGTH = 700;

/** As in Git, a failing hook does not undo the checkout: it gives a note. */
export const runPostCheckoutHook = Effect.fnUntraced(function* ({ path }: Worktree, commit: string) {
  const hookFile = resolve(path, yield* runGit(path, ["rev-parse", "--git-path", "hooks/post-checkout"]));
  const args = ["hook", "run", "--ignore-missing", "post-checkout", "--", "0".repeat(commit.length), commit, "1"];
  const notes = yield* Effect.match(runGit(path, args), {
    onSuccess: () => [],
    onFailure: ({ problem }) => [`The post-checkout hook failed in the worktree: ${truncateLine(problem, 500)}`],
  });
  return { hasRun: existsSync(hookFile), notes };
});

/** Standard output goes to standard error, which keeps their order and does not wait for a background job. */
const getShellCommand = (command: string): readonly [program: string, args: ReadonlyArray<string>] =>
  process.platform === "win32"
    ? ["powershell.exe", ["-NoProfile", "-NonInteractive", "-Command", command]]
    : ["sh", ["-c", `exec 1>&2\n${command}`]];

export const runSetupHook = Effect.fnUntraced(function* ({ repo, path }: Worktree, command: string) {
  const toFailure = (outcome: string): SetupFailed =>
    new SetupFailed({ message: `subagents.worktreeSetupHook "${truncateLine(command, 100)}" ${outcome}` });
  const env = { ...getGitEnvironment(), MING_CHECKOUT: repo };
  const { exitCode, stdout, stderr } = yield* runProgram(...getShellCommand(command), { cwd: path, env }).pipe(
    Effect.mapError(({ message }) => toFailure(`could not be started: ${message}`)),
    Effect.timeoutOrElse({
      duration: `${SETUP_TIMEOUT_MINUTES} minutes`,
      orElse: () => toFailure(`timed out after ${SETUP_TIMEOUT_MINUTES} minutes.`),
    }),
  );
  if (exitCode === 0) return;
  const output = escapeControlCharacters(Buffer.concat([stdout, stderr]).toString().trim().slice(-MAX_OUTPUT_LENGTH));
  return yield* toFailure(`exited with status ${exitCode ?? "unknown"}${output ? `:\n${output}\n` : "."}`);
});

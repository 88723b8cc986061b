// The Git environment and process runner, shared by the Git service and the worker's ignore guard.
import * as Effect from "effect/Effect";
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner";
import { GitFailed } from "../domain/git/GitFailed.ts";
import { type ProgramOptions, runProgram } from "./ProgramRunner.ts";
import { resolveProgram } from "./ProgramSearch.ts";

export interface GitProcessOptions extends Pick<ProgramOptions, "input"> {
  readonly env?: ProgramOptions["env"] | undefined;
  readonly acceptedExitCodes?: ReadonlyArray<number> | undefined;
}

/** Set when a Git hook or alias started Pi. They would select another repository, or change how pathspecs are read. */
const EXCLUDED_VARIABLE_NAME =
  /^GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY|QUARANTINE_PATH|PREFIX|\w+_PATHSPECS)$|^GPG_TTY$/;

/** With these, a command that would prompt the user fails instead. */
const NON_INTERACTIVE_VARIABLES = {
  GIT_TERMINAL_PROMPT: "0",
  // Empty, which also overrides `core.askPass`.
  GIT_ASKPASS: "",
  GCM_INTERACTIVE: "never",
  GIT_EDITOR: ":",
  GIT_SEQUENCE_EDITOR: ":",
  GIT_PAGER: "cat",
  SSH_ASKPASS_REQUIRE: "never",
};

const MAX_PROBLEM_LENGTH = 2_000;

export const getGitEnvironment = (): NodeJS.ProcessEnv => ({
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !EXCLUDED_VARIABLE_NAME.test(name))),
  ...NON_INTERACTIVE_VARIABLES,
  GIT_OPTIONAL_LOCKS: "0",
});

/** Applies the same rules to a worker's own environment, which the commands of its subagents inherit. */
export const setSubagentGitEnvironment = (): void => {
  for (const name of Object.keys(process.env)) {
    if (EXCLUDED_VARIABLE_NAME.test(name)) Reflect.deleteProperty(process.env, name);
  }
  Object.assign(process.env, NON_INTERACTIVE_VARIABLES);
};

/** Returns stdout. On failure, `problem` is the end of the command's output. */
export const runGitProcess = Effect.fnUntraced(function* (
  cwd: string,
  args: ReadonlyArray<string>,
  { input, env, acceptedExitCodes = [] }: GitProcessOptions = {},
): Effect.fn.Return<Buffer, GitFailed, ChildProcessSpawner> {
  const { exitCode, stdout, stderr } = yield* Effect.mapError(
    runProgram(resolveProgram("git"), args, { cwd, env: { ...getGitEnvironment(), ...env }, input }),
    ({ cause, message }) =>
      new GitFailed({
        problem: `Git could not be started in ${cwd} (${cause instanceof Error ? cause.message : message}).`,
      }),
  );
  if (exitCode !== undefined && [0, ...acceptedExitCodes].includes(exitCode)) return stdout;
  const outputTail = Buffer.concat([stdout, stderr]).toString().trim().slice(-MAX_PROBLEM_LENGTH);
  return yield* new GitFailed({
    problem: outputTail || `Git exited with status ${exitCode ?? "unknown"} and no output.`,
    exitCode,
  });
});

// The programs that the ignore guard runs, as promises for Pi's handlers.
import * as Effect from "effect/Effect";
import * as FiberSet from "effect/FiberSet";
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner";
import type * as Scope from "effect/Scope";
import { splitNullSeparated } from "../../../domain/changes/FileName.ts";
import { type ProgramOptions, runProgram, spawnerLayer } from "../../../platform/ProgramRunner.ts";
import { makeIgnoreChecker } from "./IgnoreChecker.ts";

export interface GuardPrograms {
  /** The subset of absolute `paths` that the rules of `checkout` ignore, tracked or not. */
  readonly findIgnoredPaths: (checkout: string, paths: ReadonlyArray<string>) => Promise<ReadonlyArray<string>>;
  /** Runs `rg` or `fd`, and returns the NUL-terminated file names that it prints. */
  readonly runSearch: (program: string, args: ReadonlyArray<string>, options: ProgramOptions) => Promise<Array<string>>;
}

/** Pi gives a guard no abort signal, so a program that hangs runs until this timeout or the end of the session. */
const PROGRAM_TIMEOUT = "1 minute";
/** `rg` and `fd` exit with 1 if nothing matches, and with 2 if a file could not be read. */
const SEARCH_EXIT_CODES: ReadonlyArray<number | undefined> = [0, 1, 2];

const runSearch = Effect.fnUntraced(function* (program: string, args: ReadonlyArray<string>, options: ProgramOptions) {
  const { exitCode, stdout, stderr } = yield* runProgram(program, args, options);
  if (SEARCH_EXIT_CODES.includes(exitCode)) return splitNullSeparated(stdout.toString());
  return yield* Effect.fail(new Error(`${program} exited with status ${exitCode}: ${stderr.toString().trim()}`));
});

/** Closing the scope terminates every program. */
export const makeGuardPrograms: Effect.Effect<GuardPrograms, never, Scope.Scope> = Effect.gen(function* () {
  const findIgnoredPaths = yield* makeIgnoreChecker;
  const runPromise = yield* FiberSet.makeRuntimePromise<ChildProcessSpawner>();
  return {
    findIgnoredPaths: (checkout, paths) =>
      runPromise(Effect.timeout(findIgnoredPaths(checkout, paths), PROGRAM_TIMEOUT)),
    runSearch: (program, args, options) =>
      runPromise(Effect.timeout(runSearch(program, args, options), PROGRAM_TIMEOUT)),
  } satisfies GuardPrograms;
}).pipe(Effect.provide(spawnerLayer));

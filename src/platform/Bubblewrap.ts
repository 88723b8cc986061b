// Finds out whether bubblewrap works. Containers and AppArmor can forbid the namespaces that it needs.
import { dirname } from "node:path";
import * as Effect from "effect/Effect";
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner";
import { getErrorMessage, Refused } from "../domain/Errors.ts";
import { formatMountArguments, type Mount } from "../domain/sandbox/MountPlan.ts";
import { truncateLine } from "../shared/Text.ts";
import { runProgram } from "./ProgramRunner.ts";
import { findProgram } from "./ProgramSearch.ts";

/** Shares the network, the processes and every file with the host, except for `mounts`. */
export const getBubblewrapArguments = (mounts: ReadonlyArray<Mount>): Array<string> => [
  "--dev-bind",
  "/",
  "/",
  ...formatMountArguments(mounts),
];

/** Returns the path of `bwrap`, after running a command in it. */
export const probeBubblewrap: Effect.Effect<string, Refused, ChildProcessSpawner> = Effect.gen(function* () {
  if (process.platform !== "linux") {
    const problem = `The sandbox needs Linux, and the platform is ${process.platform}.`;
    return yield* new Refused({ problem, fix: "Run Pi on Linux or in WSL 2 to use it." });
  }
  const program = findProgram("bwrap");
  if (program === undefined) {
    return yield* new Refused({
      problem: "bubblewrap (bwrap) was not found on PATH.",
      fix: 'Install the package "bubblewrap", for example with "sudo apt install bubblewrap" or "sudo dnf install bubblewrap".',
    });
  }
  const makeError = (reason: string): Refused =>
    new Refused({
      problem: `${program} cannot create a sandbox: ${truncateLine(reason, 200)}`,
      fix: "Allow user namespaces for it. A container's seccomp profile or an AppArmor policy may forbid them.",
    });
  const args = [...getBubblewrapArguments([{ path: dirname(program), writablePaths: [] }]), "--", program, "--version"];
  const { exitCode, stderr } = yield* runProgram(program, args, { cwd: "/", env: process.env }).pipe(
    Effect.timeout("10 seconds"),
    Effect.mapError((cause) => makeError(getErrorMessage(cause))),
  );
  return exitCode === 0 ? program : yield* makeError(stderr.toString().trim() || `exit code ${exitCode}`);
});

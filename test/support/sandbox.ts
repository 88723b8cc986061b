// Runs commands in the real bubblewrap, with the mounts that a session would plan for them.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import { getCommandEnvironment } from "../../src/domain/sandbox/CommandEnvironment.ts";
import type { SandboxSpec } from "../../src/domain/sandbox/SandboxSpec.ts";
import { getBubblewrapArguments } from "../../src/platform/Bubblewrap.ts";
import { spawnerLayer } from "../../src/platform/ProgramRunner.ts";
import { makeMountPlanner } from "../../src/worker/sandbox/MountPlanner.ts";

interface SandboxOptions extends Partial<SandboxSpec> {
  /** The write claims of other tasks. Like `scopePaths`, they are relative to the project. */
  claimedPaths?: string[];
  /** The command line that starts bubblewrap, if it is not started directly. */
  launcher?: string[];
  env?: NodeJS.ProcessEnv;
}

export function makeSandboxedShell(project: string, options: SandboxOptions) {
  const { claimedPaths = [], launcher = [], env = process.env, scopePaths, ...spec } = options;
  const toAbsolutePath = (path: string) => join(project, path);
  const planner = makeMountPlanner({
    sandbox: { isRequired: false, isGitReadOnly: false, scopePaths: scopePaths?.map(toAbsolutePath), ...spec },
    cwd: project,
    projectDirectory: project,
    agentDir: join(project, "..", "agent"),
  });
  return async (command: string) => {
    const planCommand = planner.planCommand(claimedPaths.map(toAbsolutePath));
    const plan = await Effect.runPromise(Effect.provide(planCommand, spawnerLayer));
    const [program, ...args] = [...launcher, "bwrap", ...getBubblewrapArguments(plan.mounts), "bash", "-ec", command];
    const { status, stdout, stderr } = spawnSync(program, args, {
      cwd: project,
      env: { ...env, ...getCommandEnvironment(command, plan.mounts) },
      encoding: "utf8",
    });
    plan.recordCreatedEntries();
    return { status, output: stdout + stderr, plan };
  };
}

// Programs that run to their end in a fixture: `ming`, `pi -p`, or any other.
//
//   const { code, stdout } = await ming(fixture, ["run", "look around"]);
//   const running = ming(fixture, ["run", "wait"]);  running.child.kill("SIGINT");  await running;
import { spawn } from "node:child_process";
import { join } from "node:path";
import { ROOT, type Fixture } from "./fixture.ts";

/** `MING_TEST_PI` names the entry script of another Pi to test against. */
export const PI_CLI =
  process.env.MING_TEST_PI ?? join(ROOT, "node_modules/@earendil-works/pi-coding-agent/dist/bundle/cli.js");
export const MING_CLI = join(ROOT, "dist/ming.js");

export interface RunOptions {
  /** Standard input, which is closed after it. `null` leaves it open. */
  input?: string | Uint8Array | null;
  cwd?: string;
  /** Added to the fixture's environment. */
  env?: Record<string, string | undefined>;
}

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

/** The promise also has the process as `child`, and what it has printed so far as `output`. */
export function runCommand(fixture: Fixture, command: string, args: string[], options: RunOptions = {}) {
  const child = spawn(command, args, { cwd: options.cwd ?? fixture.cwd, env: { ...fixture.env, ...options.env } });
  const output = { stdout: "", stderr: "" };
  child.stdout.setEncoding("utf8").on("data", (text: string) => (output.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text: string) => (output.stderr += text));
  // A program may exit without reading its input.
  child.stdin.on("error", () => {});
  if (options.input !== null) child.stdin.end(options.input);
  const exit = new Promise<Exit>((resolve, reject) => {
    child.on("error", reject).on("close", (code, signal) => resolve({ code, signal, ...output }));
  });
  return Object.assign(exit, { child, output });
}

export const runMing = (fixture: Fixture, args: string[], options?: RunOptions) =>
  runCommand(fixture, process.execPath, [MING_CLI, ...args], options);

/** Pi with this command line, such as `["-p", "hello"]`. */
export const runPi = (fixture: Fixture, args: string[], options?: RunOptions) =>
  runCommand(fixture, process.execPath, [PI_CLI, ...args], options);

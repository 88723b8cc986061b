// A worker's operating-system process. It uses `node:child_process` because effect/process has no IPC channel.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Schema from "effect/Schema";
import type * as Scope from "effect/Scope";
import { getErrorMessage, WorkerFailed } from "../domain/Errors.ts";
import { truncateLine } from "../shared/Text.ts";
import {
  CHILD_MARK,
  CREDENTIAL_TIMEOUT_MS,
  getWorkerArguments,
  OFFLINE_VARIABLES,
  RESTORE_ENV,
  SHUTDOWN_TIMEOUT_MS,
  WORKER_MARK,
} from "../shared/WorkerLaunch.ts";
import type { Peer } from "./IpcProtocol.ts";
import { killOwnedProcesses } from "./ProcessTree.ts";
import { WorkerStatus } from "./WorkerStatus.ts";

export interface LaunchOptions {
  /** Pi's executable, then its entry script if it has one. */
  readonly pi: ReadonlyArray<string>;
  readonly cwd: string;
  readonly agentDir: string;
  readonly packageDir: string;
}

export interface ProcessHandle {
  readonly peer: Peer;
  readonly awaitExit: Effect.Effect<WorkerFailed>;
  readonly kill: Effect.Effect<void>;
  readonly killCommands: (piSessionId: string) => Effect.Effect<void>;
}

interface ObservedChild {
  readonly child: ChildProcess;
  readonly exitStatus: Deferred.Deferred<string>;
  hasBooted: boolean;
  stderrTail: string;
  status: WorkerStatus;
}

const STDERR_TAIL_LENGTH = 1000;
/** Applies only if a descendant without the worker's mark keeps the pipe open. */
const PIPE_CLOSE_TIMEOUT_MS = 250;
/** Pi's limit of two codemode scripts is for a process, and a worker hosts up to 64 sessions. */
const CODEMODE_WORKER_COUNT = 2 * 64;
const NODE_FLAGS = [
  // Streaming allocates short-lived objects, for which V8 would otherwise grow the heap by about 70 MB.
  "--optimize-for-size",
  // That makes scavenges small and frequent, so starting helper threads costs more than it saves.
  "--no-parallel-scavenge",
];

const isWorkerStatus = Schema.is(WorkerStatus);

const spawnChild = (command: string, options: LaunchOptions, mark: string): ChildProcess => {
  const script = options.pi.slice(1);
  const flags = script.length > 0 && process.versions.bun === undefined ? NODE_FLAGS : [];
  const workerArguments = getWorkerArguments(join(options.packageDir, "dist", "worker.ts"));
  return spawn(command, [...flags, ...script, ...workerArguments], {
    cwd: options.cwd,
    env: {
      PI_CODEMODE_MAX_WORKERS: String(CODEMODE_WORKER_COUNT),
      ...process.env,
      PI_CODING_AGENT_DIR: options.agentDir,
      [CHILD_MARK]: "1",
      [WORKER_MARK]: mark,
      [RESTORE_ENV]: JSON.stringify(Object.fromEntries(OFFLINE_VARIABLES.map((name) => [name, process.env[name]]))),
    },
    stdio: ["pipe", "ignore", "pipe", "ipc"],
    // A separate process group, so that the terminal's Ctrl+C reaches only the parent.
    detached: process.platform !== "win32",
    windowsHide: true,
  });
};

/** Subscribes to the child's events. It must run in the tick that spawned the child, which may emit `error` next. */
const observeChild = (child: ChildProcess): ObservedChild => {
  const observed: ObservedChild = {
    child,
    exitStatus: Deferred.makeUnsafe<string>(),
    hasBooted: false,
    stderrTail: "",
    status: WorkerStatus.make({ commands: [], hasStopped: false }),
  };
  const setExitStatus = (status: string): void => void Deferred.doneUnsafe(observed.exitStatus, Effect.succeed(status));
  child.once("message", () => (observed.hasBooted = true));
  child.on("message", (message) => {
    if (isWorkerStatus(message)) observed.status = message;
  });
  child.once("exit", (code, signal) => setExitStatus(signal ?? `exit code ${code}`));
  child.on("error", ({ message }) => child.pid === undefined && setExitStatus(message));
  child.stderr?.setEncoding("utf8").on("data", (text: string) => {
    observed.stderrTail = (observed.stderrTail + text).slice(-STDERR_TAIL_LENGTH);
  });
  // Closing the standard input of a process that has exited fails with EPIPE.
  child.stdin?.on("error", () => {});
  return observed;
};

const awaitPipeClosed = (waitForClose: (signal: AbortSignal) => Promise<unknown>): Effect.Effect<void> =>
  Effect.ignore(Effect.timeout(Effect.tryPromise(waitForClose), PIPE_CLOSE_TIMEOUT_MS));

/** Closing the scope shuts the process down, and kills it if that takes too long. */
export const startWorkerProcess = Effect.fnUntraced(function* (
  options: LaunchOptions,
): Effect.fn.Return<ProcessHandle, WorkerFailed, Scope.Scope> {
  const [command] = options.pi;
  if (command === undefined) {
    return yield* new WorkerFailed({
      problem: "Pi was not found. Install it with: npm install -g @earendil-works/pi-coding-agent",
    });
  }
  const mark = crypto.randomUUID();
  const observed = yield* Effect.try({
    try: () => observeChild(spawnChild(command, options, mark)),
    catch: (cause) => new WorkerFailed({ problem: `A worker did not start: ${getErrorMessage(cause)}` }),
  });
  const { child } = observed;
  const { stdin, stderr } = child;
  const killDescendants = (piSessionId?: string): Effect.Effect<void> =>
    Effect.promise(() => killOwnedProcesses({ workerMark: mark, piSessionId, commands: observed.status.commands }));

  const exitFiber = yield* Effect.gen(function* () {
    const exitStatus = yield* Deferred.await(observed.exitStatus);
    // The `exit` event can precede the last status message.
    if (child.connected) yield* awaitPipeClosed((signal) => once(child, "disconnect", { signal }));
    yield* killDescendants();
    // The `exit` event can precede the last output.
    if (stderr) yield* awaitPipeClosed(() => finished(stderr));
    stdin?.destroy();
    stderr?.destroy();
    const summary = observed.hasBooted ? "Its worker exited" : "A worker did not start";
    const problem = `${summary} (${exitStatus}). ${truncateLine(observed.stderrTail, STDERR_TAIL_LENGTH)}`;
    return new WorkerFailed({ problem: problem.trim() });
  }).pipe(Effect.forkScoped);
  const awaitExit = Fiber.join(exitFiber);
  const kill = Effect.suspend(() => {
    child.kill("SIGKILL");
    return Effect.asVoid(awaitExit);
  });

  yield* Effect.addFinalizer(
    Effect.fnUntraced(function* () {
      // Pi shuts down in order when its standard input ends.
      stdin?.end();
      if (observed.hasBooted) yield* Effect.timeoutOption(Deferred.await(observed.exitStatus), SHUTDOWN_TIMEOUT_MS);
      if (observed.status.hasStopped)
        yield* Effect.timeoutOption(Deferred.await(observed.exitStatus), CREDENTIAL_TIMEOUT_MS);
      yield* kill;
    }),
  );
  return { peer: child, awaitExit, kill, killCommands: killDescendants };
}, Effect.uninterruptible);

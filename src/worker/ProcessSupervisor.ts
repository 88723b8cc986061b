// The process-wide duties of a worker: its working directory, its descendants, and ending when it is stuck.
import { writeSync } from "node:fs";
import Module from "node:module";
import { Worker } from "node:worker_threads";
import * as Effect from "effect/Effect";
import { constVoid } from "effect/Function";
import { killOwnedProcesses } from "../platform/ProcessTree.ts";
import { WorkerStatus } from "../platform/WorkerStatus.ts";
import { trackCommands } from "./CommandTracker.ts";
import { awaitBlockedThreadPool, MAX_BLOCKED_INTERVAL_COUNT } from "./ThreadPoolMonitor.ts";
import type { WatchdogData } from "./watchdog.ts";
import type { WorkerContext } from "./WorkerContext.ts";

export interface ProcessSupervisor extends Pick<
  WorkerContext["Service"],
  "prepareProcess" | "releaseDirectory" | "killCommands"
> {
  /** Kills this process once its file operations are blocked. The parent continues its turns in other workers. */
  readonly exitIfBlocked: Effect.Effect<void>;
  /** Kills the descendants, and tells the parent that only Pi's own shutdown remains. */
  readonly prepareExit: Effect.Effect<void>;
}

const killSelf = (): void => void process.kill(process.pid, "SIGKILL");

export const makeProcessSupervisor = (workerMark: string): ProcessSupervisor => {
  const launchDirectory = process.cwd();
  const workerData: WatchdogData = { workerMark, parentPid: process.ppid };
  let status = WorkerStatus.make({ commands: [], hasStopped: false });
  let watchdog: Worker | undefined;

  const updateStatus = (fields: Partial<WorkerStatus>): void => {
    status = { ...status, ...fields };
    // Sending fails only if the parent has exited.
    process.send?.(status, constVoid);
    watchdog?.postMessage(status);
  };
  trackCommands((commands) => updateStatus({ commands }));

  const killCommands = (piSessionId?: string): Effect.Effect<void> =>
    Effect.promise(() => killOwnedProcesses({ workerMark, piSessionId, commands: status.commands }));

  return {
    killCommands,
    // Third-party extensions may read `process.cwd()`, and may block the event loop.
    prepareProcess: (cwd) => {
      process.chdir(cwd);
      watchdog ??= new Worker(new URL("./watchdog.js", import.meta.url), { workerData });
      watchdog.unref();
      watchdog.postMessage(status);
    },
    releaseDirectory: Effect.ignore(
      Effect.try(() => process.chdir(launchDirectory)),
      { log: "Warn" },
    ),
    exitIfBlocked: Effect.gen(function* () {
      yield* awaitBlockedThreadPool();
      yield* killCommands();
      const reason = `Its file operations were blocked for ${MAX_BLOCKED_INTERVAL_COUNT} seconds, as by reads of a named pipe.\n`;
      yield* Effect.ignore(Effect.try(() => writeSync(process.stderr.fd, reason)));
      killSelf();
    }),
    prepareExit: Effect.gen(function* () {
      yield* killCommands();
      updateStatus({ hasStopped: true });
      // After its `exit` listeners Node joins its threads, which never ends if one is blocked in a read.
      process.once("exit", () => {
        if (process.versions.bun === undefined) Module.flushCompileCache();
        killSelf();
      });
    }),
  };
};

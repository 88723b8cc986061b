// A thread of a worker that runs third-party code. Such code can block the event loop permanently, and the worker would
// then never detect that its parent has exited.
import { setTimeout as sleep } from "node:timers/promises";
import { parentPort, workerData } from "node:worker_threads";
import { killOwnedProcesses } from "../platform/ProcessTree.ts";
import type { WorkerStatus } from "../platform/WorkerStatus.ts";
import { CREDENTIAL_TIMEOUT_MS, SHUTDOWN_TIMEOUT_MS } from "../shared/WorkerLaunch.ts";

export interface WatchdogData {
  readonly workerMark: string;
  readonly parentPid: number;
}

const POLL_INTERVAL_MS = 1000;

const { workerMark, parentPid } = workerData as WatchdogData;
const status: Omit<WorkerStatus, "_tag"> = { commands: [], hasStopped: false };
parentPort?.on("message", (latestStatus: WorkerStatus) => Object.assign(status, latestStatus));

// On Windows the parent's job object ends this process, and `ppid` never changes.
while (process.ppid === parentPid) await sleep(POLL_INTERVAL_MS);
await sleep(SHUTDOWN_TIMEOUT_MS);
if (status.hasStopped) await sleep(CREDENTIAL_TIMEOUT_MS);
await killOwnedProcesses({ workerMark, commands: status.commands });
process.kill(process.pid, "SIGKILL");

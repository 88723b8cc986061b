// Finds and kills the processes that a worker started. A mark in the environment survives `setsid` and the exit of
// intermediate processes. A process group survives `env -i`, and is visible where the environment is not.
import { WORKER_MARK } from "../shared/WorkerLaunch.ts";
import { type ProcessEntry, readProcessTable } from "./ProcessTable.ts";
import type { SpawnedCommand } from "./WorkerStatus.ts";

/** The processes of one worker or, with `piSessionId`, of one of its sessions. */
export interface ProcessOwner {
  readonly workerMark: string;
  readonly piSessionId?: string | undefined;
  /** All commands of the worker that may have live descendants. */
  readonly commands: ReadonlyArray<SpawnedCommand>;
}

/** Pi gives each command the id of the session that runs it. */
export const SESSION_VARIABLE = "PI_SESSION_ID";

const MAX_SCAN_COUNT = 10;
/** Covers the resolution of the Windows clock. */
const CLOCK_TOLERANCE_MS = 50;
const MAX_SPAWN_DURATION_MS = 5000;

/** Windows has no process groups, and reuses a pid at once, so a match also needs a plausible start time. */
const isFromCommand = (entry: ProcessEntry, { pid, startedAt, endedAt }: SpawnedCommand): boolean => {
  if (entry.startedAt === undefined) return entry.groupId === pid;
  if (entry.startedAt < startedAt - CLOCK_TOLERANCE_MS) return false;
  if (entry.pid === pid) return endedAt === undefined && entry.startedAt <= startedAt + MAX_SPAWN_DURATION_MS;
  return entry.parentPid === pid && entry.startedAt <= (endedAt ?? Infinity);
};

/** Returns the pids of the owner's marked processes and commands, with their descendants and process groups. */
export const selectOwnedProcesses = (table: ReadonlyArray<ProcessEntry>, owner: ProcessOwner): Array<number> => {
  const { workerMark, piSessionId } = owner;
  const marks = [`${WORKER_MARK}=${workerMark}`, ...(piSessionId ? [`${SESSION_VARIABLE}=${piSessionId}`] : [])];
  const groupLeaderPids = new Set(table.filter(({ pid, groupId }) => pid === groupId).map(({ pid }) => pid));
  const commands = owner.commands
    .filter((command) => piSessionId === undefined || command.piSessionId === piSessionId)
    // A group whose leader has exited and is present again has a reused id.
    .filter(({ pid, endedAt }) => endedAt === undefined || !groupLeaderPids.has(pid));
  const owned = new Set(
    table.filter(
      (entry) =>
        marks.every((mark) => entry.environment.includes(mark)) ||
        commands.some((command) => isFromCommand(entry, command)),
    ),
  );

  const byParent = Map.groupBy(table, ({ parentPid }) => parentPid);
  const byGroup = Map.groupBy(table, ({ groupId }) => groupId);
  // The iteration also visits the entries that it adds.
  for (const { pid, startedAt = 0 } of owned) {
    for (const entry of [...(byParent.get(pid) ?? []), ...(byGroup.get(pid) ?? [])]) {
      if ((entry.startedAt ?? 0) >= startedAt) owned.add(entry);
    }
  }
  return Array.from(owned, ({ pid }) => pid);
};

const killProcess = (pid: number): void => {
  try {
    process.kill(pid, "SIGKILL");
  } catch {
    // The process has exited, or leads no process group.
  }
};

/** Kills the owner's processes, except the calling one. Repeats, because one may have forked. */
export const killOwnedProcesses = async (owner: ProcessOwner): Promise<void> => {
  const isWindows = process.platform === "win32";
  if (isWindows && owner.commands.length === 0) return;
  const seenPids = new Set([process.pid]);
  for (let scanCount = 0; scanCount < MAX_SCAN_COUNT; scanCount++) {
    // Without its own entry, the caller's children count only if they match by themselves.
    const table = (await readProcessTable().catch(() => [])).filter(({ pid }) => pid !== process.pid);
    const newPids = selectOwnedProcesses(table, owner).filter((pid) => !seenPids.has(pid));
    if (newPids.length === 0) return;
    for (const pid of newPids) {
      seenPids.add(pid);
      if (!isWindows) killProcess(-pid);
      killProcess(pid);
    }
  }
};

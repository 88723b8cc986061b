// Lists the system's processes: from /proc on Linux and Android, from CIM on Windows, and from `ps` elsewhere.
import { execFile, type ExecFileOptionsWithStringEncoding } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { promisify } from "node:util";
import { WORKER_MARK } from "../shared/WorkerLaunch.ts";

export interface ProcessEntry {
  readonly pid: number;
  readonly parentPid: number;
  /** Absent on Windows. */
  readonly groupId?: number | undefined;
  /** Milliseconds since the epoch. Present only on Windows, where `parentPid` may have been reused. */
  readonly startedAt?: number | undefined;
  /** Empty on Windows. macOS omits it for Apple's own binaries, such as /bin/bash. */
  readonly environment: string;
}

const WINDOWS_QUERY =
  "Get-CimInstance Win32_Process | Where-Object CreationDate | ForEach-Object { '{0} {1} {2}' -f $_.ProcessId, $_.ParentProcessId, ([DateTimeOffset]$_.CreationDate).ToUnixTimeMilliseconds() }";
/** Without the mark of a worker, the program is not listed as one of its processes. */
const getExecOptions = (): ExecFileOptionsWithStringEncoding => ({
  env: { ...process.env, [WORKER_MARK]: undefined },
  maxBuffer: 1 << 28,
  timeout: 10_000,
  windowsHide: true,
});
const ROW_PATTERN = /^ *(\d+) +(\d+) +(\d+)(.*)$/gm;

/** Parses the output of `ps -xEww -o pid=,ppid=,pgid=,command=`. */
export const parsePsOutput = (output: string): Array<ProcessEntry> =>
  Array.from(output.matchAll(ROW_PATTERN), ([, pid, parentPid, groupId, environment = ""]) => ({
    pid: Number(pid),
    parentPid: Number(parentPid),
    groupId: Number(groupId),
    environment,
  }));

/** Parses the output of `WINDOWS_QUERY`. */
export const parseCimOutput = (output: string): Array<ProcessEntry> =>
  Array.from(output.matchAll(ROW_PATTERN), ([, pid, parentPid, startedAt]) => ({
    pid: Number(pid),
    parentPid: Number(parentPid),
    startedAt: Number(startedAt),
    environment: "",
  }));

/** Parses /proc/PID/stat, whose second field is a name that may hold spaces and parentheses. */
export const parseProcStat = (stat: string): Omit<ProcessEntry, "environment"> => {
  const [, parentPid, groupId] = stat.slice(stat.lastIndexOf(")") + 2).split(" ", 3);
  return { pid: Number.parseInt(stat, 10), parentPid: Number(parentPid), groupId: Number(groupId) };
};

/** Empty for a process that has exited or is another user's. */
const readProcFile = (pid: string, name: string): string => {
  try {
    return readFileSync(`/proc/${pid}/${name}`, "latin1");
  } catch {
    return "";
  }
};

/** The reads are synchronous, because the thread pool may be blocked. */
const readProcDirectory = async (): Promise<Array<ProcessEntry>> => {
  const entries: Array<ProcessEntry> = [];
  const pids = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  for (const [index, pid] of pids.entries()) {
    if (index % 32 === 31) await yieldToEventLoop();
    const stat = readProcFile(pid, "stat");
    if (stat !== "") entries.push({ ...parseProcStat(stat), environment: readProcFile(pid, "environ") });
  }
  return entries;
};

export const readProcessTable = async (): Promise<Array<ProcessEntry>> => {
  if (process.platform === "linux" || process.platform === "android") return readProcDirectory();
  const runProgram = promisify(execFile);
  if (process.platform !== "win32") {
    const environmentFlag = process.platform === "darwin" ? "-E" : "-e";
    const args = ["-xww", environmentFlag, "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "command="];
    return parsePsOutput((await runProgram("/bin/ps", args, getExecOptions())).stdout);
  }
  const powerShell = join(process.env.SystemRoot ?? "C:\\Windows", "System32/WindowsPowerShell/v1.0/powershell.exe");
  const args = ["-NoProfile", "-NonInteractive", "-Command", WINDOWS_QUERY];
  return parseCimOutput((await runProgram(powerShell, args, getExecOptions())).stdout);
};

// Records the commands that a worker spawns, through Node's diagnostics channel, whichever tool or extension ran them.
import type { ChildProcess } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
import { SESSION_VARIABLE } from "../platform/ProcessTree.ts";
import type { SpawnedCommand } from "../platform/WorkerStatus.ts";

interface SpawnMessage {
  readonly process: ChildProcess;
  readonly options: { readonly detached?: boolean; readonly envPairs?: ReadonlyArray<string> };
}

/** A group's id can be reused once the group is empty, so it is forgotten soon after. */
const GROUP_POLL_INTERVAL_MS = 1000;
/** Windows cannot tell whether an exited command has descendants, so the latest are kept. */
const MAX_WINDOWS_COMMAND_COUNT = 256;

const hasGroupMembers = (groupId: number): boolean => {
  try {
    return process.kill(-groupId, 0);
  } catch {
    // With EPERM the members cannot be killed either.
    return false;
  }
};

/** Calls `onChange` with all commands that may have live descendants, until the process exits. */
export const trackCommands = (onChange: (commands: ReadonlyArray<SpawnedCommand>) => void): void => {
  const isWindows = process.platform === "win32";
  let commands: ReadonlyArray<SpawnedCommand> = [];

  const replaceCommand = (previous: SpawnedCommand | undefined, next: SpawnedCommand | undefined): void => {
    commands = [...commands.filter((command) => command !== previous), ...(next ? [next] : [])];
    const oldestEnded = commands.find(({ endedAt }) => endedAt !== undefined);
    if (isWindows && commands.length > MAX_WINDOWS_COMMAND_COUNT) {
      commands = commands.filter((command) => command !== oldestEnded);
    }
    onChange(commands);
  };

  const recordExit = (command: SpawnedCommand): void => {
    if (!isWindows && !hasGroupMembers(command.pid)) return replaceCommand(command, undefined);
    const ended = { ...command, endedAt: Date.now() };
    replaceCommand(command, ended);
    if (isWindows) return;
    const timer = setInterval(() => {
      if (hasGroupMembers(ended.pid)) return;
      clearInterval(timer);
      replaceCommand(ended, undefined);
    }, GROUP_POLL_INTERVAL_MS).unref();
  };

  subscribe("tracing:child_process.spawn:start", (message) => {
    const { process: child, options } = message as SpawnMessage; // Node's documented message
    // Any other POSIX child is in the worker's own process group.
    if (!isWindows && !options.detached) return;
    const prefix = `${SESSION_VARIABLE}=`;
    const piSessionId = options.envPairs?.find((pair) => pair.startsWith(prefix))?.slice(prefix.length);
    const startedAt = Date.now();
    child.once("spawn", () => {
      if (child.pid === undefined) return;
      const command = { pid: child.pid, piSessionId, startedAt };
      replaceCommand(undefined, command);
      child.once("exit", () => recordExit(command));
    });
  });
};

// What the user is asked and told when the end of a session cancels subagents. It must not import Effect.
import { writeSync } from "node:fs";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Run } from "../domain/Run.ts";
import { formatCount, truncateLine } from "../shared/Text.ts";

const MAX_LISTED_RUNS = 10;
/** Pi aborts a foreground call, exactly as for Esc, before it announces a shutdown. */
const ABORT_WINDOW_MS = 2000;

const formatRunLines = (runs: ReadonlyArray<Run>): Array<string> => [
  ...runs
    .slice(0, MAX_LISTED_RUNS)
    .map(({ subagentId, role, description }) => `  ${truncateLine(`${subagentId} (${role}) ${description}`, 100)}`),
  ...(runs.length > MAX_LISTED_RUNS ? [`  and ${runs.length - MAX_LISTED_RUNS} more`] : []),
];

/** Asks only in the terminal UI: an RPC client does not expect a dialog in reply to its own command. */
export const confirmCancellation = async (
  ctx: ExtensionContext,
  busyRuns: ReadonlyArray<Run>,
): Promise<{ readonly cancel: boolean } | undefined> => {
  if (ctx.mode !== "tui" || busyRuns.length === 0) return undefined;
  const title = `Leaving this conversation cancels ${formatCount(busyRuns.length, "subagent")}. Leave anyway?`;
  const message = [...formatRunLines(busyRuns), "You can continue the work after you resume the conversation."];
  return { cancel: !(await ctx.ui.confirm(title, message.join("\n"))) };
};

const writeToStderr = (text: string): void => {
  try {
    writeSync(process.stderr.fd, text);
  } catch {
    // After SIGHUP the terminal is gone.
  }
};

const formatContinuation = (ctx: ExtensionContext): string =>
  ctx.sessionManager.getSessionFile() === undefined
    ? 'To continue one: ming run --resume-from <id> --role <role> "Continue"'
    : `To continue, run "pi --session ${ctx.sessionManager.getSessionId()}" and ask for it, or press S in /subagents.`;

/** `runs` are the final states of this process's subagents. */
export const reportCancelledRuns = (ctx: ExtensionContext, runs: ReadonlyArray<Run>, shutdownAt: number): void => {
  const cancelledRuns = runs.filter(
    ({ cancelledBy, endedAt = 0 }) =>
      cancelledBy === "shutdown" || (cancelledBy === "escape" && shutdownAt - endedAt < ABORT_WINDOW_MS),
  );
  if (cancelledRuns.length === 0) return;
  const lines = [
    `Cancelled ${formatCount(cancelledRuns.length, "subagent")}:`,
    ...formatRunLines(cancelledRuns),
    formatContinuation(ctx),
  ];
  const text = `${lines.join("\n")}\n`;
  // After a signal, the terminal UI still owns the screen.
  if (ctx.mode === "tui") process.once("exit", () => writeToStderr(text));
  else writeToStderr(text);
};

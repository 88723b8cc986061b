// Runs `verifyCommand` as a call of the session's shell tool, so that every gate, guard and sandbox applies to it.
import type { AgentSession } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import type { WorkerFailed } from "../../domain/Errors.ts";
import type { VerificationPlan } from "../../domain/results/ResultContract.ts";
import { findExitCode, type ShellResult } from "../../platform/PiInternals.ts";
import { getMessageText } from "../../shared/Messages.ts";
import { SHELL_TOOLS } from "../../shared/ToolNames.ts";
import type { Guard } from "../guards/Guard.ts";
import { callPi } from "../WorkerContext.ts";
import type { VerificationAttempt } from "./ResultProgress.ts";

/** The `parentToolCallId` of a verification's calls. */
const VERIFICATION_CALL_ID = "ming-verify";
const HEAD_LIMIT = { length: 1000, lineCount: 20 };
const TAIL_LIMIT = { length: 3000, lineCount: 80 };

/** Keeps both ends: compilers print the cause first, and test runners print it last. */
const truncateOutput = (output: string): string => {
  const head = output.slice(0, HEAD_LIMIT.length).split("\n", HEAD_LIMIT.lineCount).join("\n");
  const tail = output.slice(-TAIL_LIMIT.length).split("\n").slice(-TAIL_LIMIT.lineCount).join("\n");
  const omittedLength = output.length - head.length - tail.length;
  return omittedLength <= 1 ? output : `${head}\n[${omittedLength} characters omitted]\n${tail}`.toWellFormed();
};

const runCommands = async (
  session: AgentSession,
  { commands, shellTool }: VerificationPlan,
  signal: AbortSignal,
): Promise<VerificationAttempt> => {
  const context = session.extensionRunner.createToolContext(VERIFICATION_CALL_ID, signal);
  for (const command of commands) {
    const { result, isError, durationMs } = await context.executeTool(shellTool, { command });
    const exitCode = findExitCode(result as ShellResult); // the result of a shell tool
    // An extension's shell may report a failure only in its exit code.
    if (!isError && !(result.structuredContent && exitCode)) continue;
    const output = truncateOutput(getMessageText(result));
    return { command, status: durationMs === undefined ? "blocked" : "failed", exitCode, output };
  }
  return { command: commands.join(" && "), status: "passed", exitCode: 0, output: "" };
};

export const runVerification = (
  session: AgentSession,
  plan: VerificationPlan,
  signal: AbortSignal,
): Effect.Effect<VerificationAttempt, WorkerFailed> =>
  Effect.acquireUseRelease(
    Effect.sync(() => session.getActiveToolNames()),
    (activeTools) =>
      callPi(() => {
        // Pi runs only active tools. No request is made meanwhile, so the model never sees this set.
        session.setActiveToolsByName([...new Set([...activeTools, plan.shellTool])]);
        return runCommands(session, plan, signal);
      }),
    (activeTools) => Effect.sync(() => session.setActiveToolsByName(activeTools)),
  );

/** An extension can activate any registered tool, so an inactive shell is not enough. */
export const hiddenShellGuard: Guard = {
  call: ({ toolName, parentToolCallId }) =>
    Promise.resolve(
      SHELL_TOOLS.includes(toolName) && parentToolCallId !== VERIFICATION_CALL_ID
        ? { block: true, reason: "This role has no shell." }
        : undefined,
    ),
};

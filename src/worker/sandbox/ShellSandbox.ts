// Runs the commands of Pi's own `bash` tool in bubblewrap.
import type { AgentSession, ExtensionAPI, ToolCallEvent } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import * as FiberSet from "effect/FiberSet";
import { constVoid, flow } from "effect/Function";
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner";
import type * as Scope from "effect/Scope";
import * as Semaphore from "effect/Semaphore";
import { getErrorMessage, WorkerFailed } from "../../domain/Errors.ts";
import { getCommandEnvironment } from "../../domain/sandbox/CommandEnvironment.ts";
import { formatRefusedWriteNote, hasEnglishMessages, mentionsRefusedWrite } from "../../domain/sandbox/RefusedWrite.ts";
import type { SandboxSpec } from "../../domain/sandbox/SandboxSpec.ts";
import type { SessionSpec } from "../../domain/WorkerProtocol.ts";
import { getBubblewrapArguments, probeBubblewrap } from "../../platform/Bubblewrap.ts";
import { spawnerLayer } from "../../platform/ProgramRunner.ts";
import { getMessageText } from "../../shared/Messages.ts";
import { quoteShellWord } from "../../shared/ShellQuoting.ts";
import { SHELL_TOOLS } from "../../shared/ToolNames.ts";
import type { Guard } from "../guards/Guard.ts";
import { WorkerContext } from "../WorkerContext.ts";
import { type CommandPlan, makeMountPlanner } from "./MountPlanner.ts";

export interface ShellSandbox {
  /** Plans each command's mounts. It must precede the guard that calls `isSandboxed`. */
  readonly guard: Guard;
  /** Whether the sandbox enforces the whole write scope for this call. */
  readonly isSandboxed: (toolCallId: string) => boolean;
  readonly isWriteRefused: (toolCallId: string) => boolean;
  /** Registers the sandboxed `bash`. Pi prefers the tool of any other extension, even one that is registered later. */
  readonly registerTool: (pi: ExtensionAPI, session: AgentSession) => void;
}

interface SandboxedCall extends CommandPlan {
  readonly program: string;
  isWriteRefused?: boolean;
}

/** Carries the command, so that it needs no quoting and keeps its own length limit. */
const COMMAND_VARIABLE = "MING_SANDBOX_COMMAND";
/** Lets the turn's first request leave before Git competes with it. */
const PREPARATION_DELAY = "200 millis";
const PLAN_TIMEOUT = "1 minute";

const formatRequiredError = (reason: string): string =>
  `subagents.sandbox is "required", and commands cannot be sandboxed. ${reason} Otherwise set it to "auto", or use a role without a shell.`;

export const makeShellSandbox = Effect.fnUntraced(function* (
  spec: SessionSpec,
  sandbox: SandboxSpec,
): Effect.fn.Return<ShellSandbox, WorkerFailed, ChildProcessSpawner | Scope.Scope | WorkerContext> {
  const { Pi, agentDir, parent } = yield* WorkerContext;
  const runPromise = yield* FiberSet.makeRuntimePromise<ChildProcessSpawner>();
  const findProgram = yield* Effect.cached(probeBubblewrap);
  const planner = makeMountPlanner({ sandbox, cwd: spec.cwd, projectDirectory: spec.projectDirectory, agentDir });
  const planLock = yield* Semaphore.make(1);
  const calls = new Map<string, SandboxedCall>();
  let isOwnTool = (_toolName: string): boolean => false;
  if (sandbox.isRequired) {
    yield* Effect.mapError(findProgram, ({ message }) => new WorkerFailed({ problem: formatRequiredError(message) }));
  }

  const planCommand = flow(planner.planCommand, (plan) => planLock.withPermit(plan), Effect.timeout(PLAN_TIMEOUT));

  /** Fills the caches while the model is working. A new worktree has no files yet. */
  const prepareFirstCommand = Effect.gen(function* () {
    planner.clearCache();
    if (sandbox.scopePaths === undefined) return;
    yield* Effect.sleep(PREPARATION_DELAY);
    yield* findProgram;
    if (!sandbox.worktree) yield* planCommand([]);
  });

  const planCall = Effect.fnUntraced(function* ({ toolName, toolCallId }: ToolCallEvent) {
    if (!isOwnTool(toolName)) return yield* Effect.fail(`The tool "${toolName}" is not Pi's own bash.`);
    const claimedPaths = yield* parent.ListClaimedPaths({ subagentId: spec.subagentId });
    if (claimedPaths.length === 0 && !sandbox.scopePaths && !sandbox.worktree) return;
    const program = yield* findProgram;
    const plan = yield* Effect.tapError(planCommand(claimedPaths), (cause) =>
      Effect.logWarning("The sandbox's mounts could not be planned", cause),
    );
    calls.set(toolCallId, { ...plan, program });
  });

  const guard: Guard = {
    // A failure is reported when the first command is planned.
    startTurn: () => void runPromise(Effect.ignore(prepareFirstCommand)).catch(constVoid),
    call: async (event) =>
      SHELL_TOOLS.includes(event.toolName)
        ? runPromise(
            Effect.match(planCall(event), {
              onSuccess: () => undefined,
              onFailure: (cause) =>
                sandbox.isRequired ? { block: true, reason: formatRequiredError(getErrorMessage(cause)) } : undefined,
            }),
          )
        : undefined,
    handleSessionEvent: (event) => {
      if (event.type === "tool_execution_end") calls.delete(event.toolCallId);
    },
  };

  const registerTool = (pi: ExtensionAPI, session: AgentSession): void => {
    const shellPath = session.settingsManager.getShellPath();
    const options = { shellPath, commandPrefix: session.settingsManager.getShellCommandPrefix() };
    const plainTool = Pi.createBashToolDefinition(spec.cwd, options);

    const execute: typeof plainTool.execute = async (toolCallId, ...parameters) => {
      const call = calls.get(toolCallId);
      if (call === undefined) return plainTool.execute(toolCallId, ...parameters);
      const { shell, args } = Pi.getShellConfig(shellPath);
      const mountArguments = getBubblewrapArguments(call.mounts);
      const words = [call.program, ...mountArguments, "--unsetenv", COMMAND_VARIABLE, "--", shell, ...args];
      const sandboxedTool = Pi.createBashToolDefinition(spec.cwd, {
        ...options,
        spawnHook: ({ command, cwd, env }) => ({
          command: `exec ${words.map(quoteShellWord).join(" ")} "$${COMMAND_VARIABLE}"`,
          cwd,
          env: { ...env, ...getCommandEnvironment(command, call.mounts), [COMMAND_VARIABLE]: command },
        }),
      });
      const result = await sandboxedTool.execute(toolCallId, ...parameters).finally(call.recordCreatedEntries);
      const isMentioned = mentionsRefusedWrite(getMessageText(result));
      // A command that succeeds may only have printed such words, from a source file for example.
      call.isWriteRefused = isMentioned && result.isError === true;
      const needsNote = isMentioned || (result.isError && !hasEnglishMessages(process.env));
      if (!needsNote) return result;
      const note = { type: "text", text: `\n${formatRefusedWriteNote(sandbox)}` } as const;
      return { ...result, content: [...result.content, note] };
    };

    pi.registerTool({ ...plainTool, execute });
    isOwnTool = (toolName) => session.getToolDefinition(toolName)?.execute === execute;
  };

  return {
    guard,
    registerTool,
    isWriteRefused: (toolCallId) => calls.get(toolCallId)?.isWriteRefused === true,
    isSandboxed: (toolCallId) => calls.get(toolCallId)?.isComplete === true,
  };
}, Effect.provide(spawnerLayer));

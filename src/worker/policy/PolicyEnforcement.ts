// Runs a session's policy extensions on the parent's equivalent of each tool call, and then the guards on the real one.
import type {
  AgentSession,
  Extension,
  ExtensionError,
  ToolCallEvent,
  ToolCallEventResult,
  ToolResultEvent,
} from "@earendil-works/pi-coding-agent";
import type { SessionPolicy } from "../../domain/policy/SessionPolicy.ts";
import { listResultTools } from "../../domain/results/ResultContract.ts";
import type { SessionSpec } from "../../domain/WorkerProtocol.ts";
import { listRunningExtensions, makeRunnerView, overrideRunner } from "../../platform/PiInternals.ts";
import { BUILT_IN_TOOLS, SHELL_TOOLS, WRITE_TOOLS } from "../../shared/ToolNames.ts";
import { formatDirectoryChange, type ToolInput, toWorktreePath, translateCall } from "./CallTranslation.ts";
import { replayDialogsDuring } from "./DialogReplay.ts";
import { findOwnFile } from "./OwnFiles.ts";
import { findPolicyProblem } from "./PolicyChecks.ts";
import { checkWorktreeShell } from "./WorktreeShell.ts";

const ABSOLUTE_PATHS_INSTRUCTION =
  "Only the shell and read, edit, write, grep, find and ls start in your working directory. Give every other tool absolute paths.";

const isInlineExtension = ({ path }: Extension): boolean => path.startsWith("<inline:");

/** A tool with which a subagent hands in its result. The parent has no such tool, so no rule is written for it. */
const isOwnTool = (session: AgentSession, toolName: string): boolean =>
  !BUILT_IN_TOOLS.includes(toolName) &&
  session.getAllTools().some(({ name, sourceInfo }) => name === toolName && sourceInfo.source === "sdk");

/** Pi executes the object that it passed to the handlers. */
const replaceInput = (input: ToolInput, replacement: ToolInput): void => {
  for (const key of Object.keys(input)) Reflect.deleteProperty(input, key);
  Object.assign(input, replacement);
};

/** Call it before the extensions are bound, on a session whose directory is `spec.projectDirectory`. */
export const enforcePolicy = (session: AgentSession, spec: SessionSpec, policy: SessionPolicy): void => {
  const runner = session.extensionRunner;
  const extensions = listRunningExtensions(runner);
  const userExtensions = extensions.filter((extension) => !isInlineExtension(extension));
  const gates = makeRunnerView(runner, userExtensions);
  const guards = makeRunnerView(runner, extensions.filter(isInlineExtension));
  const unmodified = makeRunnerView(runner, extensions);
  const directories = { project: spec.projectDirectory, cwd: spec.cwd, worktree: policy.worktree };

  const startErrors: Array<ExtensionError> = [];
  runner.onError((error) => {
    if (error.event === "session_start") startErrors.push(error);
  });
  /** What the gates and the guards saw of a call, by the input that Pi executes. */
  const seenInputs = new WeakMap<object, { readonly byGates: ToolInput; readonly byGuards: ToolInput }>();
  const toolDirectories = new Map<string, string>();

  /** The `ctx.cwd` of a tool. An extension's tool resolves paths as the gates did, but in the worktree. */
  const getToolDirectory = (toolName: string): string => {
    if (!userExtensions.some(({ tools }) => tools.has(toolName))) return spec.cwd;
    // A replacement of a built-in tool may be a sandbox that derives its limits from `ctx.cwd`.
    return BUILT_IN_TOOLS.includes(toolName) ? directories.project : toWorktreePath(directories, directories.project);
  };

  /** Unless it blocks the call, it replaces `event.input` with the input to execute. */
  const runGates = async (event: ToolCallEvent): Promise<{ result?: ToolCallEventResult; input: ToolInput }> => {
    if (listResultTools(spec.contract).includes(event.toolName)) return { input: event.input };
    if (isOwnTool(session, event.toolName)) return { input: event.input };
    const ownFile = findOwnFile(spec, event.toolName, event.input);
    if (ownFile !== undefined) return { input: Object.assign(event.input, { path: ownFile }) };
    const {
      input,
      secondInput,
      commandPrefix = "",
      getExecutedInput,
    } = translateCall(directories, event.toolName, event.input);
    const judgeInput = (input: ToolInput): Promise<ToolCallEventResult | undefined> =>
      gates.emitToolCall({ ...event, input });
    const result = await (secondInput === undefined
      ? judgeInput(input)
      : replayDialogsDuring(commandPrefix, async () => {
          const firstResult = await judgeInput(input);
          return firstResult?.block ? firstResult : judgeInput(secondInput);
        }));
    if (!result?.block) replaceInput(event.input, getExecutedInput());
    return { result, input };
  };

  let isShellChecked = false;
  const findShellProblem = async ({ toolName, toolCallId }: ToolCallEvent): Promise<string | undefined> => {
    const shell = toolName === "bash" ? gates.getToolDefinition(toolName) : undefined;
    if (shell === undefined || policy.worktree === undefined || isShellChecked) return undefined;
    const problem = await checkWorktreeShell(shell, gates.createToolContext(toolCallId, undefined), policy.worktree);
    isShellChecked = problem === undefined;
    return problem;
  };

  overrideRunner(runner, {
    emitToolCall: async (event) => {
      const { toolName, toolCallId } = event;
      const input: ToolInput = event.input;
      const judged = await runGates(event);
      const result = judged.result?.block ? judged.result : await guards.emitToolCall(event);
      if (result?.block) return result;
      const shellProblem = await findShellProblem(event);
      if (shellProblem !== undefined) return { block: true, reason: shellProblem };
      // A formatter or linter that reacts to a write must get the file that changed.
      seenInputs.set(input, {
        byGates: WRITE_TOOLS.includes(toolName) ? input : judged.input,
        byGuards: { ...input },
      });
      const toolDirectory = getToolDirectory(toolName);
      toolDirectories.set(toolCallId, toolDirectory);
      if (SHELL_TOOLS.includes(toolName) && toolDirectory !== spec.cwd) {
        input.command = formatDirectoryChange(toolName, spec.cwd) + String(input.command);
      }
      return result;
    },
    createToolContext: (toolCallId, signal) => {
      const value = toolDirectories.get(toolCallId) ?? spec.cwd;
      return Object.defineProperty(unmodified.createToolContext(toolCallId, signal), "cwd", { value });
    },
    emitToolResult: async (event) => {
      toolDirectories.delete(event.toolCallId);
      const { byGates = event.input, byGuards = event.input } = seenInputs.get(event.input) ?? {};
      const filtered = await gates.emitToolResult({ ...event, input: byGates });
      // `filtered` has every field of a result, with the types of the tool's own.
      const guardedEvent = { ...event, ...filtered, input: byGuards } as ToolResultEvent;
      return (await guards.emitToolResult(guardedEvent)) ?? filtered;
    },
    emitBeforeAgentStart: async (trigger, options) => {
      const needsAbsolutePaths =
        spec.cwd !== directories.project &&
        !spec.tools.every((name) => BUILT_IN_TOOLS.includes(name) || isOwnTool(session, name));
      const sections = needsAbsolutePaths
        ? { ...options.sections, paths: ABSOLUTE_PATHS_INSTRUCTION }
        : options.sections;
      const result = await unmodified.emitBeforeAgentStart(trigger, { ...options, cwd: spec.cwd, sections });
      // Checked last, because an extension may subscribe in any handler up to here. It fails the turn.
      const problem = findPolicyProblem(policy, extensions, startErrors);
      if (problem !== undefined) throw new Error(problem);
      return result;
    },
  });
};

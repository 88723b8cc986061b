// Builds the Pi session that a `SessionSpec` describes: resources, guards, model, tools and UI.
import type { AgentSession, ExtensionAPI } from "@earendil-works/pi-coding-agent";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import type * as Latch from "effect/Latch";
import type * as Scope from "effect/Scope";
import type { WorkerFailed } from "../domain/Errors.ts";
import { getSessionDirectory } from "../domain/policy/SessionPolicy.ts";
import { findHiddenShell, listResultTools } from "../domain/results/ResultContract.ts";
import type { SessionSpec } from "../domain/WorkerProtocol.ts";
import { isProjectTrusted } from "../platform/PiTrust.ts";
import {
  ANY_MCP_TOOL,
  DELEGATION_TOOLS,
  includesAny,
  isMcpTool,
  mayWriteFiles,
  SHELL_TOOLS,
} from "../shared/ToolNames.ts";
import { makeForwardingUi } from "./Dialogs.ts";
import { deactivateDormantTools } from "./DormantTools.ts";
import type { Guard } from "./guards/Guard.ts";
import { isToolUnmodified, makeIgnoreGuard } from "./guards/IgnoreGuard.ts";
import { makeMemoryGuard } from "./guards/MemoryGuard.ts";
import { makePermissionGuard } from "./guards/PermissionGuard.ts";
import { makeWorktreeGate } from "./guards/WorktreeGate.ts";
import { makeWriteGuard } from "./guards/WriteGuard.ts";
import { activateTools, awaitMcpTools } from "./McpTools.ts";
import { makeProxyRuntime } from "./ModelProxy.ts";
import { installModelRecovery, loadModel, type ModelRecovery } from "./ModelRecovery.ts";
import { acquireSession, type LoaderOptions, loadResources, subscribeToSession } from "./PiSession.ts";
import { withDialogReplay } from "./policy/DialogReplay.ts";
import { listIgnoreExemptions } from "./policy/OwnFiles.ts";
import { enforcePolicy } from "./policy/PolicyEnforcement.ts";
import { getPolicyLoaderOptions, isOptionalExtension, listLoadFailureNotes } from "./policy/PolicySession.ts";
import { installPromptCache, isFork, prepareHistory } from "./PromptCache.ts";
import { endRunAfterQuestion, makeResultTools } from "./results/ResultTools.ts";
import { hiddenShellGuard } from "./results/Verifier.ts";
import { makeShellSandbox } from "./sandbox/ShellSandbox.ts";
import { openTranscript, type TranscriptWriter } from "./TranscriptWriter.ts";
import type { Turn } from "./Turn.ts";
import { callPi, toWorkerFailed, WorkerContext } from "./WorkerContext.ts";

export interface OpenSession {
  readonly session: AgentSession;
  readonly transcript: TranscriptWriter;
  readonly recovery: ModelRecovery;
  readonly notes: ReadonlyArray<string>;
}

interface SessionOptions {
  readonly spec: SessionSpec;
  /** Open while the current turn is aborted. */
  readonly aborted: Latch.Latch;
  readonly getTurn: () => Turn | undefined;
}

const EXTENSION_NAME = "ming";

/** These handlers run after every other extension's, so the guards see a tool call's final arguments. */
const registerHandlers = (pi: ExtensionAPI, guards: ReadonlyArray<Guard>, { spec, getTurn }: SessionOptions): void => {
  for (const { startCall, call, result } of guards) {
    if (startCall) pi.on("tool_execution_start", startCall);
    if (call) pi.on("tool_call", call);
    if (result) pi.on("tool_result", result);
  }
  // By default Pi makes paid requests to keep an idle session's prompt cache warm.
  pi.on("cache_warming_decision", (_, ctx) => (ctx.isIdle() ? { action: "stop" } : undefined));
  // Compaction after the last message delays the report, and is wasted unless a follow-up arrives.
  pi.on("session_before_compact", ({ reason }) =>
    reason === "threshold" && getTurn()?.isAnswered() ? { cancel: true } : undefined,
  );
  pi.on("before_agent_start", ({ systemPrompt }, { sessionManager }) => {
    for (const guard of guards) guard.startTurn?.();
    if (spec.extensions.length > 0 || findHiddenShell(spec.contract)) activateTools(pi, spec);
    // Otherwise some models receive the history's system prompt first, and the new role only as a patch.
    return spec.history._tag === "Empty" || isFork(sessionManager, spec) ? undefined : { systemPrompt };
  });
};

const getPromptOptions = ({ inherit, skills, prompts, systemPrompt }: SessionSpec): LoaderOptions =>
  inherit
    ? {
        additionalSkillPaths: [...skills],
        systemPrompt: prompts?.system,
        appendSystemPrompt: prompts?.append?.slice(),
        appendSystemPromptOverride: (inherited) => [...inherited, systemPrompt],
      }
    : {
        skillsOverride: () => ({ skills: [], diagnostics: [] }),
        systemPromptOverride: () => systemPrompt,
        appendSystemPrompt: [],
      };

/** Closing the scope shuts the session down, and then kills the commands that it left running. */
export const openSession = Effect.fnUntraced(function* (
  options: SessionOptions,
): Effect.fn.Return<OpenSession, WorkerFailed, WorkerContext | Scope.Scope> {
  const { spec, aborted, getTurn } = options;
  const sessionDirectory = getSessionDirectory(spec);
  const { Pi, PiAi, agentDir, killCommands } = yield* WorkerContext;
  const isTurnRunning = (): boolean => getTurn()?.isRunning() === true;
  if (includesAny(spec.tools, SHELL_TOOLS)) {
    yield* Effect.addFinalizer(() => killCommands(spec.piSessionId));
  }
  const transcript = yield* Effect.try({
    try: () => openTranscript(Pi, { ...spec, cwd: sessionDirectory }),
    catch: toWorkerFailed,
  });
  prepareHistory(PiAi, transcript.sessionManager, spec);
  const ui = yield* makeForwardingUi({ subagentId: spec.subagentId, aborted, isTurnRunning });

  const isBuiltInTool = (tool: string): boolean => {
    const extensions = resourceLoader.getExtensions().extensions;
    return isToolUnmodified(
      extensions.filter(({ path }) => path !== `<inline:${EXTENSION_NAME}>`),
      tool,
    );
  };
  const isWritingTool = (name: string): boolean => {
    const tool = mayWriteFiles(name) ? session.getAllTools().find((candidate) => candidate.name === name) : undefined;
    // This package's own tools have a synthetic path, and change no file of the checkout.
    return (
      tool !== undefined && tool.annotations?.readOnlyHint !== true && !/^<(inline|sdk):/.test(tool.sourceInfo.path)
    );
  };
  const hiddenShell = findHiddenShell(spec.contract);
  const sandbox = spec.sandbox && (yield* makeShellSandbox(spec, spec.sandbox));
  const guards = [
    ...(hiddenShell === undefined ? [] : [hiddenShellGuard]),
    ...(spec.awaitsWorktree ? [yield* makeWorktreeGate(spec.subagentId, aborted)] : []),
    ...(spec.permissions
      ? [makePermissionGuard(Pi, { spec, permissions: spec.permissions, confirm: ui.confirm })]
      : []),
    ...(spec.ignoreGuard
      ? [
          yield* makeIgnoreGuard(Pi, {
            cwd: spec.cwd,
            project: spec.projectDirectory,
            exemptPaths: listIgnoreExemptions(spec),
            isBuiltInTool,
          }),
        ]
      : []),
    ...(spec.memory ? [makeMemoryGuard(spec, spec.memory)] : []),
    ...(sandbox ? [sandbox.guard] : []),
    yield* makeWriteGuard(spec, isWritingTool, sandbox),
  ];
  const extensionApi = yield* Deferred.make<ExtensionAPI>();
  const factory = (pi: ExtensionAPI): void => {
    registerHandlers(pi, guards, options);
    Deferred.doneUnsafe(extensionApi, Effect.succeed(pi));
  };
  const isOptional = (path: string): boolean => isOptionalExtension(spec, path);
  const resourceLoader = yield* loadResources(
    { ...spec, cwd: sessionDirectory, isOptional },
    {
      ...getPolicyLoaderOptions(Pi, agentDir, spec),
      ...getPromptOptions(spec),
      noContextFiles: !spec.contextFiles,
      extensionFactories: [{ name: EXTENSION_NAME, factory }],
    },
  );

  const allowedTools = [...spec.tools, ...spec.callableTools];
  const { dormant = [], patterns = [], excluded = [] } = spec.lateTools ?? {};
  const isTrusted = spec.policy ? isProjectTrusted(Pi, sessionDirectory, spec.policy.trust) : spec.isProjectTrusted;
  const session = yield* acquireSession(
    { ...spec, isProjectTrusted: isTrusted },
    {
      cwd: sessionDirectory,
      model: yield* loadModel(spec.model),
      modelRuntime: yield* makeProxyRuntime(spec),
      thinkingLevel: spec.thinking ?? "off",
      tools: [...allowedTools, ...dormant, ...patterns, ...listResultTools(spec.contract)],
      customTools: makeResultTools(spec.contract, (event) => getTurn()?.recordResultEvent(event)),
      // A `tools` list that names no MCP tool leaves all of them callable.
      excludeTools: [
        ...DELEGATION_TOOLS,
        ...excluded,
        ...(allowedTools.some(isMcpTool) ? spec.deniedTools : [ANY_MCP_TOOL]),
      ],
      resourceLoader,
      sessionManager: transcript.sessionManager,
    },
  );
  if (hiddenShell !== undefined)
    session.setActiveToolsByName(session.getActiveToolNames().filter((name) => name !== hiddenShell));
  endRunAfterQuestion(session);
  sandbox?.registerTool(yield* Deferred.await(extensionApi), session);
  if (spec.policy) enforcePolicy(session, spec, spec.policy);
  const recovery = yield* installModelRecovery({ spec, session, pi: yield* Deferred.await(extensionApi), aborted });
  for (const { handleSessionEvent } of guards)
    if (handleSessionEvent) yield* subscribeToSession(session, handleSessionEvent);
  // An extension can start a run outside a turn. Its result would be unread and its cost unreported.
  yield* subscribeToSession(session, ({ type }) => {
    if (type === "agent_start" && !isTurnRunning()) void session.abort();
  });

  if (spec.extensions.length > 0) {
    yield* callPi(() =>
      session.bindExtensions({
        uiContext: spec.hasUI ? { ...session.extensionRunner.getUIContext(), ...withDialogReplay(ui) } : undefined,
        mode: spec.hasUI ? "rpc" : "print",
        onError: ({ extensionPath, error }) => ui.notify(`${extensionPath}: ${error}`, "warning"),
      }),
    );
    if (dormant.length > 0) deactivateDormantTools(session, dormant);
    yield* awaitMcpTools(yield* Deferred.await(extensionApi), spec, aborted);
  }
  return {
    notes: [...listLoadFailureNotes(resourceLoader), ...installPromptCache(PiAi, session, spec)],
    session,
    transcript,
    recovery,
  };
});

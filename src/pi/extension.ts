// Loaded at every start of Pi, including on an unsupported Node. It only registers handlers, which load the core lazily.
// The module is evaluated once for each process; `installExtension` runs again after `/reload` and `/new`.
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { SpawnReply } from "../domain/Events.ts";
import type { Mode } from "../domain/Parent.ts";
import type { Pi, PiTui } from "../platform/PiModules.ts";
import { isRecord, removeBlankValues } from "../shared/BlankValues.ts";
import { normalizeArguments } from "../shared/LooseArguments.ts";
import { renameRoleFields } from "../shared/RoleAlias.ts";
import { TOOL_NAMES } from "../shared/ToolNames.ts";
import { checkNodeVersion, checkPiVersion } from "../shared/Version.ts";
import { CHILD_MARK } from "../shared/WorkerLaunch.ts";
import { installFinalStates } from "./cards/FinalStates.ts";
import { installCoreLoader } from "./CoreLoader.ts";
import { registerUi } from "./RegisterUi.ts";
import { captureSessionEnvironment, type SessionEnvironment } from "./SessionEnvironment.ts";
import * as Startup from "./Startup.ts";
import type * as ToolConfiguration from "./ToolConfiguration.ts";
import type { Declaration, Declarations } from "./ToolDeclaration.ts";

/** `Declarations` as JSON, defined by the build. */
declare const TOOL_DECLARATIONS: string;

const TOOLS_WITHOUT_WORKER = new Set(["subagent_wait", "subagent_output", "subagent_cancel", "subagent_changes"]);

interface StartedSession {
  readonly ctx: ExtensionContext;
  readonly getEnvironment: () => SessionEnvironment;
}

let hasShownUpgradeMessage = false;

/** A bundle of its own, so that a user with custom roles does not hold the whole core before delegating. */
const importToolConfiguration = (): Promise<typeof ToolConfiguration> =>
  import(new URL("./tool-configuration.js", import.meta.url).href);

const showWarning = (ctx: ExtensionContext, message: string): void =>
  ctx.hasUI ? ctx.ui.notify(message, "warning") : console.error(message);

const parseMode = (event: unknown): Mode | undefined => {
  const mode = isRecord(event) ? event.mode : event;
  return mode === "build" || mode === "ask" || mode === "plan" ? mode : undefined;
};

const sendSpawnReply = (event: unknown, reply: SpawnReply): void => {
  try {
    if (isRecord(event) && typeof event.reply === "function") Reflect.apply(event.reply, undefined, [reply]);
  } catch {
    // The callback is another extension's. An unhandled rejection would terminate Pi.
  }
};

const registerRepoSearchCommand = (pi: ExtensionAPI, isToolActive: (toolName: string) => boolean): void =>
  pi.registerCommand("repo-search", {
    description: "Search this repository with a read-only subagent",
    handler: (argument, ctx) => {
      const task = argument.trim();
      if (task === "") showWarning(ctx, "Usage: /repo-search <what to look for>");
      else if (!ctx.isIdle()) showWarning(ctx, "The agent is busy. Run /repo-search again when it has finished.");
      else if (!isToolActive("repo_search")) showWarning(ctx, "The repo_search tool is not enabled in this session.");
      else pi.sendUserMessage(`Call the repo_search tool now with this task, then answer from its report:\n\n${task}`);
      return Promise.resolve();
    },
  });

function registerHandlers(pi: ExtensionAPI, Pi: Pi, piTui: PiTui): void {
  const { tools, builtInRoles } = JSON.parse(TOOL_DECLARATIONS) as Declarations; // see scripts/generate.ts
  const sessionStart = Promise.withResolvers<StartedSession>();
  let declaredTools: ReadonlyArray<Declaration> = [];
  let mode: Mode = "build";
  let isDialogOpen = false;
  let isFirstPrompt = true;

  const isToolActive = (toolName: string): boolean =>
    declaredTools.some(({ name }) => name === toolName) && pi.getActiveTools().includes(toolName);

  const finalStates = installFinalStates(pi);
  const { loadAttachment, getLoadedAttachment } = installCoreLoader(pi, async () => {
    const { ctx, getEnvironment } = await sessionStart.promise;
    const accessors = { isToolActive, getMode: () => mode, isDialogOpen: () => isDialogOpen };
    const { recordFinalState, recordWorktreeState } = finalStates;
    return { ...getEnvironment(), ...accessors, recordFinalState, recordWorktreeState, Pi, piTui, pi, ctx };
  });

  /** Returns undefined if the bundle or the configuration fails to load: each tool call then reports the error. */
  const readConfiguration = async <A>(
    selectReader: (readers: typeof ToolConfiguration) => (environment: SessionEnvironment) => Promise<A>,
  ): Promise<A | undefined> => {
    const { getEnvironment } = await sessionStart.promise;
    return importToolConfiguration()
      .then((readers) => selectReader(readers)(getEnvironment()))
      .catch(() => undefined);
  };

  const findRoleListTool = (): Declaration | undefined =>
    declaredTools.find(({ name }) => name === "spawn_subagent" || name === "subagent");

  const registerTool = (tool: Declaration, roleList: string): void =>
    pi.registerTool({
      ...tool,
      description: tool === findRoleListTool() ? `${tool.description}\n${roleList}` : tool.description,
      prepareArguments: (args) => {
        const call = removeBlankValues(normalizeArguments(args, tool.parameters), tool.parameters.required);
        return tool.name === "subagent" ? renameRoleFields(call) : call;
      },
      execute: async (_, params, signal, onUpdate) =>
        (await loadAttachment()).executeTool({ toolName: tool.name, params, signal, onUpdate }),
    });

  // Pi fails to start if two extensions register the same tool name while loading, so registration is deferred.
  pi.on("session_start", async ({ reason }, ctx) => {
    if (declaredTools.length > 0) return;
    sessionStart.resolve({ ctx, getEnvironment: captureSessionEnvironment(Pi, ctx) });
    const isConfigured = Startup.mayConfigureKey("tools", Pi.getAgentDir(), ctx.cwd);
    const configuredNames = isConfigured ? await readConfiguration((readers) => readers.readEnabledTools) : undefined;
    const enabledNames = new Set<string>(configuredNames ?? TOOL_NAMES);
    const conflicts = pi.getAllTools().filter(({ name }) => enabledNames.has(name));
    declaredTools = tools.filter(({ name }) => enabledNames.has(name) && !conflicts.some((tool) => tool.name === name));
    for (const tool of declaredTools) registerTool(tool, builtInRoles);
    if (conflicts.length > 0 && reason === "startup") {
      const conflictList = conflicts.map(({ name, sourceInfo }) => `"${name}" (${sourceInfo.path})`).join(", ");
      showWarning(
        ctx,
        `pi-ming-subagents left out its own version of a tool that another extension has: ${conflictList}. Its other tools work.`,
      );
    }
  });

  // Runs before the first request, so that the declarations never change during a conversation.
  pi.on("before_agent_start", async (_, ctx) => {
    if (!isFirstPrompt) return undefined;
    isFirstPrompt = false;
    const tool = findRoleListTool();
    if (tool && Startup.mayHaveCustomRoles(Pi.getAgentDir(), ctx.cwd)) {
      registerTool(tool, (await readConfiguration((readers) => readers.readRoleList)) ?? builtInRoles);
    }
    return Startup.mayHaveDelegated(ctx) ? { message: await (await loadAttachment()).takeUnreadNotices() } : undefined;
  });

  // A worker starts in less time than the model takes to write the call's arguments.
  let lastToolCall: string | undefined;
  pi.on("message_update", ({ assistantMessageEvent: event }) => {
    if (event.type !== "toolcall_start" && event.type !== "toolcall_delta") return;
    const block = event.partial.content[event.contentIndex];
    if (block?.type !== "toolCall") return;
    // Some providers send the name after `toolcall_start`.
    const toolCall = `${event.partial.timestamp} ${event.contentIndex} ${block.name}`;
    if (toolCall === lastToolCall) return;
    lastToolCall = toolCall;
    if (TOOLS_WITHOUT_WORKER.has(block.name) || !isToolActive(block.name)) return;
    const finishedSpawns = event.partial.content
      .slice(0, event.contentIndex)
      .flatMap((earlier) =>
        earlier.type === "toolCall" && earlier.name === "spawn_subagent" ? [earlier.arguments] : [],
      );
    // The tool call itself reports a load failure.
    loadAttachment().then(
      ({ startSpareWorker }) => startSpareWorker(finishedSpawns),
      () => {},
    );
  });

  pi.on("ui_prompt_start", () => void (isDialogOpen = true));
  pi.on("ui_prompt_end", () => void (isDialogOpen = false));

  pi.on("session_compact", async (event, ctx) => {
    const attachment = await (Startup.mayHaveDelegated(ctx) ? loadAttachment() : getLoadedAttachment());
    await attachment?.restateLiveRuns(event);
  });

  pi.events.on("ming:mode", (event) => void (mode = parseMode(event) ?? mode));
  pi.events.on("ming:spawn", (event) => {
    void loadAttachment()
      .then(({ handleSpawnEvent }) => handleSpawnEvent(event))
      .catch((cause: unknown): SpawnReply => ({ ok: false, error: `ming:spawn failed: ${String(cause)}` }))
      .then((reply) => sendSpawnReply(event, reply));
  });

  registerUi(pi, Pi, piTui, {
    loadUi: async () => (await loadAttachment()).ui,
    getLoadedUi: async () => (await getLoadedAttachment())?.ui,
    finalStates,
  });
  registerRepoSearchCommand(pi, isToolActive);
}

export function installExtension(pi: ExtensionAPI, Pi: Pi, piTui: PiTui): void {
  if (process.env[CHILD_MARK] === "1") return;
  const upgradeMessages = [checkNodeVersion(), checkPiVersion(Pi.VERSION)].filter((message) => message !== undefined);
  if (upgradeMessages.length === 0) return registerHandlers(pi, Pi, piTui);
  pi.on("session_start", (_, ctx) => {
    if (!hasShownUpgradeMessage) showWarning(ctx, upgradeMessages.join(" "));
    hasShownUpgradeMessage = true;
  });
}

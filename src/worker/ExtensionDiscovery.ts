// Runs the parent's extensions in a session that is never prompted, to find the gates among them.
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { AgentSession, Extension, ExtensionRunner } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type { WorkerFailed } from "../domain/Errors.ts";
import { type ExtensionInfo, isThirdParty, type ParentResources, type PiTrust } from "../domain/Parent.ts";
import {
  findExtension,
  isPolicyExtension,
  listHandledHooks,
  REQUEST_HOOKS,
} from "../domain/policy/PolicyExtensions.ts";
import type { DiscoveryOptions, HeadlessParent } from "../domain/WorkerProtocol.ts";
import { describeModel, describeTools } from "../platform/PiAdapter.ts";
import { listPendingProviders, type ProviderRegistration } from "../platform/PiInternals.ts";
import { isProjectTrusted } from "../platform/PiTrust.ts";
import { ANY_MCP_TOOL } from "../shared/ToolNames.ts";
import { IDLE_MODEL } from "../shared/WorkerLaunch.ts";
import { acquireSession, loadResources } from "./PiSession.ts";
import { listResources, resolveTrust } from "./ResourceListing.ts";
import { callPi, toWorkerFailed, WorkerContext } from "./WorkerContext.ts";

interface DiscoverySession {
  readonly session: AgentSession;
  readonly resources: ParentResources;
  readonly trust: PiTrust;
}

const describeExtension = (
  info: ExtensionInfo,
  extensions: ReadonlyArray<Extension>,
  registrations: ReadonlyArray<ProviderRegistration>,
): ExtensionInfo => {
  if (!isThirdParty(info.path)) return info;
  const loaded = findExtension(extensions, info.path);
  if (loaded === undefined) return { ...info, gate: true, failedToLoad: true };
  const hooksRequests = listHandledHooks(loaded, REQUEST_HOOKS).length > 0;
  const providers = registrations.filter(({ extensionPath }) => extensionPath === loaded.path).map(({ name }) => name);
  return { ...info, gate: isPolicyExtension(loaded), hooksRequests, providers };
};

/**
 * Starts the extensions as Pi would, because some subscribe only in `session_start`. A parent in another process knows
 * which of them it may do without; for a headless parent, any load error is a failure.
 */
const openDiscoverySession = Effect.fnUntraced(function* (
  options: DiscoveryOptions,
  { isHeadlessParent }: { readonly isHeadlessParent: boolean },
): Effect.fn.Return<DiscoverySession, WorkerFailed, WorkerContext | Scope.Scope> {
  const { Pi } = yield* WorkerContext;
  const { cwd } = options;
  const trust = yield* Effect.try({ try: () => resolveTrust(Pi, options), catch: toWorkerFailed });
  const listed = yield* listResources({ ...options, trust });
  // Loading blocks the event loop. The reply to a concurrent `ListResources` lets the parent start a worker meanwhile.
  yield* Effect.yieldNow;

  const paths = listed.extensions.map(({ path }) => path).filter((path) => isHeadlessParent || isThirdParty(path));
  const registrations: Array<ProviderRegistration> = [];
  const resourceLoader = yield* loadResources(
    { cwd, extensions: paths, flags: listed.flags, isOptional: () => !isHeadlessParent },
    {
      extensionsOverride: (result) => {
        registrations.push(...listPendingProviders(result.runtime));
        return result;
      },
    },
  );
  const session = yield* acquireSession(
    { projectDirectory: cwd, isProjectTrusted: isProjectTrusted(Pi, cwd, trust) },
    { cwd, resourceLoader, sessionManager: Pi.SessionManager.inMemory(cwd) },
  );
  // Some gates subscribe only if there is a UI. A copy of Pi's default counts as one, and dismisses every dialog.
  const uiContext = { ...session.extensionRunner.getUIContext() };
  yield* callPi(() => session.bindExtensions({ uiContext, mode: "rpc" }));

  const loaded = resourceLoader.getExtensions().extensions;
  const extensions = listed.extensions.map((info) => describeExtension(info, loaded, registrations));
  return { session, resources: { ...listed, extensions }, trust };
});

export const discoverExtensions = (
  options: DiscoveryOptions,
): Effect.Effect<ParentResources, WorkerFailed, WorkerContext> =>
  openDiscoverySession(options, { isHeadlessParent: false }).pipe(
    Effect.map(({ resources }) => resources),
    Effect.scoped,
  );

/** Opens the session that `pi` would start. Its extensions keep serving their providers until the scope closes. */
export const openHeadlessParent = Effect.fnUntraced(function* (
  options: DiscoveryOptions,
): Effect.fn.Return<
  { parent: HeadlessParent; resources: ParentResources; runner: ExtensionRunner },
  WorkerFailed,
  WorkerContext | Scope.Scope
> {
  const { Pi, agentDir, modelRuntime } = yield* WorkerContext;
  const { session, resources, trust } = yield* openDiscoverySession(options, { isHeadlessParent: true });
  const registry = new Pi.ModelRegistry(modelRuntime);
  const models = registry
    .getAvailable()
    .filter(({ provider }) => provider !== IDLE_MODEL.provider)
    .map((model) => describeModel(registry, model));
  const settings = session.settingsManager;
  // A local default must not fall back to a cloud model: its extension may be excluded, or its catalog empty.
  const defaultProvider = settings.getDefaultProvider();
  const lacksDefaultProvider =
    defaultProvider === "llama.cpp"
      ? !models.some(({ provider }) => provider === defaultProvider)
      : defaultProvider !== undefined && modelRuntime.getProvider(defaultProvider) === undefined;
  const sessionModel = models.find(
    ({ provider, id }) => provider === session.model?.provider && id === session.model.id,
  );
  // MCP tools are registered later, so one pattern represents them all.
  const hasMcpServers =
    resources.extensions.some(({ path }) => path === "builtin:mcp") &&
    [agentDir, join(options.cwd, Pi.CONFIG_DIR_NAME)].some((directory) => existsSync(join(directory, "mcp.json")));
  const mcpTools = hasMcpServers ? [{ name: ANY_MCP_TOOL, extension: "builtin:mcp", state: "callable" } as const] : [];
  const parent: HeadlessParent = {
    model: lacksDefaultProvider ? undefined : (sessionModel ?? models[0]),
    thinking: session.model?.reasoning ? session.thinkingLevel : (settings.getDefaultThinkingLevel() ?? "medium"),
    models,
    tools: [...describeTools(session.getAllTools(), session.getActiveToolNames()), ...mcpTools],
    trust,
    piVersion: Pi.VERSION,
  };
  return { parent, resources, runner: session.extensionRunner };
});

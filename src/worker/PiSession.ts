// Creates Pi sessions. Extensions and skills come only from the parent's list, never from the session's directory, so
// a `cwd` chosen by a model cannot load code.
import type {
  AgentSession,
  AgentSessionEvent,
  CreateAgentSessionOptions,
  InlineExtension,
  ResourceLoader,
} from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import { WorkerFailed } from "../domain/Errors.ts";
import { isThirdParty } from "../domain/Parent.ts";
import type { SessionSpec } from "../domain/WorkerProtocol.ts";
import { shutDownSession } from "../platform/PiInternals.ts";
import type { Pi } from "../platform/PiModules.ts";
import { callPi, toWorkerFailed, WorkerContext } from "./WorkerContext.ts";

export const BUILT_IN_EXTENSIONS = ["codemode", "tool-search", "mcp"] as const;

export type LoaderOptions = Partial<ConstructorParameters<Pi["DefaultResourceLoader"]>[0]>;

const createBuiltInExtensions = (Pi: Pi): Array<InlineExtension> => {
  const factories = {
    codemode: Pi.createCodemodeExtension,
    "tool-search": Pi.createToolSearchExtension,
    mcp: Pi.createMcpExtension,
  };
  return BUILT_IN_EXTENSIONS.map((name) => ({ name, factory: factories[name](), builtin: true, replaceable: true }));
};

/**
 * Loads `extensions`, sets their flags and registers their providers. Inline extensions in `loaderOptions` run last.
 * A load error is a failure unless `isOptional` accepts the path, because a gate that did not load is not enforced.
 */
export const loadResources = Effect.fnUntraced(function* (
  {
    cwd,
    extensions,
    flags,
    isOptional,
  }: Pick<SessionSpec, "cwd" | "extensions" | "flags"> & { readonly isOptional: (path: string) => boolean },
  loaderOptions: LoaderOptions,
): Effect.fn.Return<ResourceLoader, WorkerFailed, WorkerContext> {
  const { Pi, agentDir, modelRuntime, prepareProcess } = yield* WorkerContext;
  if (extensions.some(isThirdParty)) yield* Effect.try({ try: () => prepareProcess(cwd), catch: toWorkerFailed });
  const location = { cwd, agentDir, settingsManager: Pi.SettingsManager.inMemory({}, { projectTrusted: false }) };
  const resourceLoaderOptions = {
    noExtensions: true,
    noSkills: true,
    noPromptTemplates: true,
    noThemes: true,
    noContextFiles: true,
    ...loaderOptions,
    additionalExtensionPaths: [...extensions],
    extensionFactories: [...createBuiltInExtensions(Pi), ...(loaderOptions.extensionFactories ?? [])],
  };
  const loader = yield* callPi(async () => {
    if (extensions.some(isThirdParty)) {
      const extensionFlagValues = new Map(flags);
      const options = { ...location, modelRuntime, extensionFlagValues, resourceLoaderOptions };
      return (await Pi.createAgentSessionServices(options)).resourceLoader;
    }
    // There are no flags or providers to apply, and `createAgentSessionServices` would rebuild every provider.
    const defaultLoader = new Pi.DefaultResourceLoader({ ...location, ...resourceLoaderOptions });
    await defaultLoader.reload();
    return defaultLoader;
  });
  const failure = loader.getExtensions().errors.find(({ path }) => !isOptional(path));
  if (failure) {
    return yield* new WorkerFailed({
      problem: `The extension ${failure.path} did not load in a subagent: ${failure.error}. Fix it, or list it in subagents.excludeExtensions.`,
    });
  }
  return loader;
});

/** Creates a session that shuts down when the scope closes. */
export const acquireSession = Effect.fnUntraced(function* (
  { projectDirectory, isProjectTrusted }: Pick<SessionSpec, "projectDirectory" | "isProjectTrusted">,
  options: CreateAgentSessionOptions,
): Effect.fn.Return<AgentSession, WorkerFailed, WorkerContext | Scope.Scope> {
  const { Pi, agentDir, modelRuntime } = yield* WorkerContext;
  const createSession = callPi(async () => {
    // The SDK trusts a project by default.
    const settingsManager = Pi.SettingsManager.create(projectDirectory, agentDir, { projectTrusted: isProjectTrusted });
    return (await Pi.createAgentSession({ agentDir, modelRuntime, settingsManager, ...options })).session;
  });
  return yield* Effect.acquireRelease(createSession, (session) =>
    callPi(() => shutDownSession(session)).pipe(Effect.ignore({ log: "Warn", message: "Session shutdown failed" })),
  );
});

/** Calls `listener` with the session's events until the scope closes. */
export const subscribeToSession = (
  session: AgentSession,
  listener: (event: AgentSessionEvent) => void,
): Effect.Effect<unknown, never, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.sync(() => session.subscribe(listener)),
    (unsubscribe) => Effect.sync(unsubscribe),
  );

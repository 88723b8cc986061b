// Every use of Pi's internals, each with a contract test in PiInternals.test.ts of test/worker or test/ui.
// The start-up bundle may load this file, so it must not import Effect.
import type {
  AgentSession,
  Extension,
  ExtensionContext,
  ExtensionRunner,
  ExtensionRuntime,
  ModelRegistry,
  ModelRuntime,
  ExtensionUIContext,
  MarkdownTransformer,
  ToolRenderers,
} from "@earendil-works/pi-coding-agent";
import type { Component, MarkdownTheme, TUI } from "@earendil-works/pi-tui";
import { getMessageText } from "../shared/Messages.ts";
import type { Pi } from "./PiModules.ts";

/** Returns the runtime behind `registry`. Pi waits at exit for this runtime's OAuth refreshes, and for no other's. */
export const findModelRuntime = (Pi: Pi, registry: ModelRegistry): ModelRuntime | undefined => {
  const runtime: unknown = Reflect.get(registry, "runtime");
  return runtime instanceof Pi.ModelRuntime ? runtime : undefined;
};

/** Returns a view of `runtime` with some methods replaced. Pi has no providers that are local to one session. */
export const overrideModelRuntime = (runtime: ModelRuntime, overrides: Partial<ModelRuntime>): ModelRuntime =>
  new Proxy(runtime, {
    get: (target, key): unknown => Reflect.get(Object.hasOwn(overrides, key) ? overrides : target, key),
  });

export interface ProviderRegistration {
  readonly name: string;
  readonly extensionPath: string;
}

/** Lists the providers that extensions registered while loading. Pi discards `extensionPath` once it applies them. */
export const listPendingProviders = (runtime: ExtensionRuntime): Array<ProviderRegistration> => [
  ...runtime.pendingProviderRegistrations.map(({ name, extensionPath }) => ({ name, extensionPath })),
  ...runtime.pendingNativeProviderRegistrations.map(({ provider, extensionPath }) => ({
    name: provider.id,
    extensionPath,
  })),
  ...runtime.pendingVirtualModelRegistrations.map(({ definition, extensionPath }) => ({
    name: definition.provider,
    extensionPath,
  })),
];

/**
 * Emits `session_shutdown`, which `dispose` does not, and disposes of the session. `AgentSessionRuntime.dispose` would
 * also wait up to 15 seconds for the credential writes of the worker's other sessions.
 */
export const shutDownSession = async (session: AgentSession): Promise<void> => {
  await session.extensionRunner.emit({ type: "session_shutdown", reason: "quit" });
  session.dispose();
};

/** Returns the runner behind `ctx`, which is captured by patching one prototype method for one synchronous call. */
export const findExtensionRunner = (Pi: Pi, ctx: ExtensionContext): ExtensionRunner | undefined => {
  const { prototype } = Pi.ExtensionRunner;
  const originalMethod: unknown = Reflect.get(prototype, "hasUI");
  const runners: Array<ExtensionRunner> = [];
  try {
    prototype.hasUI = function (this: ExtensionRunner) {
      return runners.push(this) > 0;
    };
    Reflect.get(ctx, "hasUI");
  } finally {
    Reflect.set(prototype, "hasUI", originalMethod);
  }
  return runners[0];
};

export const listRunningExtensions = (runner: ExtensionRunner): ReadonlyArray<Extension> =>
  Reflect.get(runner, "extensions") as ReadonlyArray<Extension>; // a private field

/** Returns a view of `runner` that dispatches events only to `extensions`, and ignores `overrideRunner`. */
export const makeRunnerView = (runner: ExtensionRunner, extensions: ReadonlyArray<Extension>): ExtensionRunner =>
  new Proxy(runner, {
    get: (target, key): unknown =>
      key === "extensions"
        ? extensions
        : (Reflect.get(Reflect.getPrototypeOf(target) ?? {}, key) ?? Reflect.get(target, key)),
  });

/** Replaces methods of one session's runner. No hook runs before all others, or changes a tool's context. */
export const overrideRunner = (runner: ExtensionRunner, overrides: Partial<ExtensionRunner>): void =>
  void Object.assign(runner, overrides);

/** Runs `wrapper` in place of the refresh that follows each `registerTool`, which activates every allowed tool. */
export const wrapToolRefresh = (session: AgentSession, wrapper: (refreshTools: () => void) => void): void => {
  const { runtime } = session.resourceLoader.getExtensions();
  const { refreshTools } = runtime;
  runtime.refreshTools = () => wrapper(refreshTools);
};

export interface ShellResult {
  readonly content: ReadonlyArray<{ readonly type: string; readonly text?: string }>;
  readonly structuredContent?: { readonly exit_code?: unknown };
}

/** Parses the text of a shell tool's result only if an extension replaced it, which removes `structuredContent`. */
export const findExitCode = (result: ShellResult): number | undefined => {
  const exitCode = result.structuredContent?.exit_code;
  if (typeof exitCode === "number") return exitCode;
  const digits = /Command exited with code (\d+)\s*$/.exec(getMessageText(result).slice(-100))?.[1];
  return digits === undefined ? undefined : Number(digits);
};

/** The renderers and Markdown settings of the main conversation. A field is absent if Pi no longer has its method. */
export interface ConversationRenderers {
  readonly getToolRenderers?: ((toolName: string) => ToolRenderers | undefined) | undefined;
  readonly transformers?: ReadonlyArray<MarkdownTransformer> | undefined;
  readonly markdownTheme?: MarkdownTheme | undefined;
}

/** Private methods of `InteractiveMode`. */
interface InteractiveModeInternals {
  setExtensionStatus?: (this: InteractiveModeInternals, key: string, text: string | undefined) => void;
  readonly getRegisteredToolDefinition?: (toolName: string) => ToolRenderers | undefined;
  readonly getMarkdownTransformers?: () => ReadonlyArray<MarkdownTransformer>;
  readonly getMarkdownThemeWithSettings?: () => MarkdownTheme;
}

/**
 * Only the running `InteractiveMode` has other extensions' renderers and the Mermaid transformer. The instance is
 * captured by patching one prototype method for the duration of one synchronous call.
 */
export const getConversationRenderers = (Pi: Pi, ui: Pick<ExtensionUIContext, "setStatus">): ConversationRenderers => {
  const prototype = Pi.InteractiveMode.prototype as unknown as InteractiveModeInternals; // its private methods
  const originalMethod = prototype.setExtensionStatus;
  const instances: Array<InteractiveModeInternals> = [];
  try {
    prototype.setExtensionStatus = function () {
      instances.push(this);
    };
    ui.setStatus("subagents-console", undefined);
  } finally {
    prototype.setExtensionStatus = originalMethod;
  }
  const [mode] = instances;
  return {
    getToolRenderers: mode?.getRegisteredToolDefinition?.bind(mode),
    transformers: mode?.getMarkdownTransformers?.(),
    markdownTheme: mode?.getMarkdownThemeWithSettings?.(),
  };
};

/** Methods of every TUI implementation that the `TUI` interface omits. */
interface TuiInternals extends TUI {
  readonly getFocusedComponent: () => Component | null;
  readonly isOverlayFocused: () => boolean;
}

/** The component that has the keyboard focus, or undefined if an overlay has it. */
export const getFocusBelowOverlays = (tui: TUI): Component | null | undefined => {
  const internals = tui as TuiInternals; // see `TuiInternals`
  return internals.isOverlayFocused() ? undefined : internals.getFocusedComponent();
};

/** The box that replaces the editor during `/reload` is the only component that has the focus and takes no input. */
export const isReloadBoxFocused = (tui: TUI): boolean => {
  const component = getFocusBelowOverlays(tui);
  return component !== undefined && component !== null && component.handleInput === undefined;
};

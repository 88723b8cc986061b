// Loads the core on demand, and keeps its runtime across `/reload`. The start-up entry imports this file, so it must not
// import Effect.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { isBusy } from "../shared/Activity.ts";
import type { Attachment } from "./Attachment.ts";
import type { PiSession } from "./PiSession.ts";
import type * as Core from "./Runtime.ts";
import { confirmCancellation, reportCancelledRuns } from "./SessionEnd.ts";

export interface CoreLoader {
  readonly loadAttachment: () => Promise<Attachment>;
  /** Does not load the core. */
  readonly getLoadedAttachment: () => Promise<Attachment | undefined>;
}

interface DetachedRuntime {
  readonly runtime: Core.ExtensionRuntime;
  readonly disposalTimer: NodeJS.Timeout;
}

/** A reload may disable this package, and then nothing attaches again. It may also install packages, which is slow. */
const REATTACH_TIMEOUT_MS = 5 * 60_000;

/** By session id, because a program that embeds Pi can have several sessions. */
const detachedRuntimes = new Map<string, DetachedRuntime>();

/** core.js is the bundle of Runtime.ts. */
const importCore = (): Promise<typeof Core> => import(new URL("./core.js", import.meta.url).href);

const takeDetachedRuntime = (sessionId: string): Core.ExtensionRuntime | undefined => {
  const detached = detachedRuntimes.get(sessionId);
  detachedRuntimes.delete(sessionId);
  clearTimeout(detached?.disposalTimer);
  return detached?.runtime;
};

const keepDetachedRuntime = (sessionId: string, runtime: Core.ExtensionRuntime): void => {
  const disposalTimer = setTimeout(() => void takeDetachedRuntime(sessionId)?.dispose(), REATTACH_TIMEOUT_MS).unref();
  detachedRuntimes.set(sessionId, { runtime, disposalTimer });
};

/** `makeSession` must wait for `session_start`, whose other handlers must be registered after this call. */
export const installCoreLoader = (pi: ExtensionAPI, makeSession: () => Promise<PiSession>): CoreLoader => {
  let runtime: Core.ExtensionRuntime | undefined;
  let attachment: Promise<Attachment> | undefined;

  const attachCore = async (): Promise<Attachment> => {
    const { makeRuntime } = await importCore();
    const session = await makeSession();
    runtime ??= makeRuntime(session);
    return runtime.attach(session);
  };
  const loadAttachment = (): Promise<Attachment> => (attachment ??= attachCore());
  const getLoadedAttachment = async (): Promise<Attachment | undefined> =>
    (runtime === undefined ? attachment : loadAttachment())?.catch(() => undefined);
  const listRuns = async (): Promise<ReturnType<Attachment["listRuns"]>> =>
    (await getLoadedAttachment())?.listRuns() ?? [];

  pi.on("session_start", (_, ctx) => {
    runtime ??= takeDetachedRuntime(ctx.sessionManager.getSessionId());
    // Emitted after every `session_start` handler, so that queued work finds the other extensions' mode and tools.
    if (runtime !== undefined) pi.on("resources_discover", () => loadAttachment().then(() => undefined));
  });

  pi.on("session_before_switch", async (_, ctx) => confirmCancellation(ctx, (await listRuns()).filter(isBusy)));
  pi.on("session_before_fork", async (_, ctx) => confirmCancellation(ctx, (await listRuns()).filter(isBusy)));

  pi.on("session_shutdown", async ({ reason }, ctx) => {
    const loaded = await getLoadedAttachment();
    if (runtime === undefined) return;
    if (reason === "reload" && loaded !== undefined) {
      await runtime.detach();
      return keepDetachedRuntime(ctx.sessionManager.getSessionId(), runtime);
    }
    const shutdownAt = Date.now();
    await runtime.dispose();
    if (reason === "quit") reportCancelledRuns(ctx, loaded?.listRuns() ?? [], shutdownAt);
  });

  return { loadAttachment, getLoadedAttachment };
};

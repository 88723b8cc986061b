// The user's Pi session as the parent of subagents.
import type { Api, Model } from "@earendil-works/pi-ai";
import * as Cache from "effect/Cache";
import * as Duration from "effect/Duration";
import * as Effect from "effect/Effect";
import * as Equal from "effect/Equal";
import * as Exit from "effect/Exit";
import * as Fiber from "effect/Fiber";
import { FileSystem } from "effect/FileSystem";
import * as Layer from "effect/Layer";
import * as Schema from "effect/Schema";
import * as Stream from "effect/Stream";
import { Config } from "../../services/Config.ts";
import { ParentSession } from "../../services/ParentSession.ts";
import { WorkerPool } from "../../services/WorkerPool.ts";
import type { SettledEvent } from "../domain/Events.ts";
import type { Parent } from "../domain/Parent.ts";
import { mergeParentHooks } from "../domain/policy/PolicyExtensions.ts";
import type { Run } from "../domain/Run.ts";
import { describeModel, describeTools, relayModelRequest } from "../platform/PiAdapter.ts";
import { findExtensionRunner, listRunningExtensions } from "../platform/PiInternals.ts";
import { isSettled } from "../shared/Status.ts";
import { canOpenPanes } from "./console/Panes.ts";
import { CurrentSession } from "./CurrentSession.ts";
import type { PiSession } from "./PiSession.ts";

const MAX_HEADER_BYTES = 16 * 1024;

const USAGE_KIND = "subagent";

const SessionHeader = Schema.Struct({ id: Schema.String, parentSession: Schema.optional(Schema.String) });
type SessionHeader = typeof SessionHeader.Type;

/** Reads the first line of a session file. Returns undefined if the file was deleted or is malformed. */
const readSessionHeader = (path: string): Effect.Effect<SessionHeader | undefined, never, FileSystem> =>
  FileSystem.use((fs) =>
    fs.stream(path, { bytesToRead: MAX_HEADER_BYTES }).pipe(Stream.decodeText, Stream.mkString),
  ).pipe(
    Effect.flatMap((text) => Schema.decodeUnknownEffect(Schema.fromJsonString(SessionHeader))(text.split("\n", 1)[0])),
    Effect.orElseSucceed(() => undefined),
  );

/** The id of the session, and the ids of the sessions that it was forked from. */
const readSessionLineage = Effect.fnUntraced(function* ({ ctx }: PiSession) {
  const sessionIds = new Set<string>();
  let header: SessionHeader | undefined = ctx.sessionManager.getHeader() ?? undefined;
  while (header !== undefined && !sessionIds.has(header.id)) {
    sessionIds.add(header.id);
    header = header.parentSession === undefined ? undefined : yield* readSessionHeader(header.parentSession);
  }
  return sessionIds;
});

/** Covers every branch of the session. Unlike stored runs, its entries do not expire. */
const sumSubagentCost = ({ ctx }: PiSession): number =>
  ctx.sessionManager
    .getEntries()
    .reduce(
      (total, entry) => total + (entry.type === "usage" && entry.kind === USAGE_KIND ? entry.usage.cost.total : 0),
      0,
    );

const describeParent = ({ pi, ctx, trust, getMode }: PiSession): Parent => {
  const registry = ctx.modelRegistry;
  const model = ctx.model as Model<Api> | undefined; // Pi types its API as `any`
  return {
    sessionId: ctx.sessionManager.getSessionId(),
    // Without a login, Pi's model is a placeholder.
    model: model && registry.hasConfiguredAuth(model) ? describeModel(registry, model) : undefined,
    thinking: pi.getThinkingLevel(),
    models: () => registry.getAvailable().map((availableModel) => describeModel(registry, availableModel)),
    scopedModels: ctx.scopedModels.map((scoped) => `${scoped.model.provider}/${scoped.model.id}`),
    tools: describeTools(pi.getAllTools(), pi.getActiveTools()),
    mode: getMode(),
    trust,
    panes: canOpenPanes(),
  };
};

const toTurnEvent = (run: Run): SettledEvent => {
  const { subagentId, role, description, status, turn, batchId, createdAt, startedAt, endedAt, usage, error } = run;
  return { subagentId, role, description, status, turn, batchId, createdAt, startedAt, endedAt, usage, error };
};

/** A reload can change the loaded extensions, so each attached session has its own cache entry. */
interface DiscoveryKey {
  readonly session: PiSession;
  readonly excludeExtensions: ReadonlyArray<string>;
}

export const layer: Layer.Layer<ParentSession, never, Config | CurrentSession | FileSystem | WorkerPool> = Layer.effect(
  ParentSession,
  Effect.gen(function* () {
    const config = yield* Config;
    const workerPool = yield* WorkerPool;
    const { awaitSession, callPi } = yield* CurrentSession;
    const layerScope = yield* Effect.scope;
    // A reload keeps the session id.
    const sessionIds = yield* Effect.flatMap(awaitSession, readSessionLineage);

    const resourceCache = yield* Cache.makeWith(
      ({ session: { paths, trust }, excludeExtensions }: DiscoveryKey) => {
        const { cwd, argv, launchDir } = paths;
        return workerPool.discoverExtensions({ cwd, argv, launchDir, trust, excludeExtensions });
      },
      { capacity: 1, timeToLive: (exit) => (Exit.isSuccess(exit) ? Duration.infinity : Duration.zero) },
    );

    const getResources = Effect.gen(function* () {
      const session = Equal.byReferenceUnsafe(yield* awaitSession);
      const { excludeExtensions } = yield* config.loadSettings(false);
      // Forked, so that a cancelled call does not discard a discovery in progress.
      const resources = yield* Fiber.join(
        yield* Effect.forkIn(Cache.get(resourceCache, { session, excludeExtensions }), layerScope),
      );
      const { Pi, ctx } = yield* awaitSession;
      const runner = findExtensionRunner(Pi, ctx);
      return runner ? mergeParentHooks(resources, listRunningExtensions(runner)) : resources;
    });

    return ParentSession.of({
      earlierCostUsd: yield* Effect.map(awaitSession, sumSubagentCost),
      getResources,
      getParent: Effect.map(awaitSession, describeParent),
      getBranch: Effect.map(awaitSession, ({ ctx }) => ({
        sessionId: ctx.sessionManager.getSessionId(),
        entries: ctx.sessionManager.getBranch(),
        systemPrompt: ctx.getSystemPrompt(),
      })),
      ownsRun: ({ sessionId }) => sessionId !== undefined && sessionIds.has(sessionId),
      recordUsage: (subagentId, usage) =>
        callPi("appendUsage", ({ pi }) => pi.appendUsage({ kind: USAGE_KIND, note: subagentId, ...usage })),
      announceTurn: (run) =>
        callPi("announceTurn", ({ pi, recordFinalState }) => {
          pi.events.emit(isSettled(run) ? "ming:settled" : "ming:started", toTurnEvent(run));
          if (isSettled(run) && run.unread) recordFinalState(run);
        }),
      relayModelRequest: (request) =>
        Stream.unwrap(
          Effect.map(awaitSession, ({ Pi, ctx }) => relayModelRequest(findExtensionRunner(Pi, ctx), request)),
        ),
    });
  }),
);

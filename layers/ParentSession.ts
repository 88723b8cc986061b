// The parent of a front end outside Pi: the session that `pi` would start in the working directory, hosted by a worker.
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as RcMap from "effect/RcMap";
import * as Stream from "effect/Stream";
import { Config } from "../services/Config.ts";
import { ParentSession } from "../services/ParentSession.ts";
import { RuntimePaths } from "../services/RuntimePaths.ts";
import { WorkerPool } from "../services/WorkerPool.ts";
import { IDLE_TIMEOUT_MS } from "../src/domain/config/Limits.ts";
import { Refused } from "../src/domain/Errors.ts";
import type { RelayEvent } from "../src/domain/WorkerProtocol.ts";
import { checkPiVersion } from "../src/shared/Version.ts";

export const layer: Layer.Layer<ParentSession, never, WorkerPool | Config | RuntimePaths> = Layer.effect(
  ParentSession,
  Effect.gen(function* () {
    const pool = yield* WorkerPool;
    const config = yield* Config;
    const { cwd, argv, launchDir } = yield* RuntimePaths;

    // Opened on first use, and closed after the idle timeout of a worker.
    const sessions = yield* RcMap.make({
      idleTimeToLive: IDLE_TIMEOUT_MS,
      lookup: Effect.fnUntraced(function* (directory: string) {
        const { excludeExtensions } = yield* config.loadSettings(false);
        const session = yield* pool.openHeadlessParent({ cwd: directory, argv, launchDir, excludeExtensions });
        const problem = checkPiVersion(session.parent.piVersion);
        return problem === undefined ? session : yield* new Refused({ problem, fix: "Then try again." });
      }),
    });
    // An RcMap caches a failed lookup too, which would fail the next call.
    const acquireSession = Effect.tapError(RcMap.get(sessions, cwd), () => RcMap.invalidate(sessions, cwd));
    const getSession = Effect.scoped(acquireSession);

    return ParentSession.of({
      getParent: Effect.map(getSession, ({ parent: { model, thinking, models, tools, trust } }) => ({
        model,
        thinking,
        models: () => models,
        tools,
        trust,
        mode: "build",
        panes: false,
      })),
      getResources: Effect.map(getSession, ({ resources }) => resources),
      getBranch: Effect.fail(
        new Refused({
          problem: "Outside Pi there is no parent conversation to resume from.",
          fix: "Give the id of a stored run.",
        }),
      ),
      ownsRun: () => true,
      // There are no session totals and no event bus: results carry the usage, and the board the state changes.
      recordUsage: () => Effect.void,
      announceTurn: () => Effect.void,
      relayModelRequest: (request) =>
        acquireSession.pipe(
          Effect.map((session) => session.relayModelRequest(request)),
          Stream.unwrap,
          Stream.catch(({ message }) => Stream.succeed<RelayEvent>({ _tag: "Failed", message })),
        ),
    });
  }),
);

// Starts workers while the model writes its calls, so that their start-up time is hidden.
import * as Effect from "effect/Effect";
import { Capabilities } from "../../services/Capabilities.ts";
import { ParentSession } from "../../services/ParentSession.ts";
import { Subagents } from "../../services/Subagents.ts";
import { WorkerPool } from "../../services/WorkerPool.ts";
import { isThirdParty, type ParentResources } from "../domain/Parent.ts";
import * as ToolSchemas from "../domain/tools/ToolSchemas.ts";
import { toSpawnRequest } from "./ToolHandlers.ts";

/** The number of `finishedSpawns` that will each take a spare. An invalid call takes none. */
const countDedicatedSpawns = Effect.fnUntraced(function* (
  finishedSpawns: ReadonlyArray<unknown>,
  { extensions }: ParentResources,
) {
  const capabilities = yield* Capabilities;
  // Also fills the caches of the configuration and the roles, for the call that is being written.
  const policy = yield* capabilities.rules(false);
  if (!policy.settings.isolateProcesses && !extensions.some(({ path }) => isThirdParty(path))) return 0;
  const dedicatedSpawns = yield* Effect.filter(finishedSpawns, (parameters) =>
    Effect.fromResult(ToolSchemas.decodeCall(ToolSchemas.Spawn, parameters)).pipe(
      Effect.flatMap((call) => capabilities.resolve(policy, toSpawnRequest(call))),
      Effect.match({ onSuccess: ({ isolationLevel }) => isolationLevel === "dedicated", onFailure: () => false }),
    ),
  );
  return Math.min(dedicatedSpawns.length, policy.settings.slots - 1);
});

/** `finishedSpawns` has the parameters of the `spawn_subagent` calls that precede the one being written. */
export const startSpareWorker = Effect.fnUntraced(
  function* (finishedSpawns: ReadonlyArray<unknown>) {
    const parentSession = yield* ParentSession;
    const workerPool = yield* WorkerPool;
    const resources = yield* parentSession.getResources;
    const { model } = yield* parentSession.getParent;
    // The call itself reports an invalid configuration.
    const reservedCount = yield* Effect.orElseSucceed(countDedicatedSpawns(finishedSpawns, resources), () => 0);
    // Several workers are about to run at once, so idle ones give up their memory.
    if (reservedCount > 0) yield* Subagents.use(({ closeIdleSessions }) => closeIdleSessions);
    yield* workerPool.startSpareWorker(resources, { model, reservedCount });
  },
  Effect.ignore({ log: "Warn", message: "Failed to start a spare worker" }),
);

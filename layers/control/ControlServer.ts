// Serves `ming cancel`, `ming send` and `ming wait` for the subagents of this process.
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Queue from "effect/Queue";
import { Batches } from "../../services/Batches.ts";
import { Board } from "../../services/Board.ts";
import { CancelSource } from "../../services/CancelSource.ts";
import { RunStore } from "../../services/RunStore.ts";
import { RuntimePaths } from "../../services/RuntimePaths.ts";
import { Subagents } from "../../services/Subagents.ts";
import { ControlRpcs, type Target } from "../../src/domain/ControlProtocol.ts";
import { getControlAddresses } from "../../src/platform/ControlAddress.ts";
import { listenOnAddress } from "../../src/platform/ControlSocket.ts";
import { isBusy } from "../../src/shared/Activity.ts";
import { resolveRealPath } from "../../src/shared/Paths.ts";
import { isSettled } from "../../src/shared/Status.ts";

const makeHandlers = Effect.gen(function* () {
  const batches = yield* Batches;
  const board = yield* Board;
  const subagents = yield* Subagents;

  const isSubagentBusy = (subagentId: string): boolean => {
    const run = board.get(subagentId);
    return run !== undefined && isBusy(run);
  };

  const cancelTarget = Effect.fnUntraced(function* ({ kind, id }: Target) {
    if (kind === "subagent") return isSubagentBusy(id) && (yield* Effect.as(subagents.cancel(id), true));
    const job = yield* batches.find(id);
    if (isSettled(yield* job.progress)) return false;
    yield* job.cancel;
    return isSettled(yield* job.result);
  });

  const awaitTarget = Effect.fnUntraced(function* ({ kind, id }: Target) {
    if (kind === "batch") yield* (yield* batches.find(id)).result;
    else if (isSubagentBusy(id)) yield* subagents.wait([id], "wait_all", Infinity);
  });

  const steerSubagent = Effect.fnUntraced(function* (subagentId: string, text: string) {
    if (!isSubagentBusy(subagentId)) return false;
    return yield* subagents.steer(subagentId, text).pipe(
      Effect.as(true),
      // The turn has ended meanwhile. The client words that refusal for the command line.
      Effect.catchIf(
        () => !isSubagentBusy(subagentId),
        () => Effect.succeed(false),
      ),
    );
  });

  return ControlRpcs.of({
    Ping: () => Effect.void,
    Cancel: (target) => Effect.provideService(cancelTarget(target), CancelSource, "user"),
    Wait: awaitTarget,
    Steer: ({ subagentId, text }) => steerSubagent(subagentId, text),
  });
});

const openChannel = Effect.gen(function* () {
  const { agentDir } = yield* RuntimePaths;
  const { channelId } = yield* RunStore;
  const handlers = yield* ControlRpcs.toHandlers(makeHandlers);
  yield* Effect.firstSuccessOf(
    getControlAddresses(resolveRealPath(agentDir), channelId).map((address) =>
      listenOnAddress(address, (connection) => Effect.provideContext(connection.startServer(ControlRpcs), handlers)),
    ),
  );
}).pipe(Effect.ignore({ log: "Warn", message: "The channel for ming cancel and ming send could not be opened." }));

const awaitFirstSubagent = Effect.scoped(Board.use((board) => Effect.flatMap(board.subscribe, Queue.take)));

/** The channel opens with the first subagent, in a fiber that no delegation waits for. */
export const layer: Layer.Layer<never, never, Batches | Board | RunStore | RuntimePaths | Subagents> =
  Layer.effectDiscard(Effect.forkScoped(Effect.andThen(awaitFirstSubagent, openChannel), { startImmediately: true }));

import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import type { RpcClient } from "effect/rpc/RpcClient";
import type { RpcClientError } from "effect/rpc/RpcClientError";
import type { Rpcs } from "effect/rpc/RpcGroup";
import * as Schedule from "effect/Schedule";
import { BatchStore } from "../services/BatchStore.ts";
import { RemoteControl } from "../services/RemoteControl.ts";
import { type OwnerInfo, RunStore } from "../services/RunStore.ts";
import { RuntimePaths } from "../services/RuntimePaths.ts";
import { ControlRpcs, type Target } from "../src/domain/ControlProtocol.ts";
import { type CallError, Refused } from "../src/domain/Errors.ts";
import { getControlAddresses } from "../src/platform/ControlAddress.ts";
import { connectToAddress } from "../src/platform/ControlSocket.ts";
import { resolveRealPath } from "../src/shared/Paths.ts";
import { isSettled } from "../src/shared/Status.ts";
import { truncateLine } from "../src/shared/Text.ts";

type Client = RpcClient<Rpcs<typeof ControlRpcs>, RpcClientError>;

const PING_TIMEOUT_SECONDS = 5;
const POLL_SCHEDULE = Schedule.spaced("100 millis");
/** The channel opens concurrently with the first write of a run's record, and closes before the last. */
const CONNECT_RETRY_COUNT = 20;

const makeUnreachableError = ({ kind, id }: Target, owner: OwnerInfo | undefined, reason: string): Refused => {
  const ownerName = owner ? `Process ${owner.pid} on ${truncateLine(owner.host, 60)}` : "The process";
  return new Refused({
    problem: `${ownerName}, which runs ${kind} ${id}, cannot be reached: ${truncateLine(reason, 200)}.`,
    fix: "If it is suspended, resume it. Otherwise act on the run in that process.",
  });
};

const make = Effect.gen(function* () {
  const batchStore = yield* BatchStore;
  const store = yield* RunStore;
  const { agentDir } = yield* RuntimePaths;

  const isTargetSettled = ({ kind, id }: Target): Effect.Effect<boolean, CallError> =>
    kind === "subagent"
      ? Effect.map(store.read(id), isSettled)
      : batchStore.readRecord(id).pipe(Effect.flatMap(batchStore.loadBatch), Effect.map(isSettled));

  /** After a retry, the tasks of a batch that had completed still name their earlier process. */
  const findOwner = Effect.fnUntraced(function* ({ kind, id }: Target) {
    if (kind === "subagent") return yield* store.findLiveOwner(id);
    const record = yield* batchStore.readRecord(id);
    if (record.outcome !== undefined) return undefined;
    const runs = (yield* batchStore.loadBatch(record)).tasks.flatMap(({ result }) => result ?? []);
    const latestRun = runs.findLast((run) => !isSettled(run)) ?? runs.at(-1);
    return latestRun && (yield* store.findLiveOwner(latestRun.subagentId));
  });

  const connectToOwner = Effect.fnUntraced(function* ({ channelId }: OwnerInfo) {
    if (channelId === undefined) return yield* Effect.fail({ message: "its version has no control channel" });
    const connection = yield* Effect.firstSuccessOf(
      getControlAddresses(resolveRealPath(agentDir), channelId).map(connectToAddress),
    );
    return yield* connection.makeClient(ControlRpcs);
  });

  /** Returns undefined if `target` has settled and no process listens for it. */
  const openClient = Effect.fnUntraced(function* (target: Target) {
    const tryConnect = Effect.gen(function* () {
      const owner = yield* findOwner(target);
      const refuseUnlessSettled = Effect.fnUntraced(function* (reason: string) {
        return (yield* isTargetSettled(target)) ? undefined : yield* makeUnreachableError(target, owner, reason);
      });
      if (owner === undefined) return yield* refuseUnlessSettled("it has exited");
      return yield* Effect.matchEffect(connectToOwner(owner), {
        onSuccess: (client) => Effect.succeed({ client, refuseUnlessSettled }),
        onFailure: ({ message }) => refuseUnlessSettled(message),
      });
    });
    const opened = yield* Effect.retry(tryConnect, { schedule: POLL_SCHEDULE, times: CONNECT_RETRY_COUNT });
    if (opened === undefined) return undefined;
    // After a disconnect, the request itself fails in the same way.
    return yield* Effect.timeoutOrElse(Effect.as(Effect.ignore(opened.client.Ping()), opened.client), {
      duration: PING_TIMEOUT_SECONDS * 1000,
      orElse: () => opened.refuseUnlessSettled(`it did not answer within ${PING_TIMEOUT_SECONDS} seconds`),
    });
  });

  const callOwner = <A>(
    target: Target,
    request: (client: Client) => Effect.Effect<A, CallError | RpcClientError>,
  ): Effect.Effect<A | undefined, CallError | RpcClientError> =>
    Effect.scoped(Effect.flatMap(openClient(target), (client) => (client ? request(client) : Effect.undefined)));

  const pollUntilSettled = (target: Target): Effect.Effect<boolean, CallError> =>
    Effect.repeat(isTargetSettled(target), { schedule: POLL_SCHEDULE, until: (settled) => settled });

  return RemoteControl.of({
    cancelTarget: (target) =>
      callOwner(target, (client) => client.Cancel(target)).pipe(
        Effect.map((wasCancelled) => wasCancelled ?? false),
        // `ming run` exits when its subagent has settled, possibly before it replies.
        Effect.catchTag("RpcClientError", () => pollUntilSettled(target)),
      ),
    steerSubagent: (subagentId, text) =>
      callOwner({ kind: "subagent", id: subagentId }, (client) => client.Steer({ subagentId, text })).pipe(
        Effect.map((wasSteered) => wasSteered ?? false),
        Effect.catchTag("RpcClientError", () => Effect.succeed(false)),
      ),
    // Only the owner knows of queued follow-ups and chain steps. Without it, the stored record decides.
    awaitTarget: (target) =>
      callOwner(target, (client) => client.Wait(target)).pipe(
        Effect.ignore,
        Effect.andThen(pollUntilSettled(target)),
        Effect.asVoid,
      ),
  });
});

export const layer: Layer.Layer<RemoteControl, never, BatchStore | RunStore | RuntimePaths> = Layer.effect(
  RemoteControl,
  make,
);

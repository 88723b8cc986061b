import { hostname } from "node:os";
import * as Effect from "effect/Effect";
import type * as FileSystem from "effect/FileSystem";
import * as Schema from "effect/Schema";
import { CHANNEL_ID_PATTERN } from "../../src/platform/ControlAddress.ts";
import { isProcessAlive } from "../../src/platform/ProcessMarker.ts";
import { HEARTBEAT_INTERVAL_MS } from "./Heartbeat.ts";

/** The process that a stored run belongs to. */
export const Owner = Schema.Struct({
  pid: Schema.Int.check(Schema.isGreaterThan(0)),
  host: Schema.String,
  /** The process's start time on Linux, which distinguishes it from a later process with the same pid. */
  started: Schema.optional(Schema.String),
  /** On Linux, the boot and the namespace in which `pid` is valid. Unlike `host`, it cannot change under a process. */
  pidNamespace: Schema.optional(Schema.String),
  /** Names its control channel. */
  channelId: Schema.optional(Schema.String.check(Schema.isPattern(CHANNEL_ID_PATTERN))),
});
export type Owner = typeof Owner.Type;

/** A process that cannot be probed counts as alive for this long after its last write or heartbeat. */
const REMOTE_OWNER_TIMEOUT_MS = 3 * HEARTBEAT_INTERVAL_MS;

/** Undefined without /proc, and for a process that has exited. */
const readStartTime = (fs: FileSystem.FileSystem, pid: number): Effect.Effect<string | undefined> =>
  Effect.match(fs.readFileString(`/proc/${pid}/stat`), {
    onFailure: () => undefined,
    onSuccess: (stat) => {
      const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
      return fields[0] === "Z" ? undefined : fields[19];
    },
  });

const readPidNamespace = (fs: FileSystem.FileSystem): Effect.Effect<string | undefined> =>
  Effect.match(Effect.all([fs.readFileString("/proc/sys/kernel/random/boot_id"), fs.readLink("/proc/self/ns/pid")]), {
    onFailure: () => undefined,
    onSuccess: ([bootId, namespace]) => `${bootId.trim()} ${namespace}`,
  });

export const getCurrentOwner = (fs: FileSystem.FileSystem): Effect.Effect<Owner> =>
  Effect.all({
    pid: Effect.succeed(process.pid),
    host: Effect.sync(hostname),
    started: readStartTime(fs, process.pid),
    pidNamespace: readPidNamespace(fs),
  });

const getBootId = ({ pidNamespace }: Owner): string | undefined => pidNamespace?.split(" ", 1)[0];

/** A sandbox or a container can have the host's name and a pid namespace of its own. */
const canProbe = (owner: Owner, currentOwner: Owner): boolean =>
  owner.pidNamespace !== undefined && getBootId(owner) === getBootId(currentOwner)
    ? owner.pidNamespace === currentOwner.pidNamespace
    : owner.host === currentOwner.host;

export const isOwnerAlive = (
  fs: FileSystem.FileSystem,
  owner: Owner,
  { currentOwner, idleMs }: { readonly currentOwner: Owner; readonly idleMs: number },
): Effect.Effect<boolean> => {
  if (!canProbe(owner, currentOwner)) return Effect.succeed(idleMs < REMOTE_OWNER_TIMEOUT_MS);
  if (owner.started !== undefined) {
    return Effect.map(readStartTime(fs, owner.pid), (started) => started === owner.started);
  }
  return Effect.sync(() => isProcessAlive(owner.pid));
};

// Publishes this process's claims as files, and reads those of other processes.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import * as Option from "effect/Option";
import type { PlatformError } from "effect/PlatformError";
import * as Schema from "effect/Schema";
import type * as Scope from "effect/Scope";
import { Claim } from "../../src/domain/Claim.ts";
import { writeFileAtomically } from "../../src/platform/AtomicFile.ts";
import { makeHeartbeat } from "../runStore/Heartbeat.ts";
import { getCurrentOwner, isOwnerAlive, Owner } from "../runStore/Owner.ts";

const ClaimRecord = Schema.Struct({
  owner: Owner,
  claim: Claim,
  /** False while its owner is still checking for conflicts. */
  isGranted: Schema.Boolean,
});
type ClaimRecord = typeof ClaimRecord.Type;

const decodeRecord = Schema.decodeEffect(Schema.fromJsonString(ClaimRecord));

export interface ClaimFiles {
  readonly writeClaim: (claim: Claim, state: Pick<ClaimRecord, "isGranted">) => Effect.Effect<void, PlatformError>;
  readonly removeClaim: (claim: Claim) => Effect.Effect<void>;
  /** Each `holder` names its process. The files of dead processes are deleted. */
  readonly listForeignClaims: Effect.Effect<ReadonlyArray<Omit<ClaimRecord, "owner">>>;
}

export const makeClaimFiles = Effect.fnUntraced(function* (
  directory: string,
): Effect.fn.Return<ClaimFiles, never, FileSystem | Scope.Scope> {
  const fs = yield* FileSystem;
  const currentOwner = yield* getCurrentOwner(fs);
  const setHeartbeat = yield* Effect.provideService(makeHeartbeat, Clock.Clock, Clock.Clock.defaultValue());
  const ownPrefix = `${randomUUID()}-`;
  const ownFiles = new Map<Claim, string>();
  let fileCount = 0;

  const writeClaim: ClaimFiles["writeClaim"] = Effect.fnUntraced(function* (claim, { isGranted }) {
    const file = ownFiles.getOrInsertComputed(claim, () => join(directory, `${ownPrefix}${++fileCount}.json`));
    const record: ClaimRecord = { owner: currentOwner, claim, isGranted };
    yield* fs.makeDirectory(directory, { recursive: true, mode: 0o700 });
    yield* Effect.provideService(writeFileAtomically(file, JSON.stringify(record)), FileSystem, fs);
    yield* setHeartbeat(file, { isRunning: true });
  });

  const removeFile = (file: string): Effect.Effect<void> =>
    Effect.ignore(fs.remove(file, { force: true }), { log: "Warn", message: "A claim file could not be removed" });

  const removeClaim = Effect.fnUntraced(function* (claim: Claim) {
    const file = ownFiles.get(claim);
    if (file === undefined) return;
    ownFiles.delete(claim);
    yield* setHeartbeat(file, { isRunning: false });
    yield* removeFile(file);
  });

  /** A file that cannot be read has been released since the directory was listed. */
  const readForeignClaim = Effect.fnUntraced(
    function* (file: string) {
      const { owner, claim, isGranted } = yield* Effect.flatMap(fs.readFileString(file), decodeRecord);
      const { mtime } = yield* fs.stat(file);
      const idleMs = Date.now() - (Option.getOrUndefined(mtime)?.getTime() ?? Date.now());
      if (!(yield* isOwnerAlive(fs, owner, { currentOwner, idleMs }))) return yield* Effect.as(removeFile(file), []);
      return [{ claim: { ...claim, holder: `${claim.holder} in process ${owner.pid}` }, isGranted }];
    },
    Effect.orElseSucceed(() => []),
  );

  const listForeignClaims = Effect.gen(function* () {
    const names = yield* Effect.orElseSucceed(fs.readDirectory(directory), (): Array<string> => []);
    const foreignNames = names.filter((name) => name.endsWith(".json") && !name.startsWith(ownPrefix));
    return (yield* Effect.forEach(foreignNames, (name) => readForeignClaim(join(directory, name)))).flat();
  });

  return { writeClaim, removeClaim, listForeignClaims };
});

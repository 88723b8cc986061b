// What all processes know about a worktree. It is kept in the agent directory, and outlives the worktree.
import { randomUUID } from "node:crypto";
import { basename, join } from "node:path";
import * as Clock from "effect/Clock";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import * as Layer from "effect/Layer";
import type { PlatformError } from "effect/PlatformError";
import * as RcMap from "effect/RcMap";
import * as Schedule from "effect/Schedule";
import * as Schema from "effect/Schema";
import type * as Scope from "effect/Scope";
import * as Semaphore from "effect/Semaphore";
import { RuntimePaths } from "../../services/RuntimePaths.ts";
import type { Worktree } from "../../src/domain/Run.ts";
import { writeFileAtomically } from "../../src/platform/AtomicFile.ts";
import { resolveRealPath, statPath } from "../../src/shared/Paths.ts";
import { makeHeartbeat } from "../runStore/Heartbeat.ts";
import { getCurrentOwner, isOwnerAlive, Owner } from "../runStore/Owner.ts";

/** Paths are relative to the root of the worktree, with `/` as the separator. */
export const Manifest = Schema.Struct({
  /** `incomplete`: no tool has run in it yet. `expired`: its copies were deleted. `removed`: it can be created again. */
  phase: Schema.Literals(["incomplete", "ready", "expired", "removed", "discarded"]),
  /** The files and directories that were copied from the checkout, or that a hook created. */
  copies: Schema.Array(Schema.String),
  /** The tracked files that a hook changed, with their signatures at that time. */
  hookChanges: Schema.Record(Schema.String, Schema.String),
  /** The branch's commit after the latest turn. */
  tip: Schema.optional(Schema.String),
  /** The files of a removed worktree's work that `tip` lacks. Those that existed are in `getBackupDirectory`. */
  uncommittedPaths: Schema.optional(Schema.Array(Schema.String)),
  /** The runs that have had a turn in it, the latest last. */
  subagentIds: Schema.optional(Schema.Array(Schema.String)),
});
export type Manifest = typeof Manifest.Type;

/** Also that of a worktree of format version 1. */
export const DEFAULT_MANIFEST: Manifest = { phase: "ready", copies: [], hookChanges: {} };

export type LeaseKind = "turn" | "session" | "lock";

export class WorktreeStore extends Context.Service<
  WorktreeStore,
  {
    /** Undefined if it is missing or damaged. */
    readonly readManifest: (worktree: Worktree) => Effect.Effect<Manifest | undefined>;
    readonly updateManifest: (worktree: Worktree, fields: Partial<Manifest>) => Effect.Effect<void, PlatformError>;
    readonly getBackupDirectory: (worktree: Worktree) => string;
    readonly appendWrittenPath: (worktree: Worktree, path: string) => Effect.Effect<void, PlatformError>;
    /** The paths that were given to `edit` or `write`. */
    readonly listWrittenPaths: (worktree: Worktree) => Effect.Effect<ReadonlyArray<string>>;
    /** A lease ends with its scope or its process. Returns its file. */
    readonly acquireLease: (worktree: Worktree, kind: LeaseKind) => Effect.Effect<string, PlatformError, Scope.Scope>;
    /** The owners of the leases of `kind`, in all live processes. */
    readonly listLeaseOwners: (worktree: Worktree, kind: LeaseKind) => Effect.Effect<ReadonlyArray<Owner>>;
    /** Excludes every other fiber and process until the scope closes. */
    readonly acquireLock: (worktree: Worktree) => Effect.Effect<void, PlatformError, Scope.Scope>;
    readonly deleteEntry: (worktree: Worktree) => Effect.Effect<void, PlatformError>;
  }
>()("ming/WorktreeStore") {}

const decodeManifest = Schema.decodeEffect(Schema.fromJsonString(Manifest));
const decodeOwner = Schema.decodeEffect(Schema.fromJsonString(Owner));
const LOCK_RETRY_SCHEDULE = Schedule.jittered(Schedule.spaced("50 millis"));

const make = Effect.gen(function* () {
  const fs = yield* FileSystem.FileSystem;
  const { agentDir } = yield* RuntimePaths;
  const currentOwner = yield* getCurrentOwner(fs);
  const setHeartbeat = yield* Effect.provideService(makeHeartbeat, Clock.Clock, Clock.Clock.defaultValue());
  const semaphores = yield* RcMap.make({ lookup: (_path: string) => Semaphore.make(1) });

  const getEntryPath = ({ path }: Worktree, name = ""): string => join(agentDir, "worktrees", basename(path), name);

  const writeEntryFile = (worktree: Worktree, name: string, value: object): Effect.Effect<void, PlatformError> =>
    fs
      .makeDirectory(getEntryPath(worktree), { recursive: true, mode: 0o700 })
      .pipe(
        Effect.andThen(writeFileAtomically(getEntryPath(worktree, name), JSON.stringify(value))),
        Effect.provideService(FileSystem.FileSystem, fs),
      );

  const readManifest = (worktree: Worktree): Effect.Effect<Manifest | undefined> =>
    fs.readFileString(getEntryPath(worktree, "manifest.json")).pipe(
      Effect.flatMap(decodeManifest),
      Effect.orElseSucceed(() => undefined),
    );

  const deleteLease = (file: string): Effect.Effect<void> =>
    setHeartbeat(file, { isRunning: false }).pipe(
      Effect.andThen(fs.remove(file, { force: true })),
      Effect.ignore({ log: "Warn", message: "A worktree's lease could not be deleted." }),
    );

  const acquireLease = Effect.fnUntraced(function* (worktree: Worktree, kind: LeaseKind) {
    const name = `${randomUUID()}.${kind}`;
    const file = getEntryPath(worktree, name);
    yield* Effect.addFinalizer(() => deleteLease(file));
    yield* Effect.andThen(writeEntryFile(worktree, name, currentOwner), setHeartbeat(file, { isRunning: true }));
    return file;
  });

  const readLivingOwner = Effect.fnUntraced(
    function* (file: string) {
      const owner = yield* decodeOwner(yield* fs.readFileString(file));
      const idleMs = (yield* Clock.currentTimeMillis) - (statPath(file)?.mtimeMs ?? 0);
      return (yield* isOwnerAlive(fs, owner, { currentOwner, idleMs })) ? [owner] : [];
    },
    Effect.orElseSucceed(() => []),
  );

  const listLeaseOwners = Effect.fnUntraced(function* (worktree: Worktree, kind: LeaseKind) {
    const names = yield* Effect.orElseSucceed(fs.readDirectory(getEntryPath(worktree)), () => []);
    const files = names.filter((name) => name.endsWith(`.${kind}`)).map((name) => getEntryPath(worktree, name));
    return (yield* Effect.forEach(files, readLivingOwner)).flat();
  });

  /** Each process writes its lease before it lists the others, so two cannot both find none. */
  const tryLock = Effect.fnUntraced(function* (worktree: Worktree) {
    const file = yield* acquireLease(worktree, "lock");
    const isExclusive = (yield* listLeaseOwners(worktree, "lock")).length <= 1;
    if (!isExclusive) yield* deleteLease(file);
    return isExclusive;
  });

  return WorktreeStore.of({
    readManifest,
    acquireLease,
    listLeaseOwners,
    getBackupDirectory: (worktree) => resolveRealPath(getEntryPath(worktree, "files")),
    updateManifest: (worktree, fields) =>
      Effect.flatMap(readManifest(worktree), (manifest = DEFAULT_MANIFEST) =>
        writeEntryFile(worktree, "manifest.json", { ...manifest, ...fields }),
      ),
    appendWrittenPath: (worktree, path) =>
      fs.writeFileString(getEntryPath(worktree, "written"), `${path}\0`, { flag: "a" }),
    listWrittenPaths: (worktree) =>
      Effect.match(fs.readFileString(getEntryPath(worktree, "written")), {
        onFailure: () => [],
        onSuccess: (text) => [...new Set(text.split("\0").filter(Boolean))],
      }),
    acquireLock: Effect.fnUntraced(function* (worktree) {
      yield* (yield* RcMap.get(semaphores, worktree.path)).takeScoped(1);
      yield* Effect.repeat(tryLock(worktree), { until: (isLocked) => isLocked, schedule: LOCK_RETRY_SCHEDULE });
    }),
    deleteEntry: (worktree) => fs.remove(getEntryPath(worktree), { recursive: true, force: true }),
  });
});

export const layer: Layer.Layer<WorktreeStore, never, FileSystem.FileSystem | RuntimePaths> = Layer.effect(
  WorktreeStore,
  make,
);

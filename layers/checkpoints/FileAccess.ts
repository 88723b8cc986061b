// Synchronous file access by byte names, which Effect's FileSystem does not accept.
import { createHash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { deflateSync } from "node:zlib";
import * as Effect from "effect/Effect";
import * as Result from "effect/Result";
import { CheckpointFailed } from "../../services/Checkpoints.ts";
import type { ObservedChange } from "../../src/domain/changes/Attribution.ts";
import { type FileDelta, type FileVersion, SYMLINK_MODE } from "../../src/domain/changes/FileEdit.ts";
import { encodeFileNames } from "../../src/domain/changes/FileName.ts";
import { getErrorMessage } from "../../src/domain/Errors.ts";
import { renameFileSync } from "../../src/platform/AtomicFile.ts";
import { mapInSlices } from "../../src/platform/TimeSlices.ts";
import { listAncestors } from "../../src/shared/Paths.ts";
import { getContentKey, getStatKey } from "../../src/shared/StatKeys.ts";

export const MAX_STORED_FILE_BYTES = 8 * 1024 * 1024;

export const toCheckpointFailed = (cause: unknown): CheckpointFailed =>
  new CheckpointFailed({ message: getErrorMessage(cause) });

export const tryFileOperation = <A>(operation: () => A): Effect.Effect<A, CheckpointFailed> =>
  Effect.try({ try: operation, catch: toCheckpointFailed });

/** Runs a synchronous `operation` on each item, without blocking the event loop. */
export const mapFileOperation = <A, B>(
  items: ReadonlyArray<A>,
  operation: (item: A) => B,
): Effect.Effect<Array<B>, CheckpointFailed> =>
  Effect.catchDefect(mapInSlices(items, operation), (cause) => Effect.fail(toCheckpointFailed(cause)));

/** Returns undefined if `operation` throws. */
export const getOrUndefined = <A>(operation: () => A): A | undefined => {
  try {
    return operation();
  } catch {
    return undefined;
  }
};

/** Whether `operation` returns without throwing. */
export const isSuccessful = (operation: () => unknown): boolean => Result.isSuccess(Result.try(operation));

export const lstatFile = (path: string): fs.Stats | undefined =>
  getOrUndefined(() => fs.lstatSync(encodeFileNames(path), { throwIfNoEntry: false }));

export const isFileOrSymlink = (entry: Pick<fs.Stats, "isFile" | "isSymbolicLink">): boolean =>
  entry.isFile() || entry.isSymbolicLink();

export const readStatKey = (path: string): string => getStatKey(lstatFile(path));

export const getFileMode = (stats: fs.Stats): number => (stats.isSymbolicLink() ? SYMLINK_MODE : stats.mode);

export const toUnstoredVersion = (stats: fs.Stats): FileVersion => ({
  mode: getFileMode(stats),
  statKey: getContentKey(stats),
});

export const isStorable = (path: string, stats: fs.Stats): boolean => {
  if (stats.size > MAX_STORED_FILE_BYTES) return false;
  return (
    stats.isSymbolicLink() ||
    (stats.mode & 0o444) === 0o444 ||
    isSuccessful(() => fs.accessSync(encodeFileNames(path), fs.constants.R_OK))
  );
};

/** Whether an ancestor of `path` is a symlink, so that the name leads to another file than it did. */
export const isBeyondSymlink = (path: string): boolean =>
  dirname(path) !== path && (lstatFile(dirname(path))?.isSymbolicLink() === true || isBeyondSymlink(dirname(path)));

export const getLooseObjectFile = (objectDirectory: string, objectId: string): string =>
  join(objectDirectory, objectId.slice(0, 2), objectId.slice(2));

export const getBlobHeader = (byteCount: number): Buffer => Buffer.from(`blob ${byteCount}\0`);

export const hashBlob = (content: Uint8Array): string =>
  createHash("sha1").update(getBlobHeader(content.length)).update(content).digest("hex");

export const writeLooseObject = (objectDirectory: string, content: Buffer, savedIds?: ReadonlySet<string>): string => {
  const objectId = hashBlob(content);
  const file = getLooseObjectFile(objectDirectory, objectId);
  if (savedIds?.has(objectId) || fs.existsSync(file)) return objectId;
  fs.mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  const temporaryFile = join(dirname(file), `tmp_obj_${randomUUID()}`);
  const object = Buffer.concat([getBlobHeader(content.length), content]);
  fs.writeFileSync(temporaryFile, deflateSync(object, { level: 1 }), { mode: 0o400 });
  renameFileSync(temporaryFile, file);
  return objectId;
};

/** Stores the file at `path` as a loose Git object. Content that cannot be read or written is left unstored. */
export const captureFile = (
  path: string,
  objectDirectory: string,
  savedIds?: ReadonlySet<string>,
): FileVersion | undefined => {
  const stats = lstatFile(path);
  if (stats === undefined || !isFileOrSymlink(stats) || isBeyondSymlink(path)) return undefined;
  const name = encodeFileNames(path);
  const readContent = (): Buffer => (stats.isFile() ? fs.readFileSync(name) : fs.readlinkSync(name, "buffer"));
  const objectId = isStorable(path, stats)
    ? getOrUndefined(() => writeLooseObject(objectDirectory, readContent(), savedIds))
    : undefined;
  return objectId === undefined ? toUnstoredVersion(stats) : { mode: getFileMode(stats), objectId };
};

/** Bounds the time of the latest change to `path`, given that it happened after `since`. */
export const getChangeTime = (path: string, since: number): Omit<ObservedChange, keyof FileDelta> => {
  const stats = lstatFile(path);
  const ctimeMs = (stats ?? listAncestors(path).values().map(lstatFile).find(Boolean))?.ctimeMs ?? 0;
  // A file in a renamed directory keeps its time.
  if (ctimeMs < since) return { earliestTime: -Infinity, latestTime: Infinity };
  // The kernel's file clock lags by up to one tick, and some file systems store even seconds only.
  const latestTime = ctimeMs + (ctimeMs % 1000 === 0 ? 2000 : 20);
  return stats && isFileOrSymlink(stats)
    ? { earliestTime: ctimeMs, latestTime }
    : { earliestTime: -Infinity, latestTime, directoryTime: ctimeMs };
};

// Stores files of any size, for a merge or for a worktree's saved changes. A checkpoint leaves the large ones out.
import { createHash, randomUUID } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { mkdir, rename, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { createDeflate } from "node:zlib";
import * as Effect from "effect/Effect";
import { type FileVersion, SYMLINK_MODE } from "../../src/domain/changes/FileEdit.ts";
import { encodeFileNames } from "../../src/domain/changes/FileName.ts";
import { captureFile, getBlobHeader, getLooseObjectFile, mapFileOperation } from "./FileAccess.ts";

interface StorageOptions {
  readonly objectDirectory: string;
  /** The blobs that `objectDirectory` has already, possibly in a pack. */
  readonly savedIds?: ReadonlySet<string>;
}

const streamLooseObject = async (path: string, objectDirectory: string, signal: AbortSignal): Promise<string> => {
  const name = encodeFileNames(path);
  const { size } = await stat(name);
  const hash = createHash("sha1");
  async function* readObject(): AsyncGenerator<Buffer> {
    const stream = createReadStream(name, { highWaterMark: 1 << 20 });
    hash.update(getBlobHeader(size));
    yield getBlobHeader(size);
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      hash.update(chunk);
      yield chunk;
    }
    if (stream.bytesRead !== size) throw new Error(`${path} changed while it was read`);
  }
  const temporaryFile = join(objectDirectory, `tmp_obj_${randomUUID()}`);
  try {
    const deflate = createDeflate({ level: 1, chunkSize: 1 << 20 });
    await pipeline(readObject, deflate, createWriteStream(temporaryFile, { mode: 0o400 }), { signal });
    const objectId = hash.digest("hex");
    const file = getLooseObjectFile(objectDirectory, objectId);
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    await rename(temporaryFile, file);
    return objectId;
  } finally {
    await rm(temporaryFile, { force: true });
  }
};

/** Returns `version` with the content of `path` stored, or as it is if that cannot be read or written. */
export const completeVersion = (
  path: string,
  version: FileVersion | undefined,
  objectDirectory: string,
): Effect.Effect<FileVersion | undefined> =>
  version === undefined || version.objectId !== undefined || version.mode === SYMLINK_MODE
    ? Effect.succeed(version)
    : Effect.match(
        Effect.tryPromise((signal) => streamLooseObject(path, objectDirectory, signal)),
        { onSuccess: (objectId) => ({ mode: version.mode, objectId }), onFailure: () => version },
      );

/** Returns the version of each of `paths`. */
export const storeFiles = Effect.fnUntraced(function* (
  paths: ReadonlyArray<string>,
  { objectDirectory, savedIds }: StorageOptions,
) {
  const versions = yield* mapFileOperation(paths, (path) => captureFile(path, objectDirectory, savedIds));
  return yield* Effect.forEach(paths, (path, index) => completeVersion(path, versions[index], objectDirectory));
});

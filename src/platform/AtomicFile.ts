import { randomUUID } from "node:crypto";
import { type PathLike, renameSync } from "node:fs";
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import type { PlatformError } from "effect/PlatformError";
import * as Schedule from "effect/Schedule";
import { getErrorCode } from "../domain/Errors.ts";

/** The errors with which Windows refuses a rename while another process, such as a reader, has either file open. */
const SHARING_ERROR_CODES: ReadonlyArray<unknown> = ["EPERM", "EACCES", "EBUSY"];
const RETRY_COUNT = 8;
const INITIAL_RETRY_DELAY_MS = 10;

const isSharingError = (cause: unknown, platform: NodeJS.Platform): boolean =>
  platform === "win32" && SHARING_ERROR_CODES.includes(getErrorCode(cause));

/** On Windows it retries for about 2.5 seconds. */
export const renameFile = (
  oldPath: string,
  newPath: string,
  platform: NodeJS.Platform = process.platform,
): Effect.Effect<void, PlatformError, FileSystem.FileSystem> =>
  Effect.retry(
    FileSystem.FileSystem.use((fs) => fs.rename(oldPath, newPath)),
    {
      while: ({ cause }) => isSharingError(cause, platform),
      schedule: Schedule.exponential(INITIAL_RETRY_DELAY_MS),
      times: RETRY_COUNT,
    },
  );

/** `renameFile` for synchronous code and byte names. It blocks the thread between retries. */
export const renameFileSync = (
  oldPath: PathLike,
  newPath: PathLike,
  { platform = process.platform, rename = renameSync } = {},
): void => {
  for (let retryIndex = 0; ; retryIndex++) {
    try {
      return rename(oldPath, newPath);
    } catch (cause) {
      if (retryIndex === RETRY_COUNT || !isSharingError(cause, platform)) throw cause;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, INITIAL_RETRY_DELAY_MS * 2 ** retryIndex);
    }
  }
};

/** Replaces `file` by a rename, so that a reader or a crash sees either the old content or the new. */
export const writeFileAtomically = Effect.fnUntraced(function* (
  file: string,
  content: string,
  mode: number = 0o600,
): Effect.fn.Return<void, PlatformError, FileSystem.FileSystem> {
  const fs = yield* FileSystem.FileSystem;
  const temporaryFile = `${file}.${randomUUID().slice(0, 8)}.tmp`;
  yield* fs.writeFileString(temporaryFile, content, { mode }).pipe(
    Effect.andThen(renameFile(temporaryFile, file)),
    Effect.onError(() => Effect.ignore(fs.remove(temporaryFile, { force: true }), { log: "Warn" })),
  );
}, Effect.uninterruptible);

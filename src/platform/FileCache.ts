// Synchronous, because one call stats every role file; `FileSystem.stat` also lacks the ctime that a signature needs.
import { readFileSync, type Stats, statSync } from "node:fs";
import * as Result from "effect/Result";
import { BadFile, getErrorMessage } from "../domain/Errors.ts";
import { getStatKey, TIMESTAMP_RESOLUTION_MS } from "../shared/StatKeys.ts";

const MAX_BYTES = 1024 * 1024;

interface CacheEntry<A> {
  /** Undefined while the file is too recent for its signature to be reliable. */
  readonly signature: string | undefined;
  readonly text: string;
  readonly value: Result.Result<A, BadFile>;
}

const tryFileOperation = <A>(file: string, operation: () => A): Result.Result<A, BadFile> =>
  Result.try({
    try: operation,
    catch: (cause) =>
      new BadFile({
        file,
        problem: `It cannot be read (${getErrorMessage(cause)}).`,
        fix: "Check its path and permissions.",
      }),
  });

const readText = (file: string, stats: Stats): Result.Result<string, BadFile> => {
  const makeError = (problem: string, fix: string): BadFile => new BadFile({ file, problem, fix });
  if (!stats.isFile()) return Result.fail(makeError("It is not a regular file.", "Replace it with a file."));
  if (stats.size > MAX_BYTES) return Result.fail(makeError("It is over 1 MB.", "Make it smaller."));
  return Result.flatMap(
    tryFileOperation(file, () => readFileSync(file)),
    (bytes) =>
      Result.try({
        try: () => new TextDecoder("utf-8", { fatal: true }).decode(bytes),
        catch: () => makeError("It is not UTF-8 text.", "Save it as UTF-8."),
      }),
  );
};

/** Returns the parsed content of `file`, the same object until the file changes, or undefined if it does not exist. */
export type FileCache<A> = (file: string) => Result.Result<A | undefined, BadFile>;

/** A cache for small text files that users edit. While a file is unchanged, a read costs one `stat`. */
export const makeFileCache = <A>(parse: (file: string, text: string) => Result.Result<A, BadFile>): FileCache<A> => {
  const entries = new Map<string, CacheEntry<A>>();
  return (file) =>
    Result.gen(function* () {
      const stats = yield* tryFileOperation(file, () => statSync(file, { throwIfNoEntry: false }));
      if (stats === undefined) return undefined;
      const signature = getStatKey(stats);
      const cached = entries.get(file);
      if (cached?.signature === signature) return yield* cached.value;

      const isStable = Date.now() - stats.ctimeMs > TIMESTAMP_RESOLUTION_MS;
      const text = yield* readText(file, stats);
      const value = cached?.text === text ? cached.value : parse(file, text);
      entries.set(file, { signature: isStable ? signature : undefined, text, value });
      return yield* value;
    });
};

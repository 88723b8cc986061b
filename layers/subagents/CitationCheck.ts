// Checks the `path:line` citations of a report against the disk.
import { createReadStream } from "node:fs";
import { glob } from "node:fs/promises";
import { basename, extname, isAbsolute, resolve, sep } from "node:path";
import * as Effect from "effect/Effect";
import * as Stream from "effect/Stream";
import { Git } from "../../services/Git.ts";
import { splitNullSeparated } from "../../src/domain/changes/FileName.ts";
import { type Citation, findCitations, isFileName, listSpellings } from "../../src/domain/results/Citations.ts";
import type { InvalidCitation } from "../../src/domain/Run.ts";
import { mapInSlices } from "../../src/platform/TimeSlices.ts";
import { isInside, statPath } from "../../src/shared/Paths.ts";

export interface CitationOptions {
  readonly text: string;
  /** The directories that a relative path may start from, the subagent's own first. */
  readonly roots: readonly [string, ...Array<string>];
  /** Absolute paths of the files that the turn deleted. */
  readonly deletedPaths: ReadonlyArray<string>;
}

interface FileIndex {
  readonly pathsByName: ReadonlyMap<string, ReadonlyArray<string>>;
  readonly extensions: ReadonlySet<string>;
}

const LISTING_TIMEOUT = "5 seconds";
/** Outside a repository, a larger directory tree is not indexed. */
const MAX_WALKED_ENTRIES = 20_000;
/** A larger file is not read, and any line of it is accepted. */
const MAX_FILE_BYTES = 64 * 1024 * 1024;
const LINE_FEED = 0x0a;

const countLines = async (path: string): Promise<number> => {
  let lineFeedCount = 0;
  let lastByte = LINE_FEED;
  for await (const chunk of createReadStream(path) as AsyncIterable<Buffer>) {
    for (let index = chunk.indexOf(LINE_FEED); index >= 0; index = chunk.indexOf(LINE_FEED, index + 1)) lineFeedCount++;
    lastByte = chunk.at(-1) ?? lastByte;
  }
  return lineFeedCount + Number(lastByte !== LINE_FEED);
};

/** Undefined if nothing is at `path`. Infinity if its lines cannot be counted, as for a directory or a named pipe. */
const getLineCount = (path: string): Effect.Effect<number | undefined> => {
  const stats = statPath(path);
  if (stats === undefined) return Effect.undefined;
  if (!stats.isFile() || stats.size > MAX_FILE_BYTES) return Effect.succeed(Infinity);
  return Effect.orElseSucceed(
    Effect.tryPromise(() => countLines(path)),
    () => Infinity,
  );
};

const walkDirectory = (cwd: string): Effect.Effect<Array<string>, unknown> =>
  Stream.fromAsyncIterable(glob("**/*", { cwd, exclude: ["**/node_modules/**"] }), (cause) => cause).pipe(
    Stream.take(MAX_WALKED_ENTRIES),
    Stream.runCollect,
    Effect.filterOrFail((paths) => paths.length < MAX_WALKED_ENTRIES),
  );

/** A citation of a name with spaces starts after the last one. */
const getLastWord = (path: string): string => basename(path).split(" ").at(-1) ?? "";

/** Undefined if the files cannot be listed. */
const loadFileIndex = Effect.fnUntraced(function* ({ roots: [cwd], deletedPaths }: CitationOptions) {
  const git = yield* Git;
  const relativePaths = yield* git
    .runCommand(cwd, ["ls-files", "-zco", "--exclude-standard", "--", ":/"], { timeout: LISTING_TIMEOUT })
    .pipe(
      Effect.map(splitNullSeparated),
      Effect.catch(() => walkDirectory(cwd)),
      Effect.orElseSucceed(() => undefined),
    );
  if (relativePaths === undefined) return undefined;
  const pathsByName = new Map<string, Array<string>>();
  const extensions = new Set<string>();
  yield* mapInSlices([...relativePaths, ...deletedPaths], (path) => {
    pathsByName.getOrInsert(getLastWord(path), []).push(resolve(cwd, path));
    extensions.add(extname(path).toLowerCase());
  });
  return { pathsByName, extensions } satisfies FileIndex;
});

/** Models often cite a file by the end of its path, or with the `a/` and `b/` of a diff. */
const findBySuffix = ({ pathsByName }: FileIndex, path: string): Array<string> => {
  const suffix = path.replace(/^(\.|a|b)\//, "").replaceAll("/", sep);
  return (pathsByName.get(getLastWord(path)) ?? []).filter(
    (candidate) => candidate.endsWith(sep + suffix) || candidate.endsWith(` ${suffix}`),
  );
};

/** A citation that could mean several files is valid if any of them has the line. */
export const findInvalidCitations = Effect.fnUntraced(function* (
  options: CitationOptions,
): Effect.fn.Return<Array<InvalidCitation>, never, Git> {
  const { text, roots } = options;
  const deletedPaths = new Set(options.deletedPaths);
  const getFileIndex = yield* Effect.cached(loadFileIndex(options));
  const lineCounts = new Map<string, number | undefined>();

  const getMaxLineCount = Effect.fnUntraced(function* (paths: ReadonlyArray<string>) {
    let maxLineCount: number | undefined;
    for (const path of paths) {
      if (!lineCounts.has(path)) lineCounts.set(path, deletedPaths.has(path) ? Infinity : yield* getLineCount(path));
      const lineCount = lineCounts.get(path);
      if (lineCount !== undefined) maxLineCount = Math.max(maxLineCount ?? 0, lineCount);
    }
    return maxLineCount;
  });

  const checkCitation = Effect.fnUntraced(function* ({ text: citation, path, lastLine }: Citation) {
    const spellings = listSpellings(path);
    const directPaths = spellings
      .flatMap((spelling) => roots.map((root) => resolve(root, spelling)))
      .filter((candidate) => roots.some((root) => isInside(candidate, root)));
    if (directPaths.length === 0 || ((yield* getMaxLineCount(directPaths)) ?? -1) >= lastLine) return [];
    // A word without a directory or an extension, such as `build:20`, may equal a file's name by chance.
    if (/^[a-z][^./]*$/.test(path)) return [];
    const fileIndex = yield* getFileIndex;
    if (fileIndex === undefined) return [];
    const suffixPaths = isAbsolute(path) ? [] : spellings.flatMap((spelling) => findBySuffix(fileIndex, spelling));
    const lineCount = yield* getMaxLineCount([...directPaths, ...suffixPaths]);
    const isInvalid = lineCount === undefined ? isFileName(path, fileIndex.extensions) : lineCount < lastLine;
    return isInvalid ? [{ citation, ...(lineCount === undefined ? {} : { lineCount }) }] : [];
  });

  return (yield* Effect.forEach(findCitations(text), checkCitation)).flat();
});

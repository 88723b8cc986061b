import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import * as Array from "effect/Array";
import { lstatPath } from "../shared/Paths.ts";

const DIRECTORY_CONCURRENCY = 16;

const listSubdirectories = async (path: string): Promise<Array<string>> => {
  // `rm` reports a directory that cannot be read.
  const entries = lstatPath(path)?.isDirectory() ? await readdir(path, { withFileTypes: true }).catch(() => []) : [];
  return entries.flatMap((entry) => (entry.isDirectory() ? [join(path, entry.name)] : []));
};

/**
 * Removes `paths` as `rm -rf` does, a few directories at a time. A recursive `rm` queues every file of a tree at once,
 * which blocks the event loop and delays Pi's own file operations for seconds.
 */
export const removeTrees = async (paths: ReadonlyArray<string>): Promise<void> => {
  for (const chunk of Array.chunksOf(paths, DIRECTORY_CONCURRENCY)) {
    await removeTrees((await Promise.all(chunk.map(listSubdirectories))).flat());
    await Promise.all(chunk.map((path) => rm(path, { recursive: true, force: true })));
  }
};

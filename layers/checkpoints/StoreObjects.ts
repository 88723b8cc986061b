// Copies objects out of a store, and removes those that it no longer needs.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import * as Effect from "effect/Effect";
import { getLooseObjectFile, getOrUndefined, lstatFile, mapFileOperation, tryFileOperation } from "./FileAccess.ts";
import type { StoreContext } from "./FileDiscovery.ts";
import { decodeOutput, findMissingObjects } from "./PrivateRepository.ts";

/** More objects than this take less space and time as a pack. */
const MAX_LINKED_OBJECT_COUNT = 16;

export const exportObjects = Effect.fnUntraced(function* (
  { runGit, objectDirectory, alternatesEnvironment }: StoreContext,
  objectIds: ReadonlyArray<string>,
  targetDirectory: string,
) {
  const linkObject = (objectId: string): boolean => {
    const [source, target] = [objectDirectory, targetDirectory].map((base) => getLooseObjectFile(base, objectId));
    if (source === undefined || target === undefined || !fs.existsSync(source)) return false;
    fs.mkdirSync(dirname(target), { recursive: true, mode: 0o700 });
    fs.linkSync(source, target);
    return true;
  };
  const isLinked = (objectId: string): boolean =>
    fs.existsSync(getLooseObjectFile(targetDirectory, objectId)) || getOrUndefined(() => linkObject(objectId)) === true;
  const unlinkedIds = objectIds.length > MAX_LINKED_OBJECT_COUNT ? objectIds : objectIds.filter((id) => !isLinked(id));
  if (unlinkedIds.length === 0) return new Set<string>();

  const missingIds = yield* findMissingObjects(runGit, unlinkedIds, alternatesEnvironment);
  const input = unlinkedIds.flatMap((id) => (missingIds.has(id) ? [] : [`${id}\n`])).join("");
  yield* tryFileOperation(() => fs.mkdirSync(join(targetDirectory, "pack"), { recursive: true, mode: 0o700 }));
  const args = ["pack-objects", "--quiet", "--non-empty", "--window=0", join(targetDirectory, "pack/pack")];
  yield* runGit(args, { input, env: alternatesEnvironment });
  return missingIds;
});

/** Removes the objects that `tree` does not reach. No other process may have the store open when this starts. */
export const collectGarbage = Effect.fnUntraced(function* ({ runGit, objectDirectory }: StoreContext, tree: string) {
  // A process that opens the store meanwhile starts from `tree`, and the objects that it writes are newer.
  const startedAt = Date.now();
  const records = decodeOutput(yield* runGit(["ls-tree", "-r", "-t", tree]));
  const reachableIds = new Set([tree, ...records.matchAll(/^\d+ \w+ (\w+)/gm).map(([, objectId]) => objectId)]);
  const prefixes = yield* tryFileOperation(() => fs.readdirSync(objectDirectory));
  yield* mapFileOperation(prefixes, (prefix) => {
    for (const name of fs.readdirSync(join(objectDirectory, prefix))) {
      const file = join(objectDirectory, prefix, name);
      const isGarbage = !reachableIds.has(prefix + name) && (lstatFile(file)?.mtimeMs ?? Infinity) < startedAt;
      if (isGarbage) fs.rmSync(file, { force: true });
    }
  });
});

// Compares an updated index with the previous checkpoint.
import { join } from "node:path";
import * as Effect from "effect/Effect";
import type { CheckpointFailed } from "../../services/Checkpoints.ts";
import {
  type FileDelta,
  type FileVersion,
  isSameVersion,
  REGULAR_FILE_TYPE,
  SYMLINK_MODE,
  toGitMode,
} from "../../src/domain/changes/FileEdit.ts";
import { captureFile, getFileMode, mapFileOperation, toUnstoredVersion } from "./FileAccess.ts";
import { makeCoveragePredicate, type StoreContext } from "./FileDiscovery.ts";
import type { IndexUpdate } from "./IndexUpdate.ts";
import { decodeOutput, diffTrees, type TreeDifference, type TreeEntry } from "./PrivateRepository.ts";
import type { StoreState } from "./StoreDirectory.ts";

/** A rough size of the tree objects that one checkpoint writes. */
const TREE_BYTES = 32 * 1024;

export const finishCheckpoint = Effect.fnUntraced(function* (
  { runGit, root, objectDirectory, defaultPermissions }: StoreContext,
  previous: StoreState,
  update: IndexUpdate,
): Effect.fn.Return<{ state: StoreState; deltas: Array<FileDelta> }, CheckpointFailed> {
  const tree =
    previous.tree !== undefined && !update.isIndexChanged
      ? previous.tree
      : decodeOutput(yield* runGit(["write-tree", "--missing-ok"]));
  const differences =
    previous.tree === undefined || previous.tree === tree
      ? new Map<string, TreeDifference>()
      : yield* diffTrees(runGit, previous.tree, tree);

  const getDefaultMode = (gitMode: string): number =>
    gitMode === "120000"
      ? SYMLINK_MODE
      : REGULAR_FILE_TYPE | (defaultPermissions & (gitMode === "100755" ? 0o777 : 0o666));
  const [oldModes, newModes] = [new Map(previous.modes), new Map(previous.modes)];
  for (const path of differences.keys()) newModes.delete(path);
  for (const [path, stats] of update.storedFiles) {
    const mode = getFileMode(stats);
    if (mode === getDefaultMode(toGitMode(mode))) newModes.delete(path);
    else newModes.set(path, mode);
  }
  const oldUnstored = new Map(previous.unstoredFiles);
  const newUnstored = new Map(Array.from(update.unstoredFiles, ([path, stats]) => [path, toUnstoredVersion(stats)]));
  const { ignoredDirectories, repositories, packKey } = update;
  const writtenBytes = previous.writtenBytes + update.copiedBytes + (tree === previous.tree ? 0 : TREE_BYTES);
  const [modes, unstoredFiles] = [[...newModes], [...newUnstored]];
  const state = { tree, modes, unstoredFiles, ignoredDirectories, repositories, packKey, writtenBytes };
  if (previous.tree === undefined) return { state, deltas: [] };

  const toVersion = (entry: TreeEntry | undefined, mode: number | undefined): FileVersion | undefined =>
    entry && { mode: mode ?? getDefaultMode(entry.gitMode), objectId: entry.objectId };
  const wasCovered = makeCoveragePredicate(previous);
  const isCovered = makeCoveragePredicate(state);
  const contentDeltas = [...new Set([...differences.keys(), ...oldUnstored.keys(), ...newUnstored.keys()])].flatMap(
    (path) => {
      const before = toVersion(differences.get(path)?.before, oldModes.get(path)) ?? oldUnstored.get(path);
      const after = toVersion(differences.get(path)?.after, newModes.get(path)) ?? newUnstored.get(path);
      // A change of the ignore rules neither adds nor deletes a file.
      const isCoverageChange = before ? !after && !differences.has(path) && !isCovered(path) : !wasCovered(path);
      return isCoverageChange || isSameVersion(before, after) ? [] : [{ path: join(root, path), before, after }];
    },
  );
  const permissionPaths = [...update.storedFiles.keys()].filter(
    (path) => !differences.has(path) && oldModes.get(path) !== newModes.get(path),
  );
  const permissionDeltas = yield* mapFileOperation(permissionPaths, (path) => {
    const after = captureFile(join(root, path), objectDirectory);
    const before = after && { ...after, mode: oldModes.get(path) ?? getDefaultMode(toGitMode(after.mode)) };
    return { path: join(root, path), before, after };
  });
  return { state, deltas: [...contentDeltas, ...permissionDeltas] };
});

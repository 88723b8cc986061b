// Finds the files in which every uncommitted edit is one writer's.
import { dirname, relative } from "node:path";
import * as Effect from "effect/Effect";
import type { Git } from "../../services/Git.ts";
import { type FileDelta, isSameVersion, joinDeltas } from "../../src/domain/changes/FileEdit.ts";
import { encodeNullSeparated } from "../../src/domain/changes/FileName.ts";
import { findCheckoutRoot } from "../../src/platform/GitRepository.ts";
import type { CheckpointStore } from "../../services/Checkpoints.ts";
import { toPosixPath } from "../../src/shared/Paths.ts";
import { hashBlob } from "../checkpoints/FileAccess.ts";
import { QUERY_OPTIONS } from "./gitGuard/GuardContext.ts";

const toObjectName = (root: string, path: string): string => `HEAD:${toPosixPath(relative(root, path))}`;

/** The blob of each path in `HEAD`, or undefined if there is none. */
const listCommittedBlobs = Effect.fnUntraced(function* (git: Git["Service"], root: string, paths: Array<string>) {
  const input = encodeNullSeparated(paths.map((path) => toObjectName(root, path)));
  const output = yield* git.runCommand(root, ["cat-file", "-z", "--batch-check=%(objectname)"], { input });
  return output.split("\n").map((line) => (line.endsWith(" missing") ? undefined : line));
});

/** The id that a checkpoint gives to a clean `path`. It differs from the id in `HEAD` under `autocrlf` or SHA-256. */
const hashCheckedOutFile = (git: Git["Service"], root: string, path: string): Effect.Effect<string | undefined> =>
  git.runBinaryCommand(root, ["cat-file", "--filters", toObjectName(root, path)], QUERY_OPTIONS).pipe(
    Effect.map(hashBlob),
    Effect.orElseSucceed(() => undefined),
  );

/** A file is owned if the writer's `edits` lead, with no gap, from its committed version to its current one. */
export const findOwnedPaths = Effect.fnUntraced(function* (
  git: Git["Service"],
  edits: ReadonlyArray<FileDelta & { readonly store: CheckpointStore }>,
) {
  const editsByPath = Map.groupBy(edits, ({ path }) => path);
  const latestEdits = new Map(joinDeltas(edits, (_, later) => later).map((edit) => [edit.path, edit]));
  const currentEdits = yield* Effect.filter(latestEdits.values(), ({ path, after, store }) =>
    Effect.map(store.captureFile(path), (version) => !path.includes("\n") && isSameVersion(version, after)),
  );
  const ownedPaths = new Set<string>();
  for (const [root, rootEdits] of Map.groupBy(currentEdits, ({ path }) => findCheckoutRoot(dirname(path)))) {
    if (root === undefined) continue;
    const paths = rootEdits.map(({ path }) => path);
    const blobs = yield* Effect.orElseSucceed(listCommittedBlobs(git, root, paths), () => undefined);
    for (const [index, { path, before }] of blobs ? rootEdits.entries() : []) {
      // The writer may have committed one of its own intermediate versions.
      const chain = editsByPath.get(path) ?? [];
      const startIndex = chain.findLastIndex((edit) => isSameVersion(edit.before, before));
      const hasVersion = (objectId: string | undefined): boolean =>
        chain
          .slice(startIndex)
          .some((edit) => edit.before?.statKey === undefined && edit.before?.objectId === objectId);
      const committedId = blobs?.[index];
      const needsConversion = committedId !== undefined && !hasVersion(committedId);
      const checkedOutId = needsConversion ? yield* hashCheckedOutFile(git, root, path) : undefined;
      if (hasVersion(checkedOutId ?? committedId)) ownedPaths.add(path);
    }
  }
  return ownedPaths;
});

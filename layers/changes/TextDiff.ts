// Line counts and unified diffs of saved versions.
import { join } from "node:path";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import * as Stream from "effect/Stream";
import { type FileDelta, type FileVersion, splitIntoRounds, toGitMode } from "../../src/domain/changes/FileEdit.ts";
import { parseNullSeparated } from "../../src/domain/changes/FileName.ts";
import type { LineCount } from "../../src/domain/changes/TurnReceipt.ts";
import { toCheckpointFailed } from "../checkpoints/FileAccess.ts";
import type { TreeEntry } from "../checkpoints/PrivateRepository.ts";
import type { ScratchRepository } from "./ScratchRepository.ts";

export interface DiffInput extends FileDelta {
  readonly treePath: string;
}

export interface DiffStat extends LineCount {
  readonly isBinary: boolean;
}

const toEntry = (version: FileVersion | undefined): TreeEntry | undefined =>
  version?.objectId === undefined ? undefined : { gitMode: toGitMode(version.mode), objectId: version.objectId };

/** The patch goes through a file, so that the bytes after `maxBytes` never enter this process. */
const readPatch = Effect.fnUntraced(function* ({ runGit, directory }: ScratchRepository, maxBytes: number) {
  const fs = yield* FileSystem;
  const file = join(directory, "patch");
  yield* runGit(["diff-tree", "-r", "-p", `--output=${file}`, "before", "after"]);
  const bytes = fs.stream(file, { bytesToRead: Number.isFinite(maxBytes) ? maxBytes : undefined });
  return yield* bytes.pipe(Stream.decodeText, Stream.mkString, Effect.mapError(toCheckpointFailed));
});

/** A file that someone else changed between two of `deltas` has a section in the patch for each. */
export const diffDeltas = Effect.fnUntraced(function* <A extends DiffInput>(
  scratch: ScratchRepository,
  deltas: ReadonlyArray<A>,
  { maxPatchBytes = 0 }: { readonly maxPatchBytes?: number } = {},
) {
  const { commitTrees, runGit } = scratch;
  const stats = new Map<A, DiffStat>();
  let patch = "";
  for (const round of splitIntoRounds(deltas, ({ treePath }) => treePath)) {
    yield* commitTrees({
      before: round.map(({ treePath, before }) => [treePath, toEntry(before)]),
      after: round.map(({ treePath, after }) => [treePath, toEntry(after)]),
    });
    const deltasByPath = new Map(round.map((delta) => [delta.treePath, delta]));
    const freeBytes = maxPatchBytes - Buffer.byteLength(patch);
    const [numstat, roundPatch] = yield* Effect.all(
      [
        runGit(["diff-tree", "-r", "-z", "--numstat", "before", "after"]),
        freeBytes > 0 ? readPatch(scratch, freeBytes) : Effect.succeed(""),
      ],
      { concurrency: 2 },
    );
    patch += roundPatch;
    for (const record of parseNullSeparated(numstat)) {
      const [added, removed, ...pathParts] = record.split("\t");
      const delta = deltasByPath.get(pathParts.join("\t"));
      const stat = { linesAdded: Number(added) || 0, linesRemoved: Number(removed) || 0, isBinary: added === "-" };
      if (delta) stats.set(delta, stat);
    }
  }
  return { stats, patch };
});

// Replaces a set of files all together or not at all, also if the process is killed.
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import * as Array from "effect/Array";
import * as Effect from "effect/Effect";
import type { FileSystem } from "effect/FileSystem";
import * as Schema from "effect/Schema";
import { CheckpointFailed } from "../../services/Checkpoints.ts";
import { type FileVersion, SYMLINK_MODE } from "../../src/domain/changes/FileEdit.ts";
import { decodeFileNames, encodeFileNames } from "../../src/domain/changes/FileName.ts";
import { writeFileAtomically } from "../../src/platform/AtomicFile.ts";
import { listAncestors } from "../../src/shared/Paths.ts";
import * as FileAccess from "../checkpoints/FileAccess.ts";
import { lstatFile, mapFileOperation } from "../checkpoints/FileAccess.ts";
import { decodeOutput } from "../checkpoints/PrivateRepository.ts";
import * as RestoreJournal from "./RestoreJournal.ts";
import type { ScratchRepository } from "./ScratchRepository.ts";
import type { PlannedWrite } from "./ThreeWayMerge.ts";

const decodeJournal = Schema.decodeUnknownSync(Schema.fromJsonString(RestoreJournal.Journal));

/** The files that cannot be created, because a file is in place of a parent, or a directory in place of the file. */
export const findObstructedPaths = (
  writes: ReadonlyArray<PlannedWrite>,
): Effect.Effect<Array<string>, CheckpointFailed> => {
  const deletedPaths = new Set(writes.flatMap(({ path, after }) => (after ? [] : [path])));
  const writtenPaths = new Set(writes.flatMap(({ path, after }) => (after ? [path] : [])));
  const holdsKeptFile = (path: string): boolean =>
    lstatFile(path)?.isDirectory()
      ? fs.readdirSync(encodeFileNames(path), "buffer").some((name) => holdsKeptFile(join(path, decodeFileNames(name))))
      : lstatFile(path) !== undefined && !deletedPaths.has(path);
  const isObstructed = ({ path, before, after }: PlannedWrite): boolean => {
    if (before || !after) return false;
    const parents = listAncestors(dirname(path));
    if (parents.some((parent) => writtenPaths.has(parent))) return true;
    const nonDirectory = parents.findLast((parent) => lstatFile(parent)?.isDirectory() === false);
    return nonDirectory === undefined ? holdsKeptFile(path) : !deletedPaths.has(nonDirectory);
  };
  return mapFileOperation(writes, (write) => (isObstructed(write) ? [write.path] : [])).pipe(Effect.map(Array.flatten));
};

/** Completes the transaction in `journalFile` if it was committed, and rolls it back otherwise. */
export const recoverTransaction = Effect.fnUntraced(function* (journalFile: string) {
  if (!fs.existsSync(journalFile)) return;
  const { isCommitted, entries, keptDirectories } = yield* FileAccess.tryFileOperation(() =>
    decodeJournal(fs.readFileSync(journalFile, "utf8")),
  );
  const passes = isCommitted
    ? [RestoreJournal.removeOldFile]
    : [RestoreJournal.removeNewFile, RestoreJournal.restoreOldFile];
  for (const pass of passes) yield* mapFileOperation(entries, pass);
  yield* mapFileOperation(entries, ({ path }) => RestoreJournal.removeEmptyParents(path, keptDirectories));
  yield* FileAccess.tryFileOperation(() => fs.rmSync(journalFile));
});

const readBlobs = Effect.fnUntraced(function* ({ runGit }: ScratchRepository, objectIds: ReadonlyArray<string>) {
  const input = objectIds.map((objectId) => `${objectId}\n`).join("");
  const output = Buffer.from(yield* runGit(["cat-file", "--batch=%(objectsize)", "--buffer"], { input }));
  const blobs: Array<Buffer> = [];
  let offset = 0;
  for (const objectId of objectIds) {
    const start = output.indexOf("\n", offset) + 1;
    const size = Number(output.toString("latin1", offset, start));
    if (Number.isNaN(size)) return yield* new CheckpointFailed({ message: `The saved blob ${objectId} is missing` });
    blobs.push(output.subarray(start, start + size));
    offset = start + size + 1;
  }
  return blobs;
});

const writeVersion = (file: string, { mode }: FileVersion, content: Uint8Array): void => {
  const name = encodeFileNames(file);
  if (mode === SYMLINK_MODE) return fs.symlinkSync(Buffer.from(content), name);
  fs.writeFileSync(name, content, { mode: 0o600, flag: "wx" });
  fs.chmodSync(name, mode & 0o7777);
};

const writeLargeVersion = Effect.fnUntraced(function* (
  { runGit, directory }: ScratchRepository,
  file: string,
  { mode, objectId = "" }: FileVersion,
) {
  const unpackedFile = join(directory, decodeOutput(yield* runGit(["unpack-file", objectId])));
  const name = encodeFileNames(file);
  const copyFile = async (): Promise<void> => {
    await fs.promises.copyFile(unpackedFile, name, fs.constants.COPYFILE_EXCL);
    await Promise.all([fs.promises.chmod(name, mode & 0o7777), fs.promises.rm(unpackedFile)]);
  };
  yield* Effect.uninterruptible(Effect.tryPromise({ try: copyFile, catch: FileAccess.toCheckpointFailed }));
});

interface NewFile {
  readonly newFile: string;
  readonly after: FileVersion;
}

/** One Git process reads many blobs, but at most `MAX_STORED_FILE_BYTES` pass through this process's memory at once. */
const writeNewFiles = Effect.fnUntraced(function* (scratch: ScratchRepository, newFiles: ReadonlyArray<NewFile>) {
  const getObjectId = ({ after }: NewFile): string => after.objectId ?? "";
  const input = newFiles.map((file) => `${getObjectId(file)}\n`).join("");
  const output = yield* scratch.runGit(["cat-file", "--batch-check=%(objectsize)", "--buffer"], { input });
  const sizes = decodeOutput(output).split("\n");
  const chunks: Array<{ readonly files: Array<NewFile>; byteCount: number }> = [];
  for (const [index, file] of newFiles.entries()) {
    // `readBlobs` reports a missing blob.
    const byteCount = Number(sizes[index]) || 0;
    const chunk = chunks.at(-1);
    if (byteCount > FileAccess.MAX_STORED_FILE_BYTES) yield* writeLargeVersion(scratch, file.newFile, file.after);
    else if (!chunk || chunk.byteCount + byteCount > FileAccess.MAX_STORED_FILE_BYTES)
      chunks.push({ files: [file], byteCount });
    else {
      chunk.files.push(file);
      chunk.byteCount += byteCount;
    }
  }
  for (const { files } of chunks) {
    const contents = Array.zip(files, yield* readBlobs(scratch, files.map(getObjectId)));
    yield* mapFileOperation(contents, ([{ newFile, after }, content]) => writeVersion(newFile, after, content));
  }
});

export interface Transaction {
  readonly journalFile: string;
  readonly scratch: ScratchRepository;
  readonly writes: ReadonlyArray<PlannedWrite>;
  readonly keptDirectories: ReadonlyArray<string>;
}

/** The caller holds the lock on `journalFile`. On any failure, every file is as it was. */
export const runTransaction = Effect.fnUntraced(
  function* ({ journalFile, scratch, writes, keptDirectories }: Transaction) {
    const paths = new Set(writes.map(({ path }) => path));
    const transactionId = randomUUID().slice(0, 8);
    let entryCount = 0;
    const entries = yield* mapFileOperation(writes, (write) => {
      // The nearest directory that exists both before and after the transaction, so on the same file system.
      const parents = listAncestors(dirname(write.path));
      const stableParents = parents.slice(parents.findLastIndex((parent) => paths.has(parent)) + 1);
      const directory = stableParents.find((parent) => lstatFile(parent)?.isDirectory()) ?? dirname(write.path);
      const prefix = join(directory, `.ming-${transactionId}-${entryCount++}`);
      return { write, entry: { path: write.path, newFile: `${prefix}.new`, oldFile: `${prefix}.old` } };
    });
    const writeJournal = (
      journal: Omit<RestoreJournal.Journal, "keptDirectories">,
    ): Effect.Effect<void, CheckpointFailed, FileSystem> =>
      writeFileAtomically(journalFile, JSON.stringify({ ...journal, keptDirectories })).pipe(
        Effect.mapError(FileAccess.toCheckpointFailed),
      );

    yield* writeJournal({ isCommitted: false, entries: entries.map(({ entry }) => entry) });
    const newFiles = entries.flatMap(({ write: { after }, entry }) => (after ? [{ ...entry, after }] : []));
    yield* writeNewFiles(scratch, newFiles);
    const stagedEntries = yield* mapFileOperation(entries, ({ entry }) => ({
      ...entry,
      identity: RestoreJournal.getFileIdentity(entry.newFile),
    }));
    yield* writeJournal({ isCommitted: false, entries: stagedEntries });

    yield* mapFileOperation(entries, ({ write: { path, before, after, statKey }, entry }) => {
      const isFile = lstatFile(path)?.isDirectory() === false && !FileAccess.isBeyondSymlink(path);
      const isChanged = before ? FileAccess.readStatKey(path) !== statKey : isFile;
      if (isChanged) throw new Error(`${path} was changed during the merge`);
      if (before) RestoreJournal.moveFile(path, entry.oldFile);
      if (before && after) RestoreJournal.moveFile(entry.newFile, path);
    });
    // After the deletions, because a new file may take the place of a directory, or a directory that of a file.
    const additions = entries.filter(({ write }) => !write.before);
    yield* mapFileOperation(additions, ({ entry }) => RestoreJournal.moveFile(entry.newFile, entry.path));
    yield* writeJournal({ isCommitted: true, entries: stagedEntries });
  },
  (transaction, { journalFile }) =>
    Effect.onExit(transaction, () => Effect.ignore(recoverTransaction(journalFile), { log: "Error" })),
);

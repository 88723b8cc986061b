// The journal of an undo or an apply. Files are swapped by renames, so a rollback needs no content and no disk space.
import * as fs from "node:fs";
import { dirname } from "node:path";
import * as Schema from "effect/Schema";
import { encodeFileNames } from "../../src/domain/changes/FileName.ts";
import { renameFileSync } from "../../src/platform/AtomicFile.ts";
import { isInside } from "../../src/shared/Paths.ts";
import { getContentKey } from "../../src/shared/StatKeys.ts";
import { isSuccessful, lstatFile } from "../checkpoints/FileAccess.ts";

export const JournalEntry = Schema.Struct({
  path: Schema.String,
  /** Where the new content waits, and where the old file waits for the commit. */
  newFile: Schema.String,
  oldFile: Schema.String,
  /** Identifies the new file, once it has been written. */
  identity: Schema.optional(Schema.String),
});
export type JournalEntry = typeof JournalEntry.Type;

export const Journal = Schema.Struct({
  isCommitted: Schema.Boolean,
  entries: Schema.Array(JournalEntry),
  /** Directories that become empty are removed if they are inside one of these, but these are not. */
  keptDirectories: Schema.Array(Schema.String),
});
export type Journal = typeof Journal.Type;

/** Survives a rename, but not an edit. */
export const getFileIdentity = (path: string): string | undefined => {
  const stats = lstatFile(path);
  return stats && getContentKey(stats);
};

const removeFile = (path: string): void => {
  if (lstatFile(path)) fs.unlinkSync(encodeFileNames(path));
};

/** Throws if there is a file in it. */
const removeEmptyTree = (directory: Buffer): void => {
  for (const name of fs.readdirSync(directory, "buffer")) {
    const child = Buffer.concat([directory, Buffer.from("/"), name]);
    if (fs.lstatSync(child).isDirectory()) removeEmptyTree(child);
  }
  fs.rmdirSync(directory);
};

/** Creates the parents of `target`, and replaces a directory that holds no file. */
export const moveFile = (source: string, target: string): void => {
  if (lstatFile(target)?.isDirectory()) removeEmptyTree(encodeFileNames(target));
  fs.mkdirSync(encodeFileNames(dirname(target)), { recursive: true });
  renameFileSync(encodeFileNames(source), encodeFileNames(target));
};

/** The first pass of a rollback. A new file that someone has edited since is kept. */
export const removeNewFile = ({ path, newFile, identity }: JournalEntry): void => {
  removeFile(newFile);
  if (identity !== undefined && getFileIdentity(path) === identity) removeFile(path);
};

/** The second pass of a rollback. */
export const restoreOldFile = ({ path, oldFile }: JournalEntry): void => {
  if (lstatFile(oldFile) === undefined) return;
  if (lstatFile(path)?.isDirectory() === false) removeFile(oldFile);
  else moveFile(oldFile, path);
};

export const removeOldFile = ({ oldFile }: JournalEntry): void => removeFile(oldFile);

export const removeEmptyParents = (path: string, keptDirectories: ReadonlyArray<string>): void => {
  const parent = dirname(path);
  const isRemovable = !keptDirectories.includes(parent) && keptDirectories.some((kept) => isInside(parent, kept));
  if (!isRemovable || lstatFile(path) !== undefined) return;
  if (isSuccessful(() => fs.rmdirSync(encodeFileNames(parent)))) removeEmptyParents(parent, keptDirectories);
};

// The files of a checkout's store. Each process works on its own hard link to the shared index, so none takes a lock.
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import * as Option from "effect/Option";
import * as Schema from "effect/Schema";
import { FileVersion } from "../../src/domain/changes/FileEdit.ts";
import { Strings } from "../../src/domain/Strings.ts";
import { renameFileSync } from "../../src/platform/AtomicFile.ts";
import { isProcessAlive, makeMarkerName, parseMarkerPid } from "../../src/platform/ProcessMarker.ts";
import { getContentKey } from "../../src/shared/StatKeys.ts";
import { getOrUndefined, lstatFile } from "./FileAccess.ts";

const Entries = <S extends Schema.Top>(value: S): Schema.$Array<Schema.Tuple<readonly [Schema.String, S]>> =>
  Schema.Array(Schema.Tuple([Schema.String, value]));

/** What the index cannot hold. Paths are relative to the checkout's root. */
export const StoreState = Schema.Struct({
  /** The tree of the latest checkpoint. Absent before the first. */
  tree: Schema.optional(Schema.String),
  /** The modes that Git's two file modes do not imply. */
  modes: Entries(Schema.Int),
  unstoredFiles: Entries(FileVersion),
  ignoredDirectories: Strings,
  /** For the checkout ("") and each nested repository: the tracked files that match an ignore rule. */
  repositories: Entries(Schema.Struct({ indexKey: Schema.String, forcedPaths: Strings })),
  /** The state of the user's pack directory when the borrowed objects were last verified. */
  packKey: Schema.String,
  /** An estimate of the size of the objects that were written since the last garbage collection. */
  writtenBytes: Schema.Finite,
});
export type StoreState = typeof StoreState.Type;

export const EMPTY_STATE: StoreState = {
  modes: [],
  unstoredFiles: [],
  ignoredDirectories: [],
  repositories: [],
  packKey: "",
  writtenBytes: 0,
};

const decodeStateFile = Schema.decodeUnknownOption(
  Schema.fromJsonString(Schema.Struct({ indexKey: Schema.String, state: StoreState })),
);

export const getStoreDirectory = (storesDirectory: string, root: string): string =>
  join(storesDirectory, createHash("sha256").update(root).digest("hex").slice(0, 16));

/** The name marks the store as in use by this process. */
export const makeLeaseFile = (directory: string): string => join(directory, makeMarkerName("lease"));

/** Removes the files of dead processes, and returns whether a live one has the store open. */
export const isStoreInUse = (directory: string): boolean => {
  const leaseNames = fs.readdirSync(directory).filter((name) => name.startsWith("lease-"));
  const staleNames = leaseNames.filter((name) => !isProcessAlive(parseMarkerPid(name)));
  for (const name of staleNames) fs.rmSync(join(directory, name), { force: true });
  return leaseNames.length > staleNames.length;
};

const getIndexKey = (indexFile: string): string => getContentKey(lstatFile(indexFile));

/** Links the shared index to `indexFile`. Returns an empty state if there is none, or if the two files disagree. */
export const loadState = (directory: string, indexFile: string): StoreState => {
  const stateFile = getOrUndefined(() => {
    fs.linkSync(join(directory, "index"), indexFile);
    return Option.getOrUndefined(decodeStateFile(fs.readFileSync(join(directory, "state.json"), "utf8")));
  });
  if (stateFile?.indexKey === getIndexKey(indexFile)) return stateFile.state;
  fs.rmSync(indexFile, { force: true });
  return EMPTY_STATE;
};

export const publishState = (directory: string, indexFile: string, state: StoreState): void => {
  if (!fs.existsSync(indexFile)) return;
  fs.writeFileSync(`${indexFile}.json`, JSON.stringify({ indexKey: getIndexKey(indexFile), state }));
  renameFileSync(`${indexFile}.json`, join(directory, "state.json"));
  renameFileSync(indexFile, join(directory, "index"));
};

/** `root` is rewritten whenever the store is opened. */
export const isStoreExpired = (directory: string, expiryTime: number): boolean => {
  const rootFile = join(directory, "root");
  const root = getOrUndefined(() => fs.readFileSync(rootFile, "utf8"));
  const lastUseTime = (lstatFile(rootFile) ?? lstatFile(directory))?.mtimeMs ?? Infinity;
  return (lastUseTime < expiryTime || (root !== undefined && !fs.existsSync(root))) && !isStoreInUse(directory);
};

export const resetWrittenBytes = (directory: string, indexFile: string): void => {
  publishState(directory, indexFile, { ...loadState(directory, indexFile), writtenBytes: 0 });
  fs.rmSync(indexFile, { force: true });
};

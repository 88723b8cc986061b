// Starts a store's index from the index of a checkout that Git has just written, so that its files need no hashing.
import * as fs from "node:fs";
import { join } from "node:path";
import * as Array from "effect/Array";
import * as Effect from "effect/Effect";
import { encodeNullSeparated, parseNullSeparated } from "../../src/domain/changes/FileName.ts";
import { getGitDirectory } from "../../src/platform/GitRepository.ts";
import { toCheckpointFailed, tryFileOperation } from "./FileAccess.ts";
import type { StoreContext } from "./FileDiscovery.ts";

/** These settings convert every text file, or give the index a format or flags that a store cannot use. */
const SETTING_NAMES = String.raw`^(core\.(autocrlf|eol|splitindex|sparsecheckout|ignorestat)|extensions\.objectformat)$`;
const COMPATIBLE_SETTING = / (false|input|lf|native|sha1)$/;
const CONVERSION_ATTRIBUTE = /^((filter|ident|working-tree-encoding)=(?!unset$)|eol=crlf$)/;

/** Submodules, and the files whose bytes may differ from their blobs. Undefined if that applies to every file. */
const listUnusablePaths = Effect.fnUntraced(function* ({ git, root }: StoreContext) {
  const settings = yield* git.runCommand(root, ["config", "--get-regexp", SETTING_NAMES], { acceptedExitCodes: [1] });
  const isCompatible = settings.split("\n").every((line) => line === "" || COMPATIBLE_SETTING.test(line));
  if (!isCompatible || process.platform === "win32") return undefined;
  const records = parseNullSeparated(yield* git.runBinaryCommand(root, ["ls-files", "--stage", "-z"]));
  const getPath = (record: string): string => record.slice(record.indexOf("\t") + 1);
  const input = encodeNullSeparated(records.map(getPath));
  const attributes = yield* git.runBinaryCommand(root, ["check-attr", "--all", "-z", "--stdin"], { input });
  return [
    ...records.filter((record) => record.startsWith("160000")).map(getPath),
    ...Array.chunksOf(parseNullSeparated(attributes), 3).flatMap(([path, name, value]) =>
      CONVERSION_ATTRIBUTE.test(`${name}=${value}`) ? [path] : [],
    ),
  ];
}, Effect.mapError(toCheckpointFailed));

/** Leaves `indexFile` absent if the checkout's index cannot be used. */
export const seedIndex = Effect.fnUntraced(function* (context: StoreContext, indexFile: string) {
  const { root, runGit, defaultPermissions } = context;
  const sourceFile = join(getGitDirectory(root), "index");
  // A default ACL gives new files other permissions than the umask does.
  const permissions = yield* tryFileOperation(() => fs.statSync(join(root, ".git")).mode & 0o666);
  const unusablePaths = permissions === (defaultPermissions & 0o666) ? yield* listUnusablePaths(context) : undefined;
  if (unusablePaths === undefined) return;
  yield* tryFileOperation(() => {
    // Git compares the content of each file that is as new as the index.
    const indexSeconds = Math.floor(fs.statSync(sourceFile).mtimeMs / 1000);
    fs.copyFileSync(sourceFile, indexFile);
    fs.utimesSync(indexFile, indexSeconds, indexSeconds);
  });
  if (unusablePaths.length === 0) return;
  yield* runGit(["update-index", "--force-remove", "-z", "--stdin"], { input: encodeNullSeparated(unusablePaths) });
});

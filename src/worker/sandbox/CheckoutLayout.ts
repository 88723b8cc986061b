// Lists the manifests and the ignored paths of a checkout.
import { constants, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import * as Effect from "effect/Effect";
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner";
import { splitNullSeparated } from "../../domain/changes/FileName.ts";
import type { GitFailed } from "../../domain/git/GitFailed.ts";
import { isCacheDirectory, isGeneratedFile, isManifest } from "../../domain/sandbox/BuildFiles.ts";
import type { CheckoutLayout, FileEntry } from "../../domain/sandbox/MountPlan.ts";
import { runGitProcess } from "../../platform/GitProcess.ts";
import { isCheckoutRoot } from "../../platform/GitRepository.ts";
import { lstatPath } from "../../shared/Paths.ts";

/** Outside Git, the depth to which manifests are searched, and the names that stand in for ignore rules. */
const MAX_SEARCH_DEPTH = 3;
const OUTPUT_DIRECTORY_NAME = /[/\\](dist|build|out|target|coverage|venv)$/;

/** The regular files and directories in `directory`. Empty if it cannot be read. */
export const readDirectory = (directory: string): Array<FileEntry> => {
  try {
    return readdirSync(directory, { withFileTypes: true })
      .filter((entry) => entry.isFile() || entry.isDirectory())
      .map((entry) => ({ path: join(directory, entry.name), isDirectory: entry.isDirectory() }));
  } catch {
    return [];
  }
};

export const mergeLayouts = (layouts: ReadonlyArray<CheckoutLayout>): CheckoutLayout => ({
  repositories: layouts.flatMap(({ repositories }) => repositories),
  manifests: layouts.flatMap(({ manifests }) => manifests),
  ignoredDirectories: layouts.flatMap(({ ignoredDirectories }) => ignoredDirectories),
  generatedFiles: layouts.flatMap(({ generatedFiles }) => generatedFiles),
});

const isOutputDirectory = (path: string): boolean => isCacheDirectory(path) || OUTPUT_DIRECTORY_NAME.test(path);

const listEntries = (directory: string, depth: number): Array<FileEntry> =>
  readDirectory(directory).flatMap((entry) =>
    entry.isDirectory && depth < MAX_SEARCH_DEPTH && !isOutputDirectory(entry.path)
      ? listEntries(entry.path, depth + 1)
      : [entry],
  );

const readPlainLayout = (root: string): CheckoutLayout => {
  const entries = listEntries(root, 0);
  const files = entries.filter(({ isDirectory }) => !isDirectory).map(({ path }) => path);
  return {
    repositories: [root],
    manifests: files.filter(isManifest),
    ignoredDirectories: entries.flatMap(({ path, isDirectory }) =>
      isDirectory && isOutputDirectory(path) ? path : [],
    ),
    generatedFiles: files.filter(isGeneratedFile),
  };
};

/** Compilers for C and Go give a program no file extension. */
const isCompiledProgram = (path: string): boolean =>
  !/\.[^/]*$/.test(path) && ((lstatPath(path)?.mode ?? 0) & constants.S_IXUSR) !== 0;

export const readCheckoutLayout = Effect.fnUntraced(function* (
  root: string,
): Effect.fn.Return<CheckoutLayout, GitFailed, ChildProcessSpawner> {
  if (!isCheckoutRoot(root)) return readPlainLayout(root);
  const listFiles = (options: ReadonlyArray<string>): Effect.Effect<Array<string>, GitFailed, ChildProcessSpawner> =>
    Effect.map(runGitProcess(root, ["ls-files", "-z", "--others", "--exclude-standard", ...options]), (output) =>
      splitNullSeparated(output.toString()),
    );
  const [records, ignoredNames] = yield* Effect.all([listFiles(["--stage"]), listFiles(["--ignored", "--directory"])], {
    concurrency: 2,
  });
  const toPath = (record: string): string => resolve(root, record.replace(/^\d{6} \w+ \d\t/, ""));
  const nestedRoots = records
    .filter((record) => record.startsWith("160000 ") || record.endsWith("/"))
    .map(toPath)
    .filter((path) => path !== root && lstatPath(path)?.isDirectory() && isCheckoutRoot(path));
  const layout: CheckoutLayout = {
    repositories: [root],
    manifests: records
      .map((record) => record.slice(record.indexOf("\t") + 1))
      .filter(isManifest)
      .map(toPath),
    ignoredDirectories: ignoredNames.filter((name) => name.endsWith("/")).map(toPath),
    generatedFiles: ignoredNames
      .filter((name) => !name.endsWith("/"))
      .map(toPath)
      .filter((path) => isGeneratedFile(path) || isCompiledProgram(path)),
  };
  return mergeLayouts([layout, ...(yield* Effect.forEach(new Set(nestedRoots), readCheckoutLayout))]);
});

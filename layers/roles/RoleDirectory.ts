import { readdirSync } from "node:fs";
import { basename, sep } from "node:path";
import * as Effect from "effect/Effect";
import * as Result from "effect/Result";
import {
  makeInvalidDefinition,
  type RoleDefinition,
  parseAgentFile,
  type RoleSource,
} from "../../src/domain/roles/AgentFile.ts";
import { BadFile, getErrorMessage } from "../../src/domain/Errors.ts";
import { makeFileCache } from "../../src/platform/FileCache.ts";
import { mapInSlices } from "../../src/platform/TimeSlices.ts";
import { resolveRealPath, statPath } from "../../src/shared/Paths.ts";

/** Bounds the traversal of a directory that links to a large tree, such as a home directory. */
const MAX_ENTRIES = 20_000;

/** The Markdown files under a directory, and an error for each unreadable directory. Each real directory is visited once. */
const listMarkdownFiles = (root: string): Array<string | BadFile> => {
  const results: Array<string | BadFile> = [];
  const visited = new Set<string>();
  const directories = [root];
  let entryCount = 0;
  for (const directory of directories) {
    const realPath = resolveRealPath(directory);
    if (visited.has(realPath)) continue;
    visited.add(realPath);
    try {
      for (const entry of readdirSync(directory, { withFileTypes: true })) {
        if (++entryCount > MAX_ENTRIES) {
          const problem = `It holds over ${MAX_ENTRIES} files and directories, and the rest were not read.`;
          return [...results, new BadFile({ file: root, problem, fix: "Keep only agent files in it." })];
        }
        if (entry.name.startsWith(".") || entry.name === "node_modules") continue;
        const path = directory + sep + entry.name;
        if (entry.isSymbolicLink() ? statPath(path)?.isDirectory() : entry.isDirectory()) directories.push(path);
        else if (/\.md$/i.test(entry.name)) results.push(path);
      }
    } catch (cause) {
      const problem = `This directory cannot be read (${getErrorMessage(cause)}).`;
      results.push(new BadFile({ file: directory, problem, fix: "Check its permissions." }));
    }
  }
  return results;
};

/** Claude Code ignores a file without front matter, which here would be a role with every tool. */
const isDocumentation = ({ lacksFrontMatter, isClaudeFormat, file }: RoleDefinition): boolean =>
  lacksFrontMatter === true && (isClaudeFormat || /^readme\b/i.test(basename(file)));

export type DirectoryReader = (directory: string) => Effect.Effect<Array<RoleDefinition>>;

/** Reads the directories of one kind of source, parsing only the files that changed. */
export const makeDirectoryReader = (source: Omit<RoleSource, "file">): DirectoryReader => {
  const readFile = makeFileCache((file, text) => Result.succeed(parseAgentFile({ ...source, file }, text)));
  const toInvalidDefinition = (error: BadFile): RoleDefinition =>
    makeInvalidDefinition({ ...source, file: error.file }, error);
  const readDefinition = (file: string): RoleDefinition =>
    Result.getOrElse(readFile(file), toInvalidDefinition) ??
    toInvalidDefinition(
      new BadFile({ file, problem: "It links to a file that does not exist.", fix: "Fix the symlink or remove it." }),
    );
  return Effect.fnUntraced(function* (directory) {
    if (!statPath(directory)?.isDirectory()) return [];
    const definitions = yield* mapInSlices(listMarkdownFiles(directory), (entry) =>
      typeof entry === "string" ? readDefinition(entry) : toInvalidDefinition(entry),
    );
    return definitions.filter((definition) => !isDocumentation(definition));
  });
};

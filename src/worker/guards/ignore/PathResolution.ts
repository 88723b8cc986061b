// Resolves the paths in a tool call or a tool result to entries on disk.
import { resolve } from "node:path";
import type { ExtensionToolContext } from "@earendil-works/pi-coding-agent";
import { lstatPath } from "../../../shared/Paths.ts";
import type { Pi } from "../../../platform/PiModules.ts";

export const hasEntry = (path: string): boolean => lstatPath(path) !== undefined;

/** Pi's file tools read nothing from their context but `cwd`. */
export const makeToolContext = (cwd: string): ExtensionToolContext => ({ cwd }) as ExtensionToolContext;

/**
 * The absolute path that Pi's tool would open for this argument. Pi's versions accept different spellings, so the
 * tool is run with operations that only record the path. `ls` resolves its directory as `grep` and `find` do.
 */
export const resolveToolPath = async (Pi: Pi, tool: string, cwd: string, path: string): Promise<string> => {
  const attemptedPaths: Array<string> = [];
  const recordAttempt = (candidate: string): Promise<never> => {
    attemptedPaths.push(candidate);
    return Promise.reject(Object.assign(new Error("absent"), { code: "ENOENT" }));
  };
  const probe =
    tool === "read"
      ? Pi.createReadToolDefinition(cwd, { operations: { access: recordAttempt, readFile: recordAttempt } })
      : Pi.createLsToolDefinition(cwd, {
          operations: { exists: recordAttempt, stat: recordAttempt, readdir: recordAttempt },
        });
  const failure = await probe
    .execute("", { path }, undefined, undefined, makeToolContext(cwd))
    .catch((e: unknown) => e);
  const resolvedPath = attemptedPaths.find(hasEntry) ?? attemptedPaths[0];
  if (resolvedPath === undefined) throw failure;
  return resolvedPath;
};

/** How an extension's tool might resolve `path`: literally, or without the `@` of a file mention. */
export const listAlternativePaths = (cwd: string, path: string): Array<string> =>
  [path, path.trim().replace(/^@/, "")].map((spelling) => resolve(cwd, spelling)).filter(hasEntry);

const MAX_WORDS_IN_A_PATH = 6;

/** Existing entries that free text names, by absolute path or relative to one of `directories`. */
export const findMentionedPaths = (text: string, directories: ReadonlyArray<string>): Array<string> => {
  const names = new Set<string>();
  for (const phrase of text.replaceAll("\\\\", "\\").split(/["`\n\t]|:(?![/\\])/)) {
    const words = phrase.split(" ");
    words.forEach((word, lastIndex) => {
      if (!/[./\\]/.test(word)) return;
      for (let firstIndex = lastIndex; firstIndex >= 0 && lastIndex - firstIndex < MAX_WORDS_IN_A_PATH; firstIndex--) {
        const name = words.slice(firstIndex, lastIndex + 1).join(" ");
        names.add(name).add(name.replace(/^['([]+|['\]),;.]+$/g, ""));
      }
    });
  }
  return directories.flatMap((directory) => [...names].map((name) => resolve(directory, name))).filter(hasEntry);
};

// Resolves and validates the paths in a spawn request.
import { dirname } from "node:path";
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import type { PlatformError } from "effect/PlatformError";
import { Refused } from "../../src/domain/Errors.ts";
import type { Run } from "../../src/domain/Run.ts";
import { expandPath, listAncestors } from "../../src/shared/Paths.ts";
import { truncateLine } from "../../src/shared/Text.ts";

type PathResolution = Effect.Effect<string, Refused, FileSystem.FileSystem>;

/** Undefined if `path` does not exist. Fails if it is inaccessible, or below a file. */
const findFileType = Effect.fnUntraced(function* (path: string) {
  const fs = yield* FileSystem.FileSystem;
  return yield* fs.stat(path).pipe(
    Effect.map(({ type }) => type),
    Effect.catchReason("PlatformError", "NotFound", () => Effect.undefined),
  );
});

const isDirectory = (path: string): Effect.Effect<boolean, PlatformError, FileSystem.FileSystem> =>
  Effect.map(findFileType(path), (type) => type === "Directory");

/** Whether `path` is a file, or its nearest existing ancestor is a directory. */
const canBeFile = Effect.fnUntraced(function* (path: string) {
  const type = yield* findFileType(path);
  if (type !== undefined) return type === "File";
  for (const ancestor of listAncestors(dirname(path))) {
    const ancestorType = yield* findFileType(ancestor);
    if (ancestorType !== undefined) return ancestorType === "Directory";
  }
  return false;
});

/** Makes `input` absolute. Fails with `error` unless the result is well-formed, accessible and passes `isValid`. */
const resolvePath = (
  input: string,
  baseDirectory: string,
  isValid: (path: string) => Effect.Effect<boolean, PlatformError, FileSystem.FileSystem>,
  error: Pick<Refused, "problem" | "fix">,
): PathResolution =>
  Effect.try(() => expandPath(input, baseDirectory)).pipe(
    Effect.tap((path) => Effect.filterOrFail(isValid(path), (valid) => valid)),
    Effect.mapError(() => new Refused(error)),
  );

export const resolveCwd = (cwd: string, parentCwd: string): PathResolution =>
  resolvePath(cwd, parentCwd, isDirectory, {
    problem: `The cwd "${truncateLine(cwd, 200)}" is not a directory.`,
    fix: `Give one that exists, or leave cwd out to use ${parentCwd}.`,
  });

export const resolveSourceCwd = ({ subagentId, cwd }: Run, parentCwd: string): PathResolution =>
  resolvePath(cwd, parentCwd, isDirectory, {
    problem: `The directory of subagent ${subagentId} is gone: ${truncateLine(cwd, 200)}.`,
    fix: "Give a cwd to resume in another directory.",
  });

export const resolveFindingsPath = (findingsPath: string, cwd: string): PathResolution =>
  resolvePath(findingsPath, cwd, canBeFile, {
    problem: `The findingsPath "${truncateLine(findingsPath, 200)}" cannot be a file.`,
    fix: "Name a Markdown file, or leave findingsPath out.",
  });

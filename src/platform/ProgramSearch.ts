// Finds executables on PATH without running a shell.
import { accessSync, constants } from "node:fs";
import { delimiter, dirname, isAbsolute, join } from "node:path";
import * as Result from "effect/Result";
import { statPath } from "../shared/Paths.ts";

export const isFile = (path: string): boolean => statPath(path)?.isFile() === true;

const isExecutable = (path: string): boolean =>
  isFile(path) && Result.isSuccess(Result.try(() => accessSync(path, constants.X_OK)));

/** Omits relative entries, through which the working directory could supply the executable. */
export const listPathDirectories = (): Array<string> =>
  (process.env.PATH ?? "").split(delimiter).filter((directory) => isAbsolute(directory));

/** Searches PATH, then `extraDirectories`. */
export const findProgram = (name: string, extraDirectories: ReadonlyArray<string> = []): string | undefined =>
  [...listPathDirectories(), ...extraDirectories]
    .map((directory) => join(directory, process.platform === "win32" ? `${name}.exe` : name))
    .find(isExecutable);

/**
 * The absolute path of a program. Given a bare name, Windows searches the working directory first, so a repository
 * could supply the executable. A program that is not installed gets a path that fails to start with ENOENT.
 */
export const resolveProgram = (name: string): string =>
  isAbsolute(name) ? name : (findProgram(name) ?? join(dirname(process.execPath), "not-installed", name));

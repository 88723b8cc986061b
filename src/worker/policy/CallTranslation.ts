// Translates a subagent's tool call into the equivalent call of its parent, which is what policy extensions judge.
import { isAbsolute, join, relative } from "node:path";
import * as Predicate from "effect/Predicate";
import type { SessionPolicy } from "../../domain/policy/SessionPolicy.ts";
import { expandPath, isInside, resolveRealPath } from "../../shared/Paths.ts";
import { quotePowerShellString, quoteShellWord } from "../../shared/ShellQuoting.ts";
import { LENS_TOOLS, READ_TOOLS, SHELL_TOOLS, WRITE_TOOLS } from "../../shared/ToolNames.ts";
import { isListingTool } from "../guards/ignore/Listing.ts";

export type ToolInput = Record<string, unknown>;

export interface Directories {
  /** The parent's working directory. */
  readonly project: string;
  /** The subagent's working directory. */
  readonly cwd: string;
  readonly worktree: SessionPolicy["worktree"];
}

export interface Translation {
  /** The parent's equivalent input. Extensions may modify it in place. */
  readonly input: ToolInput;
  /** Another equivalent that must be allowed too. Modifications of it are discarded. */
  readonly secondInput?: ToolInput | undefined;
  /** What `secondInput` prepends to a command. */
  readonly commandPrefix?: string | undefined;
  /** Returns the input to execute, with the modifications of `input`. */
  readonly getExecutedInput: () => ToolInput;
}

/** In any other tool, `path` may name something else, such as a file in a remote repository. */
const FILE_TOOLS = [...READ_TOOLS, ...WRITE_TOOLS, ...LENS_TOOLS];
const PATH_FIELDS = ["path", "paths"];

const rebasePath = (path: string, from: string, to: string): string =>
  isInside(path, from) ? join(to, relative(from, path)) : path;

const toMainCheckoutPath = ({ worktree }: Directories, path: string): string =>
  worktree ? rebasePath(path, worktree.path, worktree.repo) : path;

export const toWorktreePath = ({ worktree }: Directories, path: string): string =>
  worktree ? rebasePath(path, worktree.repo, worktree.path) : path;

const mapPaths = (input: ToolInput, transform: (path: string) => string): ToolInput => {
  const mapValue = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(mapValue);
    return Predicate.isString(value) ? transform(value) : value;
  };
  return Object.fromEntries(
    Object.entries(input).map(([key, value]) => [key, PATH_FIELDS.includes(key) ? mapValue(value) : value]),
  );
};

/** Some rules match a path as it is written, so a relative path stays relative if it is in the project. */
const formatPath = (project: string, path: string, isRelative: boolean): string =>
  isRelative && isInside(path, project) ? relative(project, path).replace(/^(?=[~@]|$)/, "./") : path;

const translatePaths = (directories: Directories, toolName: string, original: ToolInput): Translation => {
  const { project, cwd } = directories;
  const mapLocalPaths = (input: ToolInput, transform: (path: string) => string): ToolInput =>
    mapPaths(input, (path) => (FILE_TOOLS.includes(toolName) || isAbsolute(path) ? transform(path) : path));
  const written = isListingTool(toolName) && !original.path ? { ...original, path: "." } : original;

  /** By the path that the extensions saw, and by its real path, which a sandbox may substitute for it. */
  const actualPaths = new Map<string, string>();
  let isInWorktree = false;
  let hasDifferentSymlink = false;
  const input = mapLocalPaths(structuredClone(written), (path) => {
    const actualPath = expandPath(path, cwd);
    const equivalentPath = toMainCheckoutPath(directories, actualPath);
    const realEquivalentPath = resolveRealPath(equivalentPath);
    actualPaths.set(realEquivalentPath, actualPath).set(equivalentPath, actualPath);
    isInWorktree ||= equivalentPath !== actualPath;
    hasDifferentSymlink ||= toMainCheckoutPath(directories, resolveRealPath(actualPath)) !== realEquivalentPath;
    return FILE_TOOLS.includes(toolName) ? formatPath(project, equivalentPath, !isAbsolute(path)) : equivalentPath;
  });
  return {
    input,
    // An extension resolves the main checkout's symlinks, so it cannot see where the worktree's lead.
    secondInput: hasDifferentSymlink
      ? mapLocalPaths(structuredClone(written), (path) =>
          toMainCheckoutPath(directories, resolveRealPath(expandPath(path, cwd))),
        )
      : undefined,
    getExecutedInput: () =>
      mapLocalPaths(input, (path) => {
        const judgedPath = expandPath(path, project);
        return actualPaths.get(judgedPath) ?? (isInWorktree ? toWorktreePath(directories, judgedPath) : judgedPath);
      }),
  };
};

/** Replaces `from` wherever it is a whole path, or the leading directories of one. */
const replaceDirectory = (command: string, from: string, to: string): string =>
  command.replace(new RegExp(String.raw`(?<![\w./-])${RegExp.escape(from)}(?![\w.-])`, "g"), () => to);

/** A prefix that runs the rest of a command line in `directory`, or not at all. */
export const formatDirectoryChange = (toolName: string, directory: string): string =>
  toolName === "powershell"
    ? `Set-Location -LiteralPath ${quotePowerShellString(directory)} -ErrorAction Stop; `
    : `cd ${quoteShellWord(directory)} || exit; `;

/**
 * A command is judged as it is written, for rules that match its start. In another directory than the parent's it is
 * also judged after a `cd`, for rules that resolve its paths.
 */
const translateCommand = (directories: Directories, toolName: string, original: ToolInput): Translation => {
  const { project, cwd, worktree } = directories;
  const written = String(original.command);
  const command = worktree ? replaceDirectory(written, worktree.path, worktree.repo) : written;
  const directory = toMainCheckoutPath(directories, cwd);
  const commandPrefix =
    toolName === "bash" ? `cd ${quoteShellWord(directory)} && ` : formatDirectoryChange(toolName, directory);
  const input = { ...original, command };
  const restoreCommand = (): string => {
    if (input.command === command) return written;
    return worktree ? replaceDirectory(input.command, worktree.repo, worktree.path) : input.command;
  };
  return {
    input,
    secondInput: directory === project ? undefined : { ...original, command: commandPrefix + command },
    commandPrefix,
    getExecutedInput: () => ({ ...input, command: restoreCommand() }),
  };
};

/** Throws for a malformed `file:` URL. */
export const translateCall = (directories: Directories, toolName: string, input: ToolInput): Translation => {
  if (directories.cwd === directories.project) {
    const copy = { ...input };
    return { input: copy, getExecutedInput: () => copy };
  }
  return (SHELL_TOOLS.includes(toolName) ? translateCommand : translatePaths)(directories, toolName, input);
};

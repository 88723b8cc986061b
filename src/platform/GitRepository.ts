// Locates checkouts and their Git directories without starting Git. All paths are real paths.
import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { listAncestors, resolveRealPath, statPath } from "../shared/Paths.ts";

export const isCheckoutRoot = (directory: string): boolean =>
  existsSync(join(directory, ".git", "HEAD")) || statPath(join(directory, ".git"))?.isFile() === true;

/** The root of the innermost checkout that contains `path`. */
export const findCheckoutRoot = (path: string): string | undefined => listAncestors(path).find(isCheckoutRoot);

/** `<root>/.git`, or the directory that this file names in a linked worktree or a submodule. */
export const getGitDirectory = (root: string): string => {
  const dotGitPath = join(root, ".git");
  try {
    return resolveRealPath(
      resolve(
        root,
        readFileSync(dotGitPath, "utf8")
          .replace(/^gitdir:/, "")
          .trim(),
      ),
    );
  } catch {
    return resolveRealPath(dotGitPath);
  }
};

/** The Git directory that all worktrees of a repository share. Those of its submodules are inside it. */
export const getCommonDirectory = (root: string): string =>
  getGitDirectory(root).replace(/[/\\]worktrees[/\\][^/\\]+$/, "");

// Lists the files that determine the answers of `git check-ignore`, so that a change to any of them can be detected.
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import * as Effect from "effect/Effect";
import { runGitProcess } from "../../../platform/GitProcess.ts";
import { getCommonDirectory, getGitDirectory } from "../../../platform/GitRepository.ts";
import { expandPath, isInside, listAncestors, statPath } from "../../../shared/Paths.ts";

/** One entry of `git config --list --show-origin -z`. */
const CONFIG_ENTRY = /(file:)?([^\0]*)\0([^\0\n]*)\n?([^\0]*)\0/gy;
const INCLUDE_KEY = /^include(if\..*)?\.path$/s;

/** The configuration and exclude files that Git reads once, at start-up. Those that do not exist yet are included. */
export const listStartupFiles = Effect.fnUntraced(function* (checkout: string) {
  const { GIT_CONFIG_GLOBAL, GIT_CONFIG_SYSTEM, XDG_CONFIG_HOME } = process.env;
  const userDirectory = join(XDG_CONFIG_HOME || join(homedir(), ".config"), "git");
  const files = [
    GIT_CONFIG_SYSTEM ?? "/etc/gitconfig",
    GIT_CONFIG_GLOBAL ?? join(homedir(), ".gitconfig"),
    ...["config", "ignore"].map((name) => join(userDirectory, name)),
    ...["config", "info/exclude"].map((name) => join(getCommonDirectory(checkout), name)),
    // `includeIf "onbranch:..."` depends on HEAD.
    ...["config.worktree", "HEAD"].map((name) => join(getGitDirectory(checkout), name)),
  ];
  const config = yield* runGitProcess(checkout, ["config", "--list", "--show-origin", "-z"]);
  for (const [, filePrefix, origin = "", key = "", value = ""] of config.toString().matchAll(CONFIG_ENTRY)) {
    const originFile = resolve(checkout, origin);
    if (filePrefix !== undefined) files.push(originFile);
    if (INCLUDE_KEY.test(key)) files.push(expandPath(value, dirname(originFile)));
    if (key === "core.excludesfile") files.push(expandPath(value, checkout));
  }
  // The last two detect a checkout that was replaced.
  return [...new Set(files), checkout, join(checkout, ".git")];
});

/** The `.gitignore` files in `checkout` that can apply to `paths`. */
export const listGitignoreFiles = (checkout: string, paths: ReadonlyArray<string>): Array<string> => {
  const parents = new Set(paths.map((path) => dirname(path)));
  const directories = new Set([...parents].flatMap(listAncestors));
  return [...directories].flatMap((directory) => (isInside(directory, checkout) ? join(directory, ".gitignore") : []));
};

/** A regular file's identity and content, or another entry's identity. Timestamps could miss an edit within one tick. */
export const readFileVersion = (path: string): string => {
  const stats = statPath(path);
  if (stats === undefined) return "absent";
  const identity = `${stats.dev}:${stats.ino}:${stats.mode}`;
  try {
    return stats.isFile() ? `${identity}:${readFileSync(path, "latin1")}` : identity;
  } catch {
    return identity;
  }
};

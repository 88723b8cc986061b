import { existsSync } from "node:fs";
import { join } from "node:path";
import * as Effect from "effect/Effect";
import type { Git } from "../../services/Git.ts";
import type { GitFailed } from "../../src/domain/git/GitFailed.ts";
import { isCheckoutRoot } from "../../src/platform/GitRepository.ts";
import { findCommit, getNoHookArgs, listGitlinks, runGit } from "./GitCommands.ts";

/** `--shared` reads the objects of `source` in place, so that no object is copied or hard-linked. */
const cloneRepository = Effect.fnUntraced(function* (source: string, destination: string, commit: string) {
  const cloneArgs = ["clone", "--quiet", "--shared", "--no-checkout", "--origin=origin", "--", source, destination];
  yield* runGit(source, ["-c", "protocol.file.allow=always", ...cloneArgs]);
  yield* runGit(destination, [...getNoHookArgs(destination), "checkout", "--quiet", "--detach", commit, "--"]);
  // Otherwise a push would change the user's submodule.
  const url = yield* runGit(source, ["config", "remote.origin.url"], { acceptedExitCodes: [1] });
  yield* runGit(destination, [
    "config",
    ...(url ? ["--", "remote.origin.url", url] : ["--unset", "remote.origin.url"]),
  ]);
});

/**
 * Checks out the submodules of `destination` from those of `source`, recursively and with no network access. Returns
 * the paths of those that `source` lacks, or whose commit it lacks.
 */
export const checkOutSubmodules = Effect.fnUntraced(function* (
  source: string,
  destination: string,
): Effect.fn.Return<Array<string>, GitFailed, Git> {
  const missingPaths: Array<string> = [];
  for (const [path, commit] of yield* listGitlinks(destination)) {
    const [from, to] = [join(source, path), join(destination, path)];
    // A sparse checkout has no directory for a submodule outside its cone.
    if (!existsSync(to) || isCheckoutRoot(to)) continue;
    if (isCheckoutRoot(from) && (yield* findCommit(from, commit)) !== undefined) {
      yield* cloneRepository(from, to, commit);
      missingPaths.push(...(yield* checkOutSubmodules(from, to)).map((innerPath) => `${path}/${innerPath}`));
    } else {
      missingPaths.push(path);
    }
  }
  return missingPaths;
});

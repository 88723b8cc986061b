// Replaces each Git alias in a script with the Git commands that it runs.
import { existsSync } from "node:fs";
import * as Effect from "effect/Effect";
import { findGitInvocations, formatNestedScript, type GitInvocation } from "../../../src/domain/git/GitInvocation.ts";
import { findCheckoutRoot } from "../../../src/platform/GitRepository.ts";
import { type GuardContext, QUERY_OPTIONS } from "./GuardContext.ts";

/** Git ignores an alias that has the name of one of its commands. Any other name costs a Git process. */
const COMMON_SUBCOMMANDS = new Set(
  `add am apply bisect blame branch cat-file check-ignore checkout checkout-index cherry-pick clean clone commit config
  describe diff fetch filter-branch gc grep init log ls-files ls-tree merge merge-base mv prune pull push read-tree
  rebase reflog remote reset restore rev-list rev-parse revert rm shortlog show stage stash status submodule switch
  symbolic-ref tag update-ref worktree`.split(/\s+/),
);
/** Also ends a cycle of aliases. */
const MAX_LOOKUP_COUNT = 32;

/** Empty if `subcommand` is not an alias. */
const readAlias = ({ git, cwd }: GuardContext, { directory, subcommand }: GitInvocation): Effect.Effect<string> => {
  const configDirectory = directory !== undefined && existsSync(directory) ? directory : cwd;
  const query = git.runCommand(configDirectory, ["config", "--get", `alias.${subcommand}`], QUERY_OPTIONS);
  return Effect.orElseSucceed(query, () => "");
};

/** The Git commands of `script` in order. Undefined if it is nested too deeply, or needs too many lookups. */
export const resolveGitInvocations = Effect.fnUntraced(function* (context: GuardContext, script: string) {
  const { cwd, home } = context;
  const resolved: Array<GitInvocation> = [];
  const pending = findGitInvocations(script, { cwd, home, exists: existsSync })?.toReversed();
  if (pending === undefined) return undefined;
  let lookupCount = 0;
  for (let invocation = pending.pop(); invocation !== undefined; invocation = pending.pop()) {
    const { directory, subcommand, args } = invocation;
    const mayBeAlias = subcommand !== undefined && !COMMON_SUBCOMMANDS.has(subcommand);
    if (mayBeAlias && ++lookupCount > MAX_LOOKUP_COUNT) return undefined;
    const alias = mayBeAlias ? yield* readAlias(context, invocation) : "";
    if (alias === "") {
      resolved.push(invocation);
      continue;
    }
    // A shell alias runs in the root of the checkout.
    const isShellAlias = alias.startsWith("!");
    const expansion = findGitInvocations(
      formatNestedScript(isShellAlias ? alias.slice(1).trim() : `git ${alias.trim()}`, args),
      {
        cwd: isShellAlias ? directory && (findCheckoutRoot(directory) ?? directory) : directory,
        home,
        exists: existsSync,
      },
    );
    if (expansion === undefined) return undefined;
    pending.push(...expansion.toReversed());
  }
  return resolved;
});

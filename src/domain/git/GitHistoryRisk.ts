// Classifies what a Git command could do to commits, refs, the index and an operation in progress.
import { type GitArguments, type Pathspecs, toPathspecs } from "./GitArguments.ts";
import type { Word } from "./GitInvocation.ts";

/** Commits or drops the staged changes under `paths`. */
export interface IndexRisk {
  readonly _tag: "Index";
  readonly action: "commit" | "unstage";
  readonly paths: Pathspecs;
}

export type HistoryRisk =
  | IndexRisk
  /** Continues or ends a merge, a rebase, a cherry-pick, a revert or `git am`, if one is in progress. */
  | { readonly _tag: "Operation" }
  /** Takes the commits after `base` off the current branch. If `base` is a commit, `impliedRisks` apply too. */
  | { readonly _tag: "Rewrite"; readonly base: Word; readonly impliedRisks?: ReadonlyArray<HistoryRisk> }
  /** Deletes, renames or overwrites a ref, given by its full name or as `HEAD`. With `isRemote`, in a remote. */
  | { readonly _tag: "Ref"; readonly ref: Word; readonly isRemote?: boolean }
  /** Deletes the means of recovering lost commits, or rewrites any number of refs. */
  | { readonly _tag: "Purge" };

const OPERATION: HistoryRisk = { _tag: "Operation" };
const PURGE: HistoryRisk = { _tag: "Purge" };
const SEQUENCER_OPTIONS = ["--abort", "--quit", "--skip", "--continue", "--edit-todo"];

const makeUnstageRisk = (paths: Pathspecs): IndexRisk => ({ _tag: "Index", action: "unstage", paths });

const makeRefRisk = (name: Word, prefix = "refs/heads/"): Extract<HistoryRisk, { _tag: "Ref" }> => ({
  _tag: "Ref",
  ref: name === undefined || name === "HEAD" || name.startsWith("refs/") ? name : prefix + name,
});

const findResetRisks = ({ hasOption, operands, files }: GitArguments): Array<HistoryRisk> => {
  if (files?.length) return [makeUnstageRisk(toPathspecs(files))];
  if (operands.length > 1) return [makeUnstageRisk(toPathspecs(operands))];
  const impliedRisks = hasOption("--soft") ? [OPERATION] : [OPERATION, makeUnstageRisk(undefined)];
  if (operands.length === 0) return impliedRisks;
  // The operand is a commit or a path.
  return [{ _tag: "Rewrite", base: operands[0], impliedRisks }, makeUnstageRisk(toPathspecs(operands))];
};

const findBranchRisks = ({ hasOption, operands, files = [] }: GitArguments): Array<HistoryRisk> => {
  const names = [...operands, ...files];
  if (hasOption("-r", "--remotes")) return [];
  if (hasOption("-d", "-D", "--delete")) return names.map((name) => makeRefRisk(name));
  if (hasOption("-m", "-M", "--move"))
    return (names.length === 1 ? ["HEAD", ...names] : names).map((name) => makeRefRisk(name));
  if (hasOption("-c", "-C", "--copy")) return names.slice(-1).map((name) => makeRefRisk(name));
  return hasOption("-f", "--force") ? names.slice(0, 1).map((name) => makeRefRisk(name)) : [];
};

const getDestination = (refspec: Word): Word => refspec?.replace(/^.*:|^\+/, "");

const findPushRisks = ({ hasOption, operands }: GitArguments): Array<HistoryRisk> => {
  if (hasOption("-n")) return [];
  const isForced = hasOption("-f", "--force", "--force-with-lease", "-d", "--delete");
  if (hasOption("--mirror", "--prune") || (isForced && hasOption("--all", "--tags"))) return [PURGE];
  const refspecs = operands.length > 1 ? operands.slice(1) : ["HEAD"];
  return refspecs
    .filter((refspec) => isForced || /^[+:]/.test(refspec ?? ""))
    .map((refspec) => ({ ...makeRefRisk(getDestination(refspec)), isRemote: true }));
};

const findFetchRisks = ({ hasOption, operands }: GitArguments): Array<HistoryRisk> =>
  operands
    .slice(1)
    .filter((refspec) => refspec?.includes(":") && (refspec.startsWith("+") || hasOption("-f", "--force")))
    .map((refspec) => makeRefRisk(getDestination(refspec)));

export const findHistoryRisks = (subcommand: string, parsed: GitArguments): Array<HistoryRisk> => {
  const { hasOption, operands, files = [] } = parsed;
  const pathArguments = [...operands, ...files];
  const includeIf = (condition: boolean, ...risks: Array<HistoryRisk>): Array<HistoryRisk> => (condition ? risks : []);
  switch (subcommand) {
    case "reset":
      return findResetRisks(parsed);
    case "restore":
      return includeIf(hasOption("-S", "--staged"), makeUnstageRisk(toPathspecs(pathArguments)));
    case "rm":
      return includeIf(hasOption("--cached") && !hasOption("-n"), makeUnstageRisk(toPathspecs(pathArguments)));
    case "read-tree":
      return includeIf(!hasOption("-n", "--index-output"), makeUnstageRisk(undefined));
    case "commit": {
      const commitsIndex = hasOption("-i", "--include") || (pathArguments.length === 0 && !hasOption("-o", "--only"));
      return [
        OPERATION,
        ...includeIf(hasOption("--amend"), { _tag: "Rewrite", base: "HEAD^@" }),
        ...includeIf(commitsIndex, { _tag: "Index", action: "commit", paths: undefined }),
      ];
    }
    case "rebase":
      if (hasOption(...SEQUENCER_OPTIONS)) return [OPERATION];
      if (hasOption("--show-current-patch")) return [];
      if (hasOption("--root")) return [{ _tag: "Rewrite", base: undefined }];
      return [{ _tag: "Rewrite", base: operands.length > 0 ? operands[0] : "@{u}" }];
    case "pull":
      return includeIf(hasOption("-r", "--rebase"), { _tag: "Rewrite", base: "@{u}" });
    case "merge":
    case "cherry-pick":
    case "revert":
    case "am":
      if (hasOption("--abort", "--skip")) return [OPERATION, makeUnstageRisk(undefined)];
      return includeIf(hasOption(...SEQUENCER_OPTIONS), OPERATION);
    case "branch":
      return findBranchRisks(parsed);
    case "checkout":
    case "switch":
    case "worktree":
      return parsed.listValues("-B", "-C", "--force-create").map((name) => makeRefRisk(name));
    case "tag": {
      const names = hasOption("-d", "--delete") ? operands : operands.slice(0, hasOption("-f", "--force") ? 1 : 0);
      return names.map((name) => makeRefRisk(name, "refs/tags/"));
    }
    case "update-ref":
      return [makeRefRisk(operands[0])];
    case "push":
      return findPushRisks(parsed);
    case "fetch":
      return findFetchRisks(parsed);
    case "reflog":
      return includeIf(["expire", "delete", "drop"].includes(operands[0] ?? ""), PURGE);
    case "gc":
      return includeIf(hasOption("--prune"), PURGE);
    case "prune":
    case "filter-branch":
    case "filter-repo":
      return includeIf(!hasOption("-n", "--analyze"), PURGE);
    default:
      return [];
  }
};

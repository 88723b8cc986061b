// Classifies what a Git command could do to another author's work, from its arguments alone.
import { type GitArguments, parseArguments, type Pathspecs, toPathspecs } from "./GitArguments.ts";
import { findHistoryRisks, type HistoryRisk } from "./GitHistoryRisk.ts";
import type { GitInvocation, Word } from "./GitInvocation.ts";

/** Discards or stages the uncommitted edits of `files` under `paths`. */
export interface EditRisk {
  readonly _tag: "Discard" | "Stage";
  readonly files: "tracked" | "untracked" | "all";
  readonly paths: Pathspecs;
}

export type GitCommandRisk =
  /** Changes the stash, which all worktrees of a repository share. */
  | { readonly _tag: "Stash" }
  /**
   * Leaves the branch, unless it is on `to` already; `isForced` then discards every edit.
   * With `mayBePath`, `to` may name a file to restore instead.
   */
  | { readonly _tag: "Switch"; readonly to?: Word; readonly mayBePath?: boolean; readonly isForced?: boolean }
  /** Has an effect that `git status` cannot predict. With `isGlobal`, it also affects other checkouts. */
  | {
      readonly _tag: "Destructive";
      readonly consequence: string;
      readonly alternative: string;
      readonly isGlobal?: boolean;
    }
  /** Deletes a worktree that has no edits, with its ignored files. */
  | { readonly _tag: "RemoveWorktree"; readonly path: Word }
  | EditRisk
  | HistoryRisk;

export const makeDiscardRisk = (paths: Pathspecs, files: EditRisk["files"] = "tracked"): EditRisk => ({
  _tag: "Discard",
  files,
  paths,
});

const findCheckoutRisks = ({ hasOption, operands, files }: GitArguments): Array<GitCommandRisk> => {
  if (hasOption("-b", "-B", "--orphan", "--detach", "-d", "-t", "--track")) return [{ _tag: "Switch" }];
  // From a commit, it overwrites untracked files too.
  if (files?.length) return [makeDiscardRisk(toPathspecs(files), operands.length > 0 ? "all" : "tracked")];
  if (operands.length > 1 || hasOption("-p", "--patch", "--ours", "--theirs"))
    return [makeDiscardRisk(toPathspecs(operands), operands.length > 1 ? "all" : "tracked")];
  const isForced = hasOption("-f", "--force");
  if (operands.length === 0) return isForced ? [makeDiscardRisk(undefined)] : [];
  return [{ _tag: "Switch", to: operands[0], mayBePath: files === undefined, isForced }];
};

const findWorkingTreeRisks = (subcommand: string, parsed: GitArguments): Array<GitCommandRisk> => {
  const { hasOption, operands } = parsed;
  const pathArguments = [...operands, ...(parsed.files ?? [])];
  const paths = toPathspecs(pathArguments);
  const includeIf = (condition: boolean, risk: GitCommandRisk): Array<GitCommandRisk> => (condition ? [risk] : []);
  const firstOperand = operands[0] ?? "";
  switch (subcommand) {
    case "stash":
      if (firstOperand === "apply")
        return [
          {
            _tag: "Destructive",
            consequence: "apply stashed edits to the files",
            alternative: "Read them with `git stash show -p`.",
          },
        ];
      return includeIf(!["list", "show", "create"].includes(firstOperand), { _tag: "Stash" });
    case "reset":
      if (!hasOption("--hard", "--merge", "--keep")) return [];
      return operands.every((commit) => commit === "HEAD" || commit === "@")
        ? [makeDiscardRisk(undefined)]
        : [
            {
              _tag: "Destructive",
              consequence: "move the branch and replace every file",
              alternative: "Read old versions with `git show <commit>:<file>`.",
            },
          ];
    case "clean":
      if (hasOption("-n")) return [];
      return hasOption("-x", "-X")
        ? [
            {
              _tag: "Destructive",
              consequence: "delete ignored files, such as local settings",
              alternative: "Leave out `-x` and `-X`.",
            },
          ]
        : [makeDiscardRisk(paths, "untracked")];
    case "checkout":
      return findCheckoutRisks(parsed);
    case "switch": {
      const createsOrDetaches = hasOption("-c", "-C", "-d", "--create", "--force-create", "--detach", "--orphan");
      return [
        {
          _tag: "Switch",
          to: createsOrDetaches ? undefined : operands[0],
          isForced: hasOption("-f", "--force", "--discard-changes"),
        },
      ];
    }
    case "bisect":
      return includeIf(!["log", "view", "visualize", "terms", "help"].includes(firstOperand), { _tag: "Switch" });
    case "symbolic-ref":
      return includeIf(firstOperand === "HEAD" && operands.length > 1, {
        _tag: "Switch",
        to: operands[1]?.replace("refs/heads/", ""),
      });
    case "restore":
      return includeIf(
        pathArguments.length > 0 && (hasOption("-W", "--worktree") || !hasOption("-S", "--staged")),
        makeDiscardRisk(paths, hasOption("-s", "--source") ? "all" : "tracked"),
      );
    case "rm":
      return includeIf(hasOption("-f", "--force") && !hasOption("--cached", "-n"), makeDiscardRisk(paths));
    case "checkout-index":
      return includeIf(hasOption("-f", "--force") && !hasOption("--prefix"), makeDiscardRisk(paths));
    case "read-tree":
      return includeIf(hasOption("-u") && hasOption("--reset"), makeDiscardRisk(undefined));
    case "rebase":
      return [
        ...includeIf(hasOption("--autostash", "--abort", "--skip"), makeDiscardRisk(undefined)),
        ...includeIf(operands.length > 1, { _tag: "Switch", to: operands[1] }),
      ];
    case "merge":
    case "pull":
    case "cherry-pick":
    case "revert":
      // Their `--abort` keeps unstaged edits.
      return includeIf(hasOption("--autostash"), makeDiscardRisk(undefined));
    case "am":
      return includeIf(hasOption("--abort", "--skip"), makeDiscardRisk(undefined));
    case "worktree":
      if (!hasOption("-f", "--force"))
        return includeIf(firstOperand === "remove", { _tag: "RemoveWorktree", path: pathArguments[1] });
      return includeIf(firstOperand === "remove", {
        _tag: "Destructive",
        consequence: "delete a worktree with the edits in it",
        alternative: "Leave the worktree as it is.",
        isGlobal: true,
      });
    case "submodule":
      return includeIf(["update", "deinit"].includes(firstOperand) && hasOption("-f", "--force"), {
        _tag: "Destructive",
        consequence: "discard the edits in submodules",
        alternative: "Leave out `--force`.",
      });
    case "add":
    case "stage": {
      const files = hasOption("-u", "--update") ? "tracked" : "all";
      const hasTarget = pathArguments.length > 0 || hasOption("-A", "--all", "-u", "--update");
      return includeIf(hasTarget && !hasOption("-n", "-N", "--intent-to-add"), { _tag: "Stage", files, paths });
    }
    case "commit":
      return includeIf(hasOption("-a", "--all") || pathArguments.length > 0, {
        _tag: "Stage",
        files: "tracked",
        paths,
      });
    default:
      return [];
  }
};

export const findRisks = ({ subcommand, args }: GitInvocation): ReadonlyArray<GitCommandRisk> => {
  if (subcommand === undefined) return [];
  const parsed = parseArguments(subcommand, args);
  if (parsed.hasOption("-h", "--help", "--dry-run")) return [];
  return [...findHistoryRisks(subcommand, parsed), ...findWorkingTreeRisks(subcommand, parsed)];
};

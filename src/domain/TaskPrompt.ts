import * as Result from "effect/Result";
import type { Claim } from "./Claim.ts";
import { refuse, type Refused } from "./Errors.ts";
import { MAX_PROMPT_BYTES } from "./config/Limits.ts";
import type { TaskPrompt } from "./SpawnRequest.ts";
import { formatContractSections, type ResultContract } from "./results/ResultContract.ts";
import type { OutputContract } from "./roles/Role.ts";
import type { Worktree } from "./Run.ts";

/** The constraints of the environment that the first message must state. */
export interface PromptContext {
  readonly outputs?: ReadonlyArray<OutputContract & { readonly path: string }> | undefined;
  readonly worktree?: Worktree | undefined;
  readonly contract?: ResultContract | undefined;
  readonly claim?: Claim | undefined;
}

const formatSection = (title: string, items: ReadonlyArray<string> | undefined): Array<string> => {
  const nonBlankItems = (items ?? []).filter((item) => item.trim() !== "");
  return nonBlankItems.length === 0 ? [] : [[title, ...nonBlankItems.map((item) => `- ${item}`)].join("\n")];
};

const formatWorktreeSection = ({ path, branch, repo, leftBehind, dirty }: Worktree): string =>
  [
    "Worktree:",
    `You work in the Git worktree ${path}, on the branch ${branch}. Do not leave it, do not switch branch, and do not touch ${repo}. What you leave in it is committed for you.`,
    ...(leftBehind ? ["The main checkout has uncommitted work, which is not in this worktree."] : []),
    ...(dirty ? ["Its first commit is the user's uncommitted work. Do not amend or reset that commit."] : []),
  ].join("\n");

const formatClaimSection = ({ access, paths }: Claim): Array<string> =>
  formatSection(
    access === "write"
      ? "You may change only these paths, through the shell too. Others are editing the rest of this checkout, so leave their changes alone:"
      : "Search within these paths:",
    paths,
  );

/** The first message of a subagent. A prompt with no other field is unchanged. */
export const renderTaskPrompt = (
  task: TaskPrompt,
  { outputs, worktree, claim, contract }: PromptContext = {},
): string =>
  [
    task.prompt,
    ...formatSection("Relevant files:", task.relevantFiles),
    ...formatSection("Constraints:", task.constraints),
    ...(task.expectedOutput ? [`Expected output:\n${task.expectedOutput}`] : []),
    ...(claim ? formatClaimSection(claim) : []),
    ...formatSection(
      "Output files (write each at exactly this path):",
      outputs?.map(
        ({ path, required, description }) =>
          `${path}${required ? " (required)" : ""}${description && `: ${description}`}`,
      ),
    ),
    ...formatContractSections(contract),
    ...(worktree ? [formatWorktreeSection(worktree)] : []),
  ].join("\n\n");

/** Refuses an empty prompt, and one over `MAX_PROMPT_BYTES`. */
export const checkTaskPrompt = (task: TaskPrompt): Result.Result<void, Refused> => {
  if (!/\S/.test(task.prompt)) {
    return refuse("The prompt is empty.", "Say what the subagent should do.");
  }
  return Buffer.byteLength(renderTaskPrompt(task)) > MAX_PROMPT_BYTES
    ? refuse("The prompt is over 4 MB.", "Put the material in a file, and name the file in the prompt.")
    : Result.void;
};

// A sandboxed shell hides paths of the main checkout, and knows nothing of their copies in a worktree.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { BashToolDetails, ExtensionToolContext, ToolDefinition } from "@earendil-works/pi-coding-agent";
import type { SessionPolicy } from "../../domain/policy/SessionPolicy.ts";
import { getMessageText } from "../../shared/Messages.ts";
import { statPath } from "../../shared/Paths.ts";
import { quoteShellWord } from "../../shared/ShellQuoting.ts";
import { formatList } from "../../shared/Text.ts";

type Worktree = NonNullable<SessionPolicy["worktree"]>;

/** Prints each file of the worktree that the shell can read, and whose counterpart in the main checkout it cannot. */
const formatProbe = ({ repo, path }: Worktree): string =>
  [
    `cd ${quoteShellWord(path)} || exit 0`,
    `repo=${quoteShellWord(repo)}`,
    String.raw`find . \( -name .git -o -name node_modules \) -prune -o -type f -print | while IFS= read -r file`,
    String.raw`do [ -f "$repo/$file" ] && [ -r "$repo/$file" ] || [ ! -r "$file" ] || printf '%s\n' "$file"`,
    "done",
  ].join("; ");

/** Runs a read-only command in `shell`. Returns a reason to block it if it would expose a file that it hides. */
export const checkWorktreeShell = async (
  shell: ToolDefinition,
  context: ExtensionToolContext,
  worktree: Worktree,
): Promise<string | undefined> => {
  const result = await shell.execute("", { command: formatProbe(worktree) }, context.signal, undefined, context);
  const { fullOutputPath } = (result.details ?? {}) as BashToolDetails; // a replacement keeps the shape of Pi's details
  const output = fullOutputPath === undefined ? getMessageText(result) : await readFile(fullOutputPath, "utf8");
  const exposedFiles = output
    .split("\n")
    .filter((line) => line.startsWith("./") && statPath(join(worktree.repo, line))?.isFile())
    .map((line) => line.slice(2));
  return exposedFiles.length === 0
    ? undefined
    : `The shell cannot run in this worktree: the user's sandbox hides ${formatList(exposedFiles, 5)} in ${worktree.repo}, and would not hide the worktree's copies. Use the file tools, and say in your report that commands need a subagent without a worktree.`;
};

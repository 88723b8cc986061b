// Recognizes and explains a write that the sandbox refused.
import { formatList } from "../../shared/Text.ts";
import type { SandboxSpec } from "./SandboxSpec.ts";

/** A write fails with EROFS, and a rename or an unlink of a mount point with EBUSY. Git prints neither for its index. */
const REFUSAL_PATTERN =
  /read-only file system|resource busy|\bE(ROFS|BUSY)\b|(unable to|could not) (write (new.)?index|update HEAD)/i;

export const mentionsRefusedWrite = (output: string): boolean => REFUSAL_PATTERN.test(output);

/** In another language the messages cannot be recognized. */
export const hasEnglishMessages = (env: NodeJS.ProcessEnv): boolean =>
  /^(C|POSIX|en)(\b|_)/.test(env.LC_ALL || env.LC_MESSAGES || env.LANG || "C");

const describeScope = ({ scopePaths, isGitReadOnly, worktree }: SandboxSpec): string => {
  if (isGitReadOnly) return "Your role may not change the checkout's files, Git's index or a branch";
  if (scopePaths) return `In the checkout you may change only ${formatList(scopePaths, 20)}`;
  if (worktree) return `${worktree.repo} is read-only, and your worktree is ${worktree.path}`;
  return "Paths that running tasks have claimed are read-only";
};

export const formatRefusedWriteNote = (sandbox: SandboxSpec): string =>
  `This command ran in a sandbox, which fails a write outside your write scope with "Read-only file system" or "Device or resource busy". ${describeScope(sandbox)}. Do not work around it: put scratch files in the temporary directory, and describe any other change in your report.`;

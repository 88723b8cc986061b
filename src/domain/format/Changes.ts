// The text of diff, undo and apply results, for the model, the console and the command line.
import { formatCount, formatList, truncateLine } from "../../shared/Text.ts";
import type { ChangeDiff, DiffFile, RestoreResult } from "../changes/ChangeResults.ts";
import { MAX_RESULT_SIZE, truncateText } from "./Result.ts";

const MAX_LISTED_FILES = 100;
const MAX_PATH_LENGTH = 200;

const OMISSION_LABELS: Readonly<Record<NonNullable<DiffFile["omitted"]>, string>> = {
  ignored: "ignored by Git, content not shown",
  binary: "binary",
  notStored: "content not stored",
};

export const formatFileCount = (fileCount: number): string => formatCount(fileCount, "file");

const formatLineCounts = (counts: Pick<DiffFile, "linesAdded" | "linesRemoved">): string =>
  `+${counts.linesAdded} -${counts.linesRemoved}`;

const formatDiffFile = (file: DiffFile): string => {
  const size = file.omitted === undefined ? formatLineCounts(file) : OMISSION_LABELS[file.omitted];
  const fields = [file.change, size, ...(file.isApplied ? [] : ["not applied"])];
  return `${truncateLine(file.path, MAX_PATH_LENGTH)} (${fields.join(", ")})`;
};

export const formatDiffSummary = (diff: ChangeDiff): string => {
  const unappliedCount = diff.files.filter(({ isApplied }) => !isApplied).length;
  const summary = `${formatFileCount(diff.files.length)} changed, ${formatLineCounts(diff)}`;
  return unappliedCount === 0 ? summary : `${summary}, ${unappliedCount} not applied`;
};

/** One line for each of the first `maxFileCount` files, then the totals. */
export const formatDiffStat = (diff: ChangeDiff, maxFileCount: number = Infinity): string => {
  const unlistedCount = diff.files.length - maxFileCount;
  return [
    ...diff.files.slice(0, maxFileCount).map(formatDiffFile),
    ...(unlistedCount > 0 ? [`and ${unlistedCount} more`] : []),
    formatDiffSummary(diff),
  ].join("\n");
};

/** The file list and the patch, within the size limit of a tool result. */
export const formatLimitedDiff = (diff: ChangeDiff): string => {
  const text = `${formatDiffStat(diff, MAX_LISTED_FILES)}\n\n${diff.patch}`.trimEnd();
  const visibleText = truncateText(text, MAX_RESULT_SIZE);
  return visibleText.length < text.length ? `${visibleText}\n[Cut to fit. Name paths to see the rest.]` : text;
};

export const formatRestoreResult = ({
  action,
  subagentIds,
  files,
  conflicts,
  skipped,
  notes = [],
}: RestoreResult): string => {
  const subject = `the changes of ${formatList(subagentIds, 8)}`;
  if (conflicts.length > 0) {
    return [
      `Cannot ${action} ${subject}, so no file was changed.`,
      ...notes,
      `Conflicts with later edits: ${formatList(conflicts, MAX_LISTED_FILES)}`,
      `Name the other paths to ${action} only those, and edit these by hand.`,
    ].join("\n");
  }
  const fileList = formatList(
    files.map(({ path, change }) => `${path} (${change})`),
    MAX_LISTED_FILES,
  );
  return [
    `${action === "undo" ? "Undid" : "Applied"} ${subject} in ${formatFileCount(files.length)}${fileList && `: ${fileList}`}`,
    ...(skipped.length > 0 ? [`Skipped, because their content was not stored: ${formatList(skipped, 20)}`] : []),
    ...notes,
    action === "undo" ? "To put them back, use apply." : "To take them out again, use undo.",
  ].join("\n");
};

export interface PatchLine {
  readonly kind: "header" | "hunk" | "added" | "removed" | "context";
  readonly text: string;
}

const HUNK_LINE_KINDS: Readonly<Record<string, PatchLine["kind"]>> = { "+": "added", "-": "removed" };

/** `---` and `+++` start a header only outside a hunk. */
export const parsePatchLines = (patch: string): Array<PatchLine> => {
  let isInHunk = false;
  return patch.split("\n").map((text): PatchLine => {
    if (text.startsWith("@@")) {
      isInHunk = true;
      return { kind: "hunk", text };
    }
    if (text === "") return { kind: "context", text };
    isInHunk &&= /^[-+ \\]/.test(text);
    return { kind: isInHunk ? (HUNK_LINE_KINDS[text.charAt(0)] ?? "context") : "header", text };
  });
};

// A receipt as text. The start-up entry imports this file, so it must not import Effect.
import { formatList, truncateLine } from "../../shared/Text.ts";
import type { Receipt, RefChange } from "../Run.ts";

const formatVerification = ({ command, status, attemptCount }: NonNullable<Receipt["verification"]>): string =>
  `- Verification ${status}${attemptCount > 1 ? ` (attempt ${attemptCount})` : ""}: ${truncateLine(command, 120)}`;

const formatRefChange = ({ ref, oldCommit, newCommit, isUnattributed }: RefChange): string =>
  `${ref} from ${oldCommit?.slice(0, 12) ?? "nothing"} to ${newCommit?.slice(0, 12) ?? "nothing"}${isUnattributed ? " (author unknown)" : ""}`;

/** `receipt` covers only `turn`, which the heading names after the first. */
export const formatReceipt = (receipt: Receipt, turn = 1): Array<string> => {
  const { changed, unattributed, failedCommands, blind, linesAdded, linesRemoved, refusedCommands = [] } = receipt;
  const formatListLine = (label: string, items: ReadonlyArray<string> = []): Array<string> =>
    items.length > 0 ? [`- ${label}: ${formatList(items, 20)}`] : [];
  const files = changed.map(({ path, change }) => `${path} (${change})`);
  const emptyLabel = blind === undefined && unattributed.length === 0 ? "none" : "unknown";
  const failed = failedCommands.slice(-5);
  const omittedCount = failedCommands.length - failed.length;
  return [
    turn > 1 ? `Receipt of turn ${turn}:` : "Receipt:",
    `- Files changed: ${files.length > 0 ? formatList(files, 20) : emptyLabel}`,
    ...(linesAdded || linesRemoved ? [`- Lines: +${linesAdded} -${linesRemoved}`] : []),
    ...formatListLine("Outside its write scope", receipt.outOfScope),
    ...formatListLine("Too large or unreadable, so they cannot be undone", receipt.notStored),
    ...formatListLine("Changed meanwhile in the shared tree, author unknown", unattributed),
    ...formatListLine("Refs moved", receipt.refChanges?.map(formatRefChange)),
    ...(blind === undefined ? [] : [`- Not seen: ${truncateLine(blind, 300)}`]),
    ...(receipt.verification ? [formatVerification(receipt.verification)] : []),
    ...refusedCommands.slice(-5).map(({ command }) => `- Command refused: ${truncateLine(command, 120)}`),
    ...failed.map(({ command, exitCode }) => `- Command failed (exit ${exitCode}): ${truncateLine(command, 120)}`),
    ...(omittedCount > 0 ? [`- Earlier commands that failed: ${omittedCount}`] : []),
  ];
};

export const formatUnclaimedChanges = (paths: ReadonlyArray<string>): string =>
  `Changed outside every claim, author unknown: ${formatList(paths, 20)}`;

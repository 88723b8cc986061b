import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import type { FileEntry, SessionEntry } from "@earendil-works/pi-coding-agent";

export interface TranscriptPart {
  readonly entries: Array<SessionEntry>;
  /** The byte offset of the next read. */
  readonly offset: number;
}

const parseEntry = (line: string): Array<FileEntry> => {
  try {
    const entry: unknown = JSON.parse(line);
    // Pi wrote the entry, and checks no more than this when it reads one.
    return typeof entry === "object" && entry !== null && "type" in entry ? [entry as FileEntry] : [];
  } catch {
    return [];
  }
};

/** Reads a Pi session file's complete lines, starting at byte `offset`. Damaged lines are skipped. Throws as `fs` does. */
export const readTranscript = (file: string, offset = 0): TranscriptPart => {
  const descriptor = openSync(file, "r");
  try {
    const buffer = Buffer.allocUnsafe(Math.max(0, fstatSync(descriptor).size - offset));
    const bytes = buffer.subarray(0, readSync(descriptor, buffer, 0, buffer.length, offset));
    const end = bytes.lastIndexOf("\n") + 1;
    const entries = bytes.toString("utf8", 0, end).split("\n").slice(0, -1).flatMap(parseEntry);
    return {
      entries: entries.filter((entry) => entry.type !== "session"),
      offset: offset + end,
    };
  } finally {
    closeSync(descriptor);
  }
};

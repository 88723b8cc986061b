// Concurrent runs of a role share its memory file, so a `write` must keep the lines that another run has added.
import { readFileSync } from "node:fs";
import type { SessionSpec } from "../../domain/WorkerProtocol.ts";
import { statPath } from "../../shared/Paths.ts";
import { findOwnFile } from "../policy/OwnFiles.ts";
import type { Guard } from "./Guard.ts";

const splitLines = (text: string): Set<string> => new Set(text.split("\n").flatMap((line) => line.trim() || []));

export const makeMemoryGuard = (
  spec: SessionSpec,
  { path, initialText }: NonNullable<SessionSpec["memory"]>,
): Guard => {
  const readLines = (): Set<string> => splitLines(statPath(path)?.isFile() ? readFileSync(path, "utf8") : "");
  /** The lines that the file had at the spawn, and those that this subagent has read or written since. */
  let knownLines = splitLines(initialText);
  const linesBeforeCall = new Map<string, Set<string>>();
  return {
    call: ({ toolName, toolCallId, input }) => {
      if (findOwnFile(spec, toolName, input) !== path) return Promise.resolve(undefined);
      const fields: Record<string, unknown> = input;
      const lines = readLines();
      if (toolName === "read") knownLines = knownLines.union(lines);
      else linesBeforeCall.set(toolCallId, lines);
      if (toolName === "write" && typeof fields.content === "string") {
        const addedLines = lines.difference(knownLines).difference(splitLines(fields.content));
        if (addedLines.size > 0) fields.content = [fields.content.trimEnd(), ...addedLines, ""].join("\n");
      }
      return Promise.resolve(undefined);
    },
    result: ({ toolCallId }) => {
      const previousLines = linesBeforeCall.get(toolCallId);
      linesBeforeCall.delete(toolCallId);
      if (previousLines) knownLines = knownLines.union(readLines().difference(previousLines));
      return Promise.resolve(undefined);
    },
  };
};

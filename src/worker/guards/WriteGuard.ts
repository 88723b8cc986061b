// Restricts `edit` and `write`. Output contracts, worktrees, batch claims and research all use `spec.writablePaths`.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import type { ToolResultEventResult } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type { SessionSpec } from "../../domain/WorkerProtocol.ts";
import { resolveWrittenPath } from "../../platform/WrittenPath.ts";
import { isInside } from "../../shared/Paths.ts";
import { formatList } from "../../shared/Text.ts";
import { SHELL_TOOLS, WRITE_TOOLS } from "../../shared/ToolNames.ts";
import type { ShellSandbox } from "../sandbox/ShellSandbox.ts";
import { WorkerContext } from "../WorkerContext.ts";
import { makeCallReporter } from "./CallReporter.ts";
import type { Guard } from "./Guard.ts";

interface AppendOnlyFile {
  readonly startTurn: () => void;
  /** Prepends the protected content to a `write` call's `content`, if it is missing. */
  readonly beginWrite: (toolCallId: string, input: Record<string, unknown>) => void;
  /** Reverts a call that changed the protected content, and returns its replacement result. */
  readonly endWrite: (toolCallId: string) => ToolResultEventResult | undefined;
}

const EMPTY: Buffer = Buffer.alloc(0);

/** Protects everything in the file that the current turn did not write, including the output of earlier turns. */
const makeAppendOnlyFile = (path: string): AppendOnlyFile => {
  const readContent = (): Buffer => (existsSync(path) ? readFileSync(path) : EMPTY);
  const contentBeforeCall = new Map<string, Buffer>();
  let protectedContent = EMPTY;
  let lastWrittenContent = EMPTY;
  return {
    startTurn: () => {
      protectedContent = EMPTY;
      lastWrittenContent = EMPTY;
    },
    beginWrite: (toolCallId, input) => {
      const content = readContent();
      if (!content.equals(lastWrittenContent)) protectedContent = content;
      contentBeforeCall.set(toolCallId, content);
      const prefix = protectedContent.toString();
      if (typeof input.content === "string" && !input.content.startsWith(prefix)) {
        input.content = `${prefix}${prefix.endsWith("\n") ? "\n" : "\n\n"}${input.content}`;
      }
    },
    endWrite: (toolCallId) => {
      const previousContent = contentBeforeCall.get(toolCallId);
      if (previousContent === undefined) return undefined;
      contentBeforeCall.delete(toolCallId);
      lastWrittenContent = readContent();
      if (lastWrittenContent.subarray(0, protectedContent.length).equals(protectedContent)) return undefined;
      writeFileSync(path, previousContent);
      lastWrittenContent = previousContent;
      const text = `The change was undone: the content that ${path} had before this run must stay unchanged. Append the findings below it.`;
      return { isError: true, content: [{ type: "text", text }] };
    },
  };
};

export const makeWriteGuard = Effect.fnUntraced(function* (
  spec: SessionSpec,
  /** Whether an extension's tool may change files. */
  isWritingTool: (name: string) => boolean,
  sandbox: ShellSandbox | undefined,
): Effect.fn.Return<Guard, never, WorkerContext | Scope.Scope> {
  const { subagentId, cwd, writablePaths, appendOnlyPath } = spec;
  const { Pi } = yield* WorkerContext;
  const { beginCall, endCall, handleSessionEvent } = yield* makeCallReporter(subagentId);
  const appendOnlyFile = appendOnlyPath === undefined ? undefined : makeAppendOnlyFile(appendOnlyPath);

  return {
    startTurn: () => appendOnlyFile?.startTurn(),
    call: async ({ toolName, toolCallId, input }) => {
      const fields: Record<string, unknown> = input;
      if (SHELL_TOOLS.includes(toolName)) {
        const isSandboxed = sandbox?.isSandboxed(toolCallId);
        return beginCall(toolCallId, { _tag: "Shell", command: String(fields.command), isSandboxed });
      }
      if (!WRITE_TOOLS.includes(toolName))
        return isWritingTool(toolName) ? beginCall(toolCallId, { _tag: "Tool" }) : undefined;
      const path = await resolveWrittenPath(Pi, cwd, String(fields.path));
      if (writablePaths && !writablePaths.some((writablePath) => isInside(path, writablePath))) {
        const reason = `${path} is outside what this subagent may write, which is only: ${formatList(writablePaths, 20)}. Describe any other change in your report instead.`;
        return { block: true, reason };
      }
      if (path === appendOnlyPath) appendOnlyFile?.beginWrite(toolCallId, fields);
      return beginCall(toolCallId, { _tag: "Write", path });
    },
    result: async (event) => {
      const replacement = appendOnlyFile?.endWrite(event.toolCallId);
      const note = await endCall(event, { isWriteRefused: sandbox?.isWriteRefused(event.toolCallId) });
      if (note === undefined) return replacement;
      const { content, structuredContent } = event;
      return { content: [...content, { type: "text", text: `\n${note}` }], structuredContent };
    },
    handleSessionEvent,
  };
});

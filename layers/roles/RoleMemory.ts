// A role's `MEMORY.md`, which is added to its prompt.
import { join } from "node:path";
import * as Result from "effect/Result";
import { BadFile } from "../../src/domain/Errors.ts";
import type { MemoryFile, MemoryScope, Role } from "../../src/domain/roles/Role.ts";
import type { FileCache } from "../../src/platform/FileCache.ts";
import { isInside, resolveRealPath } from "../../src/shared/Paths.ts";

const MAX_LINES = 200;
/** Bounds the prompt if the lines are very long. */
const MAX_LENGTH = 64_000;

export const getMemoryDirectory = (configDirectory: string): string => join(configDirectory, "agent-memory");

export interface MemoryOptions {
  readonly scope: MemoryScope;
  readonly cwd: string;
  readonly agentDir: string;
  readonly isWritable: boolean;
  readonly readText: FileCache<string>;
}

export interface Memory {
  readonly file: MemoryFile;
  readonly promptSection: string;
}

/** A project's file must not be a symlink: its text goes to the provider, and is written, without any gate. */
const resolveMemoryPath = (role: Role, { scope, cwd, agentDir }: MemoryOptions): Result.Result<string, BadFile> => {
  const configDirectory = scope === "user" ? agentDir : join(resolveRealPath(cwd), ".pi");
  const file = join(getMemoryDirectory(configDirectory), role.name, "MEMORY.md");
  const path = resolveRealPath(file);
  if (scope === "user" || isInside(path, file)) return Result.succeed(path);
  const fix = "Replace the symlink with a regular file or directory.";
  return Result.fail(new BadFile({ file, problem: `The role's memory resolves to ${path} through a symlink.`, fix }));
};

export const loadMemory = (role: Role, options: MemoryOptions): Result.Result<Memory, BadFile> =>
  Result.gen(function* () {
    const path = yield* resolveMemoryPath(role, options);
    const text = ((yield* options.readText(path)) ?? "").trimEnd();
    const head = text.split("\n", MAX_LINES).join("\n").slice(0, MAX_LENGTH).toWellFormed();
    const instruction = options.isWritable
      ? `Save what later runs of this role should know in it, within ${MAX_LINES} lines.`
      : "It is read-only in this run.";
    const promptSection = [
      `Your memory from earlier runs is the file ${path}. ${instruction}`,
      text === "" ? "It is empty." : `<memory>\n${head}\n</memory>`,
      ...(head.length < text.length
        ? ["The file has more content than is shown, so change it with edit, not write."]
        : []),
    ].join("\n");
    return { file: { path, initialText: text }, promptSection };
  });

import { dirname } from "node:path";
import * as Result from "effect/Result";
import type { RoleDefinition } from "../../src/domain/roles/AgentFile.ts";
import { quoteValue } from "../../src/domain/Decode.ts";
import { BadFile } from "../../src/domain/Errors.ts";
import { makeFileCache } from "../../src/platform/FileCache.ts";
import { expandPath, isInside, resolveRealPath } from "../../src/shared/Paths.ts";

/**
 * Prepends each `promptFile` of one source to its role's prompt. With `projectRoot`, the file must be inside that
 * directory, because its text goes to the provider with no tool call that a gate could refuse.
 */
type PromptReader = (definitions: ReadonlyArray<RoleDefinition>, projectRoot?: string) => Array<RoleDefinition>;

const resolvePromptPath = ({ file, promptFile }: RoleDefinition): string | undefined =>
  promptFile === undefined ? undefined : Result.getOrUndefined(Result.try(() => expandPath(promptFile, dirname(file))));

export const makePromptReader = (): PromptReader => {
  const readFile = makeFileCache((_, text) => Result.succeed(text.replaceAll("\r\n", "\n").trim()));

  const readPrompt = (definition: RoleDefinition, projectRoot: string | undefined): Result.Result<string, BadFile> => {
    const { file, promptFile } = definition;
    const failWith = (problem: string, fix: string): Result.Result<never, BadFile> =>
      Result.fail(new BadFile({ file, problem: `promptFile ${quoteValue(promptFile)} ${problem}`, fix }));
    const failAsMissing = (): Result.Result<never, BadFile> =>
      failWith("does not exist.", `Give a path relative to ${dirname(file)}.`);

    const path = resolvePromptPath(definition);
    if (path === undefined) return failAsMissing();
    if (projectRoot !== undefined && !isInside(resolveRealPath(path), resolveRealPath(projectRoot))) {
      return failWith("leads out of the project.", `Keep the prompt inside ${projectRoot}.`);
    }
    return Result.flatMap(readFile(path), (text) => {
      if (text === undefined) return failAsMissing();
      return text === "" ? failWith("is empty.", "Write the role's prompt in it.") : Result.succeed(text);
    });
  };

  return (definitions, projectRoot) => {
    const promptPaths = new Set(definitions.map(resolvePromptPath));
    return definitions
      .filter(({ lacksFrontMatter, file }) => !(lacksFrontMatter && promptPaths.has(file)))
      .map((definition) => {
        if (definition.promptFile === undefined || definition.role === "hidden") return definition;
        const role = Result.map(
          Result.all([definition.role, readPrompt(definition, projectRoot)]),
          ([baseRole, text]) => ({ ...baseRole, prompt: `${text}\n\n${baseRole.prompt}`.trim() }),
        );
        return { ...definition, role };
      });
  };
};

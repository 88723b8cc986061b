import * as Result from "effect/Result";
import { parseAgentFile } from "../../src/domain/roles/AgentFile.ts";

export const makeAgentFile = (fields: string, prompt = "Do the work.") => `---\n${fields}\n---\n${prompt}\n`;

export const parseRoleText = (text: string, file = "/agents/helper.md") => {
  const { role } = parseAgentFile({ file, origin: "user", isClaudeFormat: file.includes(".claude") }, text);
  if (role === "hidden") throw new Error(`The role in ${file} is hidden.`);
  return role;
};

/** Throws if `fields` are invalid. */
export const parseRoleFields = (fields: string, file?: string) =>
  Result.getOrThrow(parseRoleText(makeAgentFile(fields), file));

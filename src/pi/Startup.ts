// Cheap checks that decide whether the core must be loaded before the first tool call. False positives are harmless.
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { listPackageRoleDirectories } from "../shared/PackageRoles.ts";
import { listAncestors } from "../shared/Paths.ts";
import { TOOL_NAMES } from "../shared/ToolNames.ts";

const listPiDirectories = (agentDir: string, cwd: string): Array<string> => [
  agentDir,
  ...listAncestors(cwd).map((directory) => join(directory, ".pi")),
];

/** Whether a configuration file mentions `key`. The file may have comments, so it is searched and not parsed. */
export const mayConfigureKey = (key: "tools" | "roles", agentDir: string, cwd: string): boolean =>
  listPiDirectories(agentDir, cwd).some((directory) => {
    try {
      return readFileSync(join(directory, "ming-core.json"), "utf8").includes(`"${key}"`);
    } catch {
      return false;
    }
  });

export const mayHaveCustomRoles = (agentDir: string, cwd: string): boolean => {
  const otherDirectories = [homedir(), ...listAncestors(cwd)].flatMap((directory) => [
    join(directory, ".claude"),
    join(directory, ".agents"),
  ]);
  const directories = [...listPiDirectories(agentDir, cwd), ...otherDirectories];
  return (
    directories.some((directory) => existsSync(join(directory, "agents"))) ||
    mayConfigureKey("roles", agentDir, cwd) ||
    [agentDir, join(cwd, ".pi")].some((directory) => listPackageRoleDirectories(directory).length > 0)
  );
};

export const isOwnTool = (toolName: string): boolean => TOOL_NAMES.some((name) => name === toolName);

/** Whether the conversation may have results from before a reload or a restart. */
export const mayHaveDelegated = (ctx: ExtensionContext): boolean =>
  ctx.sessionManager
    .getEntries()
    .some((entry) =>
      entry.type === "message" && entry.message.role === "assistant"
        ? entry.message.content.some(
            (block) => block.type === "toolCall" && (isOwnTool(block.name) || block.name === "codemode"),
          )
        : entry.type === "usage" && entry.kind === "subagent",
    );

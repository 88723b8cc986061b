// Adds a role's skills and memory to its prompt.
import { dirname } from "node:path";
import * as Result from "effect/Result";
import type { PolicyContext } from "../../services/Capabilities.ts";
import type { RuntimePaths } from "../../services/RuntimePaths.ts";
import type { BadFile } from "../../src/domain/Errors.ts";
import type { ParentResources } from "../../src/domain/Parent.ts";
import { checkParentAllows } from "../../src/domain/policy/Toolset.ts";
import { normalizeRoleName, type Role } from "../../src/domain/roles/Role.ts";
import { makeFileCache } from "../../src/platform/FileCache.ts";
import { formatList } from "../../src/shared/Text.ts";
import { loadMemory } from "./RoleMemory.ts";

const FRONT_MATTER = /^\s*---[ \t]*\n(?:.*?\n)??---[ \t]*(?:\n|$)/s;

type RoleResult = Result.Result<Role, BadFile>;
type ContextLoader = (role: Role, context: PolicyContext, resources: ParentResources) => RoleResult;

export const makeContextLoader = ({ cwd, agentDir }: RuntimePaths["Service"]): ContextLoader => {
  const readText = makeFileCache((_, text) => Result.succeed(text.replaceAll("\r\n", "\n")));

  const addSkills = (role: Role, { skillFiles = [] }: ParentResources): RoleResult =>
    Result.gen(function* () {
      const sections: Array<string> = [];
      const missingNames: Array<string> = [];
      for (const name of new Set(role.skills)) {
        const path = skillFiles.find((skill) => normalizeRoleName(skill.name) === normalizeRoleName(name))?.path;
        const text = path === undefined ? undefined : yield* readText(path);
        if (path === undefined || text === undefined) missingNames.push(name);
        else {
          const body = text.replace(FRONT_MATTER, "").trim();
          sections.push(`<skill name="${name}">\nIts relative paths start from ${dirname(path)}.\n\n${body}\n</skill>`);
        }
      }
      const warning = `Skills in ${role.file} that are not installed, and were left out: ${formatList(missingNames, 12)}.`;
      return {
        ...role,
        prompt: [role.prompt, ...sections].join("\n\n"),
        warnings: missingNames.length > 0 ? [...role.warnings, warning] : role.warnings,
      };
    });

  const addMemory = (role: Role, { parent, settings, verdict }: PolicyContext): RoleResult => {
    const { memory: scope } = role;
    // The verdict has a note if the project has files that need trust, such as a memory directory, and is not trusted.
    if (scope === undefined || (scope === "project" && (verdict.note !== undefined || parent.trust === "no")))
      return Result.succeed(role);
    const isWritable = Result.isSuccess(checkParentAllows(role.name, { writes: true, shell: false }, parent, settings));
    return Result.map(loadMemory(role, { scope, cwd, agentDir, isWritable, readText }), ({ file, promptSection }) => ({
      ...role,
      prompt: `${role.prompt}\n\n${promptSection}`,
      writableMemory: isWritable ? file : undefined,
    }));
  };

  return (role, context, resources) =>
    Result.flatMap(addSkills(role, resources), (roleWithSkills) => addMemory(roleWithSkills, context));
};

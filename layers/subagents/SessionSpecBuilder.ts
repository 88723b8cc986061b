import { hash } from "node:crypto";
import { basename, dirname, join, relative } from "node:path";
import type { SessionSpec } from "../../src/domain/WorkerProtocol.ts";
import { resolveRealPath } from "../../src/shared/Paths.ts";
import { includesAny, isMcpTool, SHELL_TOOLS } from "../../src/shared/ToolNames.ts";
import type { SubagentConfig } from "./SubagentContext.ts";

const listMemoryPaths = ({ role }: SubagentConfig["profile"]): Array<string> =>
  role.writableMemory ? [role.writableMemory.path] : [];

const getPermissions = ({ profile, worktree }: SubagentConfig, project: string): SessionSpec["permissions"] => {
  if (profile.role.permissions.length === 0) return undefined;
  const projectRoot = resolveRealPath(project);
  const worktreeRoots = worktree ? [resolveRealPath(join(worktree.path, relative(worktree.repo, projectRoot)))] : [];
  return { rules: profile.role.permissions, roots: [...worktreeRoots, projectRoot] };
};

const listOutputPaths = ({ profile, outputs }: SubagentConfig): Array<string> => [
  ...outputs.map(({ path }) => resolveRealPath(path)),
  ...listMemoryPaths(profile),
];

const getWritablePaths = (config: SubagentConfig): SessionSpec["writablePaths"] => {
  const { profile, worktree, claim } = config;
  const outputPaths = listOutputPaths(config);
  if (!profile.writes || profile.role.writeScope === "none") return outputPaths;
  if (claim) return [...claim.paths, ...outputPaths];
  return worktree && [resolveRealPath(worktree.path), ...outputPaths];
};

const getSandbox = (config: SubagentConfig): SessionSpec["sandbox"] => {
  const { profile, worktree, claim } = config;
  if (profile.sandboxMode === "off" || !includesAny([...profile.tools, ...profile.callable], SHELL_TOOLS))
    return undefined;
  const isReadOnly = profile.role.writeScope === "none";
  const claimedPaths = claim?.access === "write" && !isReadOnly ? claim.paths : [];
  return {
    isRequired: profile.sandboxMode === "required",
    scopePaths: isReadOnly || (claim && !worktree) ? [...claimedPaths, ...listOutputPaths(config)] : undefined,
    isGitReadOnly: isReadOnly,
    worktree: worktree && { repo: resolveRealPath(worktree.repo), path: resolveRealPath(worktree.path) },
  };
};

/** The files at paths that this package chose. The last component is not resolved: a symlink there is no such file. */
const getOwnPaths = ({ outputs, research }: SubagentConfig): Array<string> =>
  outputs
    .map(({ path }) => path)
    .filter((path) => path !== research?.findingsPath || research.isDefaultPath)
    .map((path) => join(resolveRealPath(dirname(path)), basename(path)));

export const buildSessionSpec = (
  config: SubagentConfig,
  environment: Pick<SessionSpec, "projectDirectory" | "transcriptPath" | "history" | "hasUI">,
): SessionSpec => {
  const { profile, research, worktree } = config;
  return {
    ...environment,
    subagentId: config.subagentId,
    piSessionId: config.piSessionId,
    roleCacheKey: hash("sha256", `${config.sessionId ?? environment.projectDirectory}\0${profile.role.name}`).slice(
      0,
      32,
    ),
    cwd: config.cwd,
    isProjectTrusted: config.trusted,
    model: profile.model,
    thinking: profile.thinking,
    fallbacks: profile.fallbacks,
    systemPrompt: profile.role.prompt,
    inherit: profile.role.resources === "inherit",
    contextFiles: profile.contextFiles,
    tools: profile.tools,
    callableTools: profile.callable,
    deniedTools: profile.role.deniedTools.filter(isMcpTool),
    lateTools: profile.lateTools,
    policy: profile.policy && { ...profile.policy, worktree: worktree && { repo: worktree.repo, path: worktree.path } },
    ownPaths: [...getOwnPaths(config), ...listMemoryPaths(profile)],
    memory: profile.role.writableMemory,
    permissions: getPermissions(config, environment.projectDirectory),
    prompts: profile.prompts,
    extensions: profile.extensions,
    skills: profile.skills,
    flags: profile.flags,
    ignoreGuard: profile.role.repoSearchGuard,
    awaitsWorktree: config.worktree !== undefined,
    writablePaths: getWritablePaths(config),
    sandbox: getSandbox(config),
    appendOnlyPath: research && resolveRealPath(research.findingsPath),
    limits: profile.limits,
    contract: profile.contract,
  };
};

// Lists what the parent has loaded. Pi has no API for that, so the list is rebuilt as Pi builds it.
import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { Args, ResolvedResource } from "@earendil-works/pi-coding-agent";
import * as Array from "effect/Array";
import * as Effect from "effect/Effect";
import type { WorkerFailed } from "../domain/Errors.ts";
import { type ExtensionInfo, isThirdParty, type ParentResources, type PiTrust } from "../domain/Parent.ts";
import { parseRestrictions } from "../domain/policy/ParentRestrictions.ts";
import { listExtensionNames } from "../domain/policy/ExtensionNames.ts";
import type { DiscoveryOptions } from "../domain/WorkerProtocol.ts";
import type { Pi } from "../platform/PiModules.ts";
import { readRecordedTrust } from "../platform/PiTrust.ts";
import { expandPath, resolveRealPath } from "../shared/Paths.ts";
import { matchesWildcard } from "../shared/Text.ts";
import { BUILT_IN_EXTENSIONS } from "./PiSession.ts";
import { callPi, WorkerContext } from "./WorkerContext.ts";

/** Matches any copy of this package: the command line's may differ from the one that Pi loads. */
const isOwnExtension = (path: string): boolean => {
  const manifestPath = join(dirname(resolveRealPath(path)), "..", "package.json");
  return (
    basename(path) === "extension.ts" &&
    existsSync(manifestPath) &&
    /"name":\s*"pi-ming-subagents"/.test(readFileSync(manifestPath, "utf8"))
  );
};

const isLoadable = (path: string, args: Args): boolean =>
  isThirdParty(path)
    ? !isOwnExtension(path)
    : BUILT_IN_EXTENSIONS.some((name) => path === `builtin:${name}` && !(name === "mcp" && args.noMcp));

const isExcluded = (extension: ExtensionInfo, patterns: ReadonlyArray<string>): boolean => {
  const names = listExtensionNames(extension);
  return patterns.some((pattern) =>
    names.some((name) => matchesWildcard(pattern.startsWith("~") ? expandPath(pattern, "/") : pattern, name)),
  );
};

const filterEnabled = (resources: ReadonlyArray<ResolvedResource>): Array<ResolvedResource> =>
  resources.filter(({ enabled }) => enabled);

const findExistingPath = (path: string): string | undefined => (existsSync(path) ? path : undefined);

/** A subagent's loader trusts no project, so the project's prompt files are found here. It finds the user's itself. */
const findPrompts = (
  args: Args,
  launchDir: string,
  projectConfigDir: string | undefined,
): ParentResources["prompts"] => {
  const resolveArgument = (pathOrText: string): string =>
    findExistingPath(resolve(launchDir, pathOrText)) ?? pathOrText;
  const findProjectFile = (name: string): string | undefined =>
    projectConfigDir === undefined ? undefined : findExistingPath(join(projectConfigDir, name));
  const appendPath = findProjectFile("APPEND_SYSTEM.md");
  return {
    system: args.systemPrompt === undefined ? findProjectFile("SYSTEM.md") : resolveArgument(args.systemPrompt),
    append: args.appendSystemPrompt?.map(resolveArgument) ?? (appendPath === undefined ? undefined : [appendPath]),
  };
};

export const resolveTrust = (Pi: Pi, { trust, cwd, argv }: DiscoveryOptions): PiTrust =>
  trust ?? readRecordedTrust(Pi, cwd, argv);

/** Runs no extension, so none is marked as a gate. */
export const listResources = (options: DiscoveryOptions): Effect.Effect<ParentResources, WorkerFailed, WorkerContext> =>
  Effect.flatMap(WorkerContext, ({ Pi, agentDir }) =>
    callPi(async () => {
      const { cwd, launchDir } = options;
      const projectTrusted = resolveTrust(Pi, options) === "yes";
      const args = Pi.parseArgs([...options.argv]);
      const packageManager = new Pi.DefaultPackageManager({
        cwd,
        agentDir,
        settingsManager: Pi.SettingsManager.create(cwd, agentDir, { projectTrusted }),
        builtinExtensions: [...BUILT_IN_EXTENSIONS],
      });
      const resolveSource = (source: string): string =>
        /^(npm|git|github|https?|ssh|builtin):/.test(source) ? source : expandPath(source, launchDir);
      const configured = await packageManager.resolve(() => Promise.resolve("skip"));
      const sources = (args.extensions ?? []).map(resolveSource);
      const explicit = await packageManager.resolveExtensionSources(sources, { temporary: true });

      const extensions = filterEnabled([...explicit.extensions, ...(args.noExtensions ? [] : configured.extensions)]);
      const skills = filterEnabled([...explicit.skills, ...(args.noSkills ? [] : configured.skills)]);
      const skillPaths = [...skills.map(({ path }) => path), ...(args.skills ?? []).map(resolveSource)];
      return {
        extensions: Array.dedupeWith(extensions, (first, second) => first.path === second.path)
          .map(({ path, metadata }) => ({ path, source: metadata.source, gate: false }))
          .filter((info) => isLoadable(info.path, args) && !isExcluded(info, options.excludeExtensions)),
        skills: skillPaths,
        skillFiles: Pi.loadSkills({ cwd, agentDir, skillPaths, includeDefaults: false }).skills.map(
          ({ name, filePath }) => ({ name, path: filePath }),
        ),
        flags: [...args.unknownFlags],
        restrictions: parseRestrictions(args),
        prompts: findPrompts(args, launchDir, projectTrusted ? join(cwd, Pi.CONFIG_DIR_NAME) : undefined),
      };
    }),
  );

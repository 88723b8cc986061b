import * as Result from "effect/Result";
import { refuse, Refused } from "../Errors.ts";
import type { Limits } from "../config/Limits.ts";
import type { FallbackModel } from "../WorkerProtocol.ts";
import { findHiddenShell, type ResultContract } from "../results/ResultContract.ts";
import { addHiddenShell, resolveContract } from "./ContractPolicy.ts";
import { type LateTools, listCompanionTools, resolveLateTools } from "./LateTools.ts";
import { type ModelChain, selectModelChain } from "./ModelFallbacks.ts";
import { isWithheldByFlags } from "./ParentRestrictions.ts";
import { resolveSessionPolicy, type SessionPolicy } from "./SessionPolicy.ts";
import * as Models from "./Models.ts";
import { isThirdParty, type ParentResources, type ModelInfo, type Parent } from "../Parent.ts";
import type { SpawnRequest } from "../SpawnRequest.ts";
import { canChangeThinkingMidConversation } from "./ModelFeatures.ts";
import type { Role, ThinkingLevel } from "../roles/Role.ts";
import type { Presentation, Settings } from "../config/Settings.ts";
import { matchesWildcard } from "../../shared/Text.ts";
import { WRITE_TOOLS } from "../../shared/ToolNames.ts";
import * as Toolset from "./Toolset.ts";

/** Which worker hosts a session: the one without third-party code, the one for gates in this directory, or its own. */
export type IsolationLevel = "shared" | "policy" | "dedicated";

/** Everything that a subagent may do, and with what. It never changes between turns. */
export interface ExecutionProfile {
  readonly role: Role;
  readonly model: ModelInfo;
  /** Absent for a model that does not reason. */
  readonly thinking?: ThinkingLevel | undefined;
  /** The models that take over, in order, when a provider fails. */
  readonly fallbacks: ReadonlyArray<FallbackModel>;
  readonly tools: ReadonlyArray<string>;
  /** Allowed without being declared. */
  readonly callable: ReadonlyArray<string>;
  readonly lateTools?: LateTools | undefined;
  readonly policy?: SessionPolicy | undefined;
  readonly contextFiles: boolean;
  readonly prompts?: ParentResources["prompts"];
  /** Whether `edit` and `write` reach more than the run's own outputs. */
  readonly writes: boolean;
  readonly shell: boolean;
  readonly sandboxMode: Settings["sandbox"];
  /** Whether it writes to a `findingsPath` that the caller chose, which can be any file. */
  readonly writesFindingsPath: boolean;
  readonly extensions: ReadonlyArray<string>;
  readonly skills: ReadonlyArray<string>;
  readonly flags: ParentResources["flags"];
  readonly isolationLevel: IsolationLevel;
  readonly limits: Limits;
  readonly contract: ResultContract;
  /** Whether it is a `repo_search`, or a research task of a batch. */
  readonly isSearch: boolean;
  readonly reusable: boolean;
  readonly pane?: "split" | "tab" | undefined;
  /** Warnings about tools that were dropped and models that were substituted. */
  readonly notes: ReadonlyArray<string>;
}

export interface ProfileInputs {
  readonly role: Role;
  readonly settings: Settings;
  readonly parent: Parent;
  readonly resources: ParentResources;
  readonly request: Omit<SpawnRequest, "prompt">;
}

const findModelReference = ({
  role,
  settings,
  request,
}: Omit<ProfileInputs, "resources">): Models.ModelReference | undefined => {
  if (request.model) return { name: request.model, source: Models.CALL_SOURCE, lenient: false };
  const configured = settings.roleModels.get(role.name);
  if (configured)
    return { name: configured.model, source: `subagents.roleModels in ${configured.file}`, lenient: false };
  if (role.model) return { name: role.model, source: `the role "${role.name}"`, lenient: true };
  const searchModel = role.name === "explore" ? settings.repoSearch.model : undefined;
  return searchModel ? { name: searchModel, source: "repoSearch.model", lenient: false } : undefined;
};

export const resolveModel = (inputs: Omit<ProfileInputs, "resources">): Result.Result<ModelChain, Refused> =>
  selectModelChain(findModelReference(inputs), inputs);

/**
 * The extensions with which a worker reaches a model by itself, instead of through the parent. A relayed request
 * passes none of the session's hooks, and a virtual model's router would see none of the session.
 */
const selectProviderExtensions = (
  model: ModelInfo,
  { parent, resources: { extensions } }: ProfileInputs,
): Array<string> => {
  const needsDirectAccess = model.relayed && (model.virtual || extensions.some(({ hooksRequests }) => hooksRequests));
  if (!needsDirectAccess || !extensions.some(({ providers }) => providers?.includes(model.provider))) return [];
  if ((model.virtual ? parent.models() : [model]).some(({ keyInMemory }) => keyInMemory)) return [];
  return extensions
    .filter(({ providers = [] }) => providers.some((name) => model.virtual || name === model.provider))
    .map(({ path }) => path);
};

/** On most models, a fork with another thinking level than its parent's would miss the parent's prompt cache. */
const getDefaultThinking = (model: ModelInfo, { request, role, parent }: ProfileInputs): ThinkingLevel => {
  const isCachedFork =
    request.resumeFrom === "parent" && model.provider === parent.model?.provider && model.id === parent.model.id;
  const roleThinking = role.thinking ?? parent.thinking;
  const canChange =
    canChangeThinkingMidConversation(model.definition) && ![parent.thinking, roleThinking].includes("off");
  return isCachedFork && !canChange ? parent.thinking : roleThinking;
};

const configureModel = ({ model, thinking }: Models.ModelSelection, inputs: ProfileInputs): FallbackModel => ({
  model: selectProviderExtensions(model, inputs).length > 0 ? { ...model, relayed: false } : model,
  thinking: model.reasoning ? (inputs.request.thinking ?? thinking ?? getDefaultThinking(model, inputs)) : undefined,
});

/** A lean role loads the user's gates, and the extensions whose tools it gets. */
const selectExtensions = (
  { role, settings, parent, resources }: ProfileInputs,
  tools: ReadonlyArray<string>,
  providers: ReadonlyArray<string>,
): Result.Result<Pick<ExecutionProfile, "extensions" | "isolationLevel">, Refused> => {
  const extensionTools = parent.tools.filter(
    (tool) => tool.extension !== undefined && tools.some((name) => matchesWildcard(tool.name, name)),
  );
  const unloadableTool = extensionTools.find(
    (tool) => !resources.extensions.some(({ path }) => path === tool.extension),
  );
  if (unloadableTool) {
    return refuse(
      `The parent's "${unloadableTool.name}" tool comes from ${unloadableTool.extension}, which a subagent cannot load, and Pi's own "${unloadableTool.name}" would bypass it.`,
      "Take that extension out of subagents.excludeExtensions, or use a role without the tool.",
    );
  }
  const isRequired = (path: string): boolean =>
    role.resources === "inherit" || providers.includes(path) || extensionTools.some((tool) => tool.extension === path);
  const extensions = resources.extensions.filter(({ path, gate }) => gate || isRequired(path)).map(({ path }) => path);
  const thirdParty = extensions.filter(isThirdParty);
  if (settings.isolateProcesses || thirdParty.some(isRequired))
    return Result.succeed({ extensions, isolationLevel: "dedicated" });
  return Result.succeed({ extensions, isolationLevel: thirdParty.length > 0 ? "policy" : "shared" });
};

/** Adds companion tools, and removes what the parent's flags withhold. A role keeps the tools for its outputs. */
const adjustTools = (
  { role, settings, parent, resources }: ProfileInputs,
  toolset: Omit<Toolset.Toolset, "notes">,
): Array<string> => {
  const isKept = (name: string): boolean =>
    settings.exceedParent ||
    (!toolset.writes && WRITE_TOOLS.includes(name)) ||
    !isWithheldByFlags(resources.restrictions, name);
  const companions = listCompanionTools(role, parent, [...toolset.tools, ...toolset.callable]);
  return [...toolset.tools.filter(isKept), ...companions];
};

const resolvePresentation = ({
  settings,
  parent,
  request,
}: ProfileInputs): Result.Result<Exclude<Presentation, "auto">, Refused> => {
  if (request.managed || request.resumeFrom !== undefined) return Result.succeed("manual");
  const requested =
    (request.purpose?._tag === "Search" ? settings.repoSearch.presentation : undefined) ?? settings.presentation;
  if (requested === "manual" || requested === "inline") return Result.succeed(requested);
  if (parent.panes) return Result.succeed(requested === "auto" ? "split" : requested);
  if (settings.fallback !== "error") return Result.succeed(settings.fallback);
  return refuse(
    `The presentation "${requested}" needs tmux or Windows Terminal.`,
    'Start pi in one of them, or set subagents.fallback to "inline" or "manual".',
  );
};

/** Refuses a spawn or a follow-up whose `profile` would exceed `parent`. */
export const checkProfileAllowed = (
  profile: Pick<ExecutionProfile, "role" | "writes" | "shell" | "writesFindingsPath">,
  parent: Parent,
  settings: Settings,
): Result.Result<void, Refused> =>
  Result.gen(function* () {
    yield* Toolset.checkParentAllows(profile.role.name, profile, parent, settings);
    if (!profile.writesFindingsPath) return;
    const fix = "Start a research run without findingsPath, so that the findings go outside the project.";
    yield* Result.mapError(
      Toolset.checkParentAllows(profile.role.name, { writes: true, shell: false }, parent, settings),
      ({ problem }) => new Refused({ problem, fix }),
    );
  });

/** The one function that decides a subagent's tools, model, guards and isolation level. */
export const resolveProfile = (inputs: ProfileInputs): Result.Result<ExecutionProfile, Refused> =>
  Result.gen(function* () {
    const { role, settings, parent, resources, request } = inputs;
    const { notes, ...roleToolset } = Toolset.resolveToolset(role, parent, resources, settings);
    const contract = yield* resolveContract(inputs, roleToolset.tools);
    const toolset = addHiddenShell(roleToolset, contract);
    const writesFindingsPath = request.purpose?._tag === "Research" && request.purpose.findingsPath !== undefined;
    yield* checkProfileAllowed({ role, ...toolset, writesFindingsPath }, parent, settings);
    const selection = yield* resolveModel(inputs);
    const providers = [selection, ...selection.fallbacks].flatMap(({ model }) =>
      selectProviderExtensions(model, inputs),
    );
    const presentation = yield* resolvePresentation(inputs);
    const tools = adjustTools(inputs, toolset);
    const allowedTools = [...tools, ...toolset.callable];
    const { extensions, isolationLevel } = yield* selectExtensions(inputs, allowedTools, providers);
    return {
      // The verification of a role that only reads must not write either.
      role: findHiddenShell(contract) && !toolset.writes ? { ...role, writeScope: "none" } : role,
      ...toolset,
      tools,
      lateTools: resolveLateTools(inputs, allowedTools),
      policy: resolveSessionPolicy(parent, resources, extensions),
      contextFiles: role.contextFiles && !resources.restrictions?.noContextFiles,
      writesFindingsPath,
      sandboxMode: settings.sandbox,
      extensions,
      isolationLevel,
      ...configureModel(selection, inputs),
      fallbacks: selection.fallbacks.map((fallback) => configureModel(fallback, inputs)),
      skills: role.resources === "inherit" ? resources.skills : [],
      prompts: role.resources === "inherit" ? resources.prompts : undefined,
      flags: resources.flags,
      limits: { ...settings.limits, ...role.limits, ...request.limits },
      contract,
      isSearch: request.purpose?._tag === "Search",
      reusable: settings.keepOpen && presentation !== "inline",
      pane: presentation === "split" || presentation === "tab" ? presentation : undefined,
      notes: selection.note === undefined ? notes : [...notes, selection.note],
    };
  });

/** A user's replacement for `explore` or `researcher` supplies its prompt, model and restrictions, and never adds a tool. */
export const restrictToBuiltIn = (builtIn: Role, replacement: Role): Role => ({
  ...builtIn,
  prompt: replacement.prompt,
  model: replacement.model,
  fallbackModels: replacement.fallbackModels,
  thinking: replacement.thinking,
  limits: replacement.limits,
  deniedTools: replacement.deniedTools,
  permissions: replacement.permissions,
  skills: replacement.skills,
  warnings: replacement.warnings,
});

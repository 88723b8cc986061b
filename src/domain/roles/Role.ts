import * as Schema from "effect/Schema";
import { matchesWildcard } from "../../shared/Text.ts";
import type { Limits } from "../config/Limits.ts";
import type { Permissions } from "../permissions/Permission.ts";

export const Capability = Schema.Literals(["read-only", "read-write", "execute", "all"]);
export type Capability = typeof Capability.Type;

export const Resources = Schema.Literals(["lean", "inherit"]);
export type Resources = typeof Resources.Type;

export const WriteScope = Schema.Literals(["none", "any"]);
export type WriteScope = typeof WriteScope.Type;

export const MemoryScope = Schema.Literals(["user", "project"]);
export type MemoryScope = typeof MemoryScope.Type;

/** `path` is a real path, and `initialText` the file's content at the spawn. */
export const MemoryFile = Schema.Struct({ path: Schema.String, initialText: Schema.String });
export type MemoryFile = typeof MemoryFile.Type;

export const ThinkingLevel = Schema.Literals(["off", "minimal", "low", "medium", "high", "xhigh", "max"]);
export type ThinkingLevel = typeof ThinkingLevel.Type;

export const ModelName = Schema.String.check(Schema.isPattern(/\S/u, { expected: 'a model, such as "provider/id"' }));

/** Model names in order of preference: a list, or one string with commas. */
export const ModelList = Schema.Union([Schema.String, Schema.Array(ModelName)]);

export const parseModelList = (list: typeof ModelList.Type): Array<string> =>
  [list]
    .flat()
    .flatMap((names) => names.split(/[,，]/))
    .map((name) => name.trim())
    .filter((name) => name !== "");

/** Splits a model name such as `sonnet:high`. A suffix that is not a thinking level stays in `name`. */
export const parseThinkingSuffix = (model: string): { readonly name: string; readonly thinking?: ThinkingLevel } => {
  const colonIndex = model.lastIndexOf(":");
  const suffix = model.slice(colonIndex + 1).toLowerCase();
  return colonIndex > 0 && Schema.is(ThinkingLevel)(suffix)
    ? { name: model.slice(0, colonIndex), thinking: suffix }
    : { name: model };
};

/** A file that a role must or may write. `name` is a relative path that stays inside the run's outputs directory. */
export interface OutputContract {
  readonly name: string;
  readonly description: string;
  readonly required: boolean;
}

/** A role as its source defines it, with other tools' field names and values normalized. */
export interface Role {
  readonly name: string;
  readonly description: string;
  readonly origin: "built-in" | "package" | "user" | "project";
  /** The Markdown or configuration file that defines it. */
  readonly file: string;
  readonly prompt: string;
  readonly capability: Capability;
  /** Built-in tools go by Pi's names; others are as written, and are matched without regard to case. */
  readonly tools: ReadonlyArray<string>;
  /** Whether `tools` is the whole list. Otherwise it adds to the capability's set. */
  readonly exactTools: boolean;
  readonly deniedTools: ReadonlyArray<string>;
  readonly permissions: Permissions;
  /** Whether it also gets the parent's tools that match `subagents.webTools`. */
  readonly webTools: boolean;
  readonly resources: Resources;
  /** `provider/id` or a bare alias, without a thinking suffix. Absent for `inherit`. */
  readonly model?: string | undefined;
  /** Names with their thinking suffixes. If absent, `subagents.fallbackModels` applies. */
  readonly fallbackModels?: ReadonlyArray<string> | undefined;
  readonly thinking?: ThinkingLevel | undefined;
  readonly repoSearchGuard: boolean;
  readonly contextFiles: boolean;
  readonly outputs: ReadonlyArray<OutputContract>;
  readonly outputSchema?: Schema.JsonObject | undefined;
  readonly verifyCommand?: string | undefined;
  readonly worktree: boolean;
  /** With `none`, it may change only its outputs, whatever its tools are. */
  readonly writeScope: WriteScope;
  readonly limits: Limits;
  /** The names of the skills whose text is added to `prompt`. */
  readonly skills: ReadonlyArray<string>;
  /** Whether `spawn_subagent` starts it in the background. */
  readonly background: boolean;
  readonly memory?: MemoryScope | undefined;
  /** Set when it is spawned, if the parent may write. */
  readonly writableMemory?: MemoryFile | undefined;
  /** Probable mistakes in its definition, for results and `ming doctor`. */
  readonly warnings: ReadonlyArray<string>;
  /** Fields of the file that have no effect here. */
  readonly ignoredFields: ReadonlyArray<string>;
}

/** The canonical form of a role name: lower case, with hyphens for spaces and underscores. */
export const normalizeRoleName = (name: string): string =>
  name
    .trim()
    .toLowerCase()
    .replace(/[\s_]+/g, "-");

export const isToolDenied = ({ deniedTools }: Role, toolName: string): boolean =>
  deniedTools.some((pattern) => matchesWildcard(pattern, toolName));

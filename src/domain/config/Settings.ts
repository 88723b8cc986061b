// The one definition of the configuration keys. Their types, defaults, validation and JSON Schema derive from it.
import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import { TOOL_NAMES } from "../../shared/ToolNames.ts";
import { ModelList, ModelName } from "../roles/Role.ts";
import { SandboxMode } from "../sandbox/SandboxSpec.ts";
import { Limits, PositiveNumber } from "./Limits.ts";

export const Presentation = Schema.Literals(["manual", "inline", "split", "tab", "auto"]);
export type Presentation = typeof Presentation.Type;

interface KeyOptions {
  readonly description: string;
  /** Whether the key is ignored in a project's file. */
  readonly userOnly?: boolean;
}

export const defineOptionalKey = <S extends Schema.Top>(
  schema: S,
  { description, userOnly = false }: KeyOptions,
): Schema.optionalKey<S["Rebuild"]> =>
  Schema.optionalKey(
    schema.annotate({
      description: userOnly ? `${description}. Counts only in the user's file` : description,
      userOnly,
    }),
  );

/** A key that is optional in a file, and always present in `Settings`. */
const defineKey = <S extends Schema.Codec<unknown, unknown>>(
  schema: S,
  options: KeyOptions & { readonly default: S["Encoded"] },
): Schema.withDecodingDefaultKey<S> => {
  const annotated = defineOptionalKey(schema.annotate({ default: options.default }), options).schema as S; // annotations keep the type
  return Schema.withDecodingDefaultKey<S>(Effect.succeed(options.default))(annotated);
};

/** A group of keys, which are merged across files one by one. */
const defineSection = <S extends Schema.Struct<Schema.Struct.Fields>>(
  schema: S,
  description: string,
): Schema.withDecodingDefaultKey<S> =>
  Schema.withDecodingDefaultKey<S>(Effect.succeed({}))(schema.annotate({ description }) as S); // annotations keep the type

const NamePattern = Schema.String.check(Schema.isPattern(/\S/u, { expected: "a name, where * matches anything" }));
const ProgramName = Schema.String.check(Schema.isPattern(/\S/u, { expected: 'a program, such as "pwsh.exe"' }));
const ShellCommand = Schema.String.check(Schema.isPattern(/\S/u, { expected: 'a command, such as "npm ci"' }));
const SlotCount = Schema.Int.check(
  Schema.isBetween({ minimum: 1, maximum: 64 }, { expected: "a whole number from 1 to 64" }),
);
const Minutes = Schema.Finite.check(Schema.isGreaterThanOrEqualTo(0, { expected: "a number of minutes, 0 or more" }));
const Fraction = Schema.Finite.check(
  Schema.isGreaterThan(0),
  Schema.isLessThan(1, { expected: "a number between 0 and 1" }),
);

const WindowsTerminalSettings = Schema.Struct({
  size: defineKey(Fraction, { description: "The share of the window that a split pane takes", default: 0.45 }),
  shell: defineOptionalKey(ProgramName, {
    description: "The shell that a Windows Terminal pane runs in",
    userOnly: true,
  }),
});

/** The keys under `subagents`, except the two that are indexed by role name. */
export const SubagentSettings = Schema.Struct({
  slots: defineKey(SlotCount, { description: "How many subagents run at once", default: 6 }),
  tools: defineKey(Schema.Array(Schema.Literals(TOOL_NAMES)), {
    description: "The tools that the model is given",
    default: TOOL_NAMES,
  }),
  keepOpen: defineKey(Schema.Boolean, { description: "Whether a finished subagent takes follow-ups", default: true }),
  retainCompletedMinutes: defineKey(Minutes, {
    description: "How long a finished run is kept",
    default: 7 * 24 * 60,
    userOnly: true,
  }),
  isolateProcesses: defineKey(Schema.Boolean, {
    description: "Gives every subagent a process of its own",
    default: false,
  }),
  exceedParent: defineKey(Schema.Boolean, {
    description: "Lets a subagent write or run commands when its parent has no such tool",
    default: false,
    userOnly: true,
  }),
  sandbox: defineKey(SandboxMode, {
    description: "Whether a subagent's shell runs in bubblewrap, which keeps it inside its write scope",
    default: "auto",
    userOnly: true,
  }),
  excludeExtensions: defineKey(Schema.Array(NamePattern), {
    description: "Extensions that no subagent loads: package names, file names or paths, where * matches anything",
    default: [],
    userOnly: true,
  }),
  webTools: defineKey(Schema.Array(NamePattern), {
    description: "The parent's tools that a researcher gets",
    default: ["*web*", "*fetch*", "*context7*"],
  }),
  fallbackModels: defineKey(ModelList, {
    description: "Models that take over, in order, when a provider fails; a role's own list takes its place",
    default: [],
  }),
  budgetUsd: defineOptionalKey(PositiveNumber, {
    description: "The cost of all subagents of a conversation, in US dollars, at which they wrap up",
  }),
  worktreeSetupHook: defineOptionalKey(ShellCommand, {
    description: "A shell command that runs in each new worktree, before the subagent's first tool call",
  }),
  limits: defineSection(Limits, "Bounds on each turn of every subagent; a role's own take their place"),
  presentation: defineKey(Presentation, { description: "How a subagent is shown", default: "manual" }),
  fallback: defineKey(Schema.Literals(["inline", "manual", "error"]), {
    description: "What happens when a pane is asked for and the terminal cannot open one",
    default: "inline",
  }),
  windowsTerminal: defineSection(WindowsTerminalSettings, "The pane of the split and tab presentations"),
});
type SubagentSettings = typeof SubagentSettings.Type;

export const RepoSearchSettings = Schema.Struct({
  model: defineOptionalKey(ModelName, {
    description: "The model of repo_search and the explore role; without it, the parent's",
  }),
  presentation: defineOptionalKey(Presentation, {
    description: "How repo_search is shown; without it, subagents.presentation",
  }),
});

/** An entry of `subagents.roles`. The role loader validates `fields`. */
export interface ConfiguredRole {
  readonly name: string;
  readonly file: string;
  readonly origin: "user" | "project";
  readonly fields: Readonly<Record<string, unknown>>;
}

/** The effective configuration: the defaults, overridden by the user's file, then by a trusted project's. */
export interface Settings extends SubagentSettings {
  readonly roles: ReadonlyArray<ConfiguredRole>;
  /** Indexed by normalized role name. */
  readonly roleModels: ReadonlyMap<string, { readonly model: string; readonly file: string }>;
  readonly repoSearch: typeof RepoSearchSettings.Type;
  /** Warnings from reading the files, such as a user-only key in a project's file. */
  readonly notes: ReadonlyArray<string>;
}

export const DEFAULT_SETTINGS: Settings = {
  ...Schema.decodeSync(SubagentSettings)({}),
  roles: [],
  roleModels: new Map(),
  repoSearch: {},
  notes: [],
};

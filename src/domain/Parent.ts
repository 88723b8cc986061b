import * as Schema from "effect/Schema";
import type { ThinkingLevel } from "./roles/Role.ts";

export type Mode = "build" | "ask" | "plan";

/** Pi's trust decision for a project. `undecided` means that the user was never asked. */
export const PiTrust = Schema.Literals(["yes", "no", "undecided"]);
export type PiTrust = typeof PiTrust.Type;

/** Any value. `Schema.Unknown` would reject an object with an `undefined` field when encoding JSON. */
const OpaqueValue: Schema.Codec<unknown> = Schema.Any;

export const ModelInfo = Schema.Struct({
  provider: Schema.String,
  id: Schema.String,
  reasoning: Schema.Boolean,
  /** Whether only the parent can reach it, so that its requests must be relayed. */
  relayed: Schema.Boolean,
  /** Whether its API key came from the command line, which no other process can read. */
  keyInMemory: Schema.optional(Schema.Boolean),
  /** Whether an extension routes each of its requests to another model. */
  virtual: Schema.optional(Schema.Boolean),
  /** Pi's own definition of the model, for the worker. */
  definition: OpaqueValue,
});
export type ModelInfo = typeof ModelInfo.Type;

export const ToolInfo = Schema.Struct({
  name: Schema.String,
  /** The extension that provides it: a file, or `builtin:<name>`. Absent for Pi's own file and shell tools. */
  extension: Schema.optional(Schema.String),
  /** `active` tools are declared to the model; `callable` ones are reached through codemode or tool search. */
  state: Schema.Literals(["active", "callable", "inactive"]),
  description: Schema.optional(Schema.String),
  /** Its `readOnlyHint`. */
  readOnly: Schema.optional(Schema.Boolean),
});
export type ToolInfo = typeof ToolInfo.Type;

/** The session that delegates, at the time of a call. */
export interface Parent {
  /** Absent for the command line. */
  readonly sessionId?: string | undefined;
  readonly model?: ModelInfo | undefined;
  readonly thinking: ThinkingLevel;
  /** The models that have a login. There can be hundreds, so they are listed on demand. */
  readonly models: () => ReadonlyArray<ModelInfo>;
  /** The `provider/id` of each model that the user has scoped Pi to. Absent or empty if there is no scope. */
  readonly scopedModels?: ReadonlyArray<string> | undefined;
  readonly tools: ReadonlyArray<ToolInfo>;
  readonly mode: Mode;
  readonly trust: PiTrust;
  /** Whether the terminal can open a pane. */
  readonly panes: boolean;
}

export const ExtensionInfo = Schema.Struct({
  /** A file, or `builtin:<name>`. */
  path: Schema.String,
  /** The package source that it came from, such as `npm:pi-lens`. */
  source: Schema.String,
  /** Whether it is a policy extension, which every role must load. One that failed to load counts as such. */
  gate: Schema.Boolean,
  failedToLoad: Schema.optional(Schema.Boolean),
  /** The hooks that it must handle in a subagent, because it blocks or rewrites with them in the parent. */
  requiredHooks: Schema.optional(Schema.Array(Schema.String)),
  /** Whether it changes requests to providers. */
  hooksRequests: Schema.optional(Schema.Boolean),
  /** The providers that it registers as it loads. */
  providers: Schema.optional(Schema.Array(Schema.String)),
});
export type ExtensionInfo = typeof ExtensionInfo.Type;

/** The flags of the parent's command line that narrow it. */
export const ParentRestrictions = Schema.Struct({
  noContextFiles: Schema.Boolean,
  excludedTools: Schema.Array(Schema.String),
  /** Absent unless a flag replaces the default tools. */
  allowedTools: Schema.optional(Schema.Array(Schema.String)),
});
export type ParentRestrictions = typeof ParentRestrictions.Type;

/** What the parent has loaded, except this package and `subagents.excludeExtensions`. */
export const ParentResources = Schema.Struct({
  extensions: Schema.Array(ExtensionInfo),
  skills: Schema.Array(Schema.String),
  /** The skills that Pi finds in `skills`. */
  skillFiles: Schema.optional(Schema.Array(Schema.Struct({ name: Schema.String, path: Schema.String }))),
  /** `system` replaces Pi's own system prompt, and `append` follows it. Each entry is a file path or a text. */
  prompts: Schema.optional(
    Schema.Struct({
      system: Schema.optional(Schema.String),
      append: Schema.optional(Schema.mutable(Schema.Array(Schema.String))),
    }),
  ),
  /** Values of the flags that extensions registered, from the parent's command line. */
  flags: Schema.Array(Schema.Tuple([Schema.String, Schema.Union([Schema.Boolean, Schema.String])])),
  restrictions: Schema.optional(ParentRestrictions),
});
export type ParentResources = typeof ParentResources.Type;

export const isThirdParty = (extensionPath: string): boolean => !extensionPath.startsWith("builtin:");

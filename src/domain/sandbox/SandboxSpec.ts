import * as Schema from "effect/Schema";

export const SandboxMode = Schema.Literals(["auto", "off", "required"]);
export type SandboxMode = typeof SandboxMode.Type;

/** What a subagent's shell may change. Paths are real paths. The claims of other tasks are always excluded. */
export const SandboxSpec = Schema.Struct({
  isRequired: Schema.Boolean,
  /** The only existing paths of its checkout that it may change. Absent if there is no such limit. */
  scopePaths: Schema.optional(Schema.Array(Schema.String)),
  /** Whether Git's index, `HEAD` and local branches are read-only. */
  isGitReadOnly: Schema.Boolean,
  worktree: Schema.optional(Schema.Struct({ repo: Schema.String, path: Schema.String })),
});
export type SandboxSpec = typeof SandboxSpec.Type;

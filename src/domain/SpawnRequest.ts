import * as Schema from "effect/Schema";
import { Limits } from "./config/Limits.ts";
import { ThinkingLevel } from "./roles/Role.ts";
import { Strings } from "./Strings.ts";

const { optional } = Schema;

/** What a subagent is told. */
export const TaskPrompt = Schema.Struct({
  prompt: Schema.String,
  relevantFiles: optional(Strings),
  constraints: optional(Strings),
  expectedOutput: optional(Schema.String),
});
export type TaskPrompt = typeof TaskPrompt.Type;

/** Work with rules of its own, whatever its role says. */
export const Purpose = Schema.TaggedUnion({
  /** `repo_search`, and a batch's research tasks: the built-in `explore` tools and guard. */
  Search: {},
  /** `research`: writes only its findings, and stops at the wall clock. */
  Research: { findingsPath: optional(Schema.String), capMs: optional(Schema.Finite) },
});
export type Purpose = typeof Purpose.Type;

/**
 * One subagent to start. Every tool and command turns its input into this. It is stored with the run and planned again
 * for a follow-up after a restart, so each field must be JSON, and each new field optional.
 */
export const SpawnRequest = Schema.Struct({
  ...TaskPrompt.fields,
  description: optional(Schema.String),
  /** Default `explore`. */
  role: optional(Schema.String),
  cwd: optional(Schema.String),
  model: optional(Schema.String),
  thinking: optional(ThinkingLevel),
  worktree: optional(Schema.Boolean),
  /** Whether the worktree starts with the checkout's uncommitted work. */
  dirty: optional(Schema.Boolean),
  /** A settled subagent's id, or `parent`. */
  resumeFrom: optional(Schema.String),
  /** A JSON Schema, or its JSON text. It replaces the role's. */
  outputSchema: optional(Schema.Union([Schema.String, Schema.JsonObject])),
  /** A shell command that must succeed for a turn to complete. It runs after the role's. */
  verifyCommand: optional(Schema.String),
  /** The user's own limits, which replace those of the role and the configuration. No tool parameter sets them. */
  limits: optional(Limits),
  purpose: optional(Purpose),
  /** Set where no pane is ever opened, whatever the configured presentation: in a batch, and on the command line. */
  managed: optional(Schema.Boolean),
});
export type SpawnRequest = typeof SpawnRequest.Type;

import * as Schema from "effect/Schema";

/** Paths that a task holds while it runs. `read` claims may overlap each other; a `write` claim overlaps nothing. */
export const Claim = Schema.Struct({
  /** Names the task in a refusal, such as `task "logger" of batch 1a2b3c4d`. */
  holder: Schema.String,
  access: Schema.Literals(["read", "write"]),
  /** Absolute, with symlinks resolved. */
  paths: Schema.Array(Schema.String),
});
export type Claim = typeof Claim.Type;

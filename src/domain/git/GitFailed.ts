import * as Schema from "effect/Schema";

/** A Git command could not be started, timed out, or exited with an unexpected code. */
export class GitFailed extends Schema.TaggedError<GitFailed>()("GitFailed", {
  problem: Schema.String,
  exitCode: Schema.optional(Schema.Int),
}) {
  override get message(): string {
    return this.problem;
  }
}

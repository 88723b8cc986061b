import * as Schema from "effect/Schema";
import { escapeControlCharacters } from "../../shared/Text.ts";

export const DiscardResult = Schema.Struct({
  action: Schema.Literal("discard"),
  subagentIds: Schema.Array(Schema.String),
  /** `commit` is the last commit of the branch. It is absent if the branch was already deleted. */
  worktrees: Schema.Array(
    Schema.Struct({
      path: Schema.String,
      branch: Schema.String,
      commit: Schema.optional(Schema.String),
      wasAbsent: Schema.optional(Schema.Boolean),
    }),
  ),
});
export type DiscardResult = typeof DiscardResult.Type;

export const formatDiscardResult = ({ worktrees }: DiscardResult): string =>
  [
    ...worktrees.map(({ path, branch, commit, wasAbsent }) => {
      if (wasAbsent) return `The worktree ${escapeControlCharacters(path)} and the branch ${branch} are gone already.`;
      const tip = commit === undefined ? "" : ` (was ${commit.slice(0, 12)})`;
      return `Discarded the worktree ${escapeControlCharacters(path)} and the branch ${branch}${tip}.`;
    }),
    "apply still brings the saved changes, until the run is pruned.",
  ].join("\n");

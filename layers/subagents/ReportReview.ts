// What the parent can check about a completed report, without a model.
import { resolve } from "node:path";
import * as Effect from "effect/Effect";
import * as Predicate from "effect/Predicate";
import type { Git } from "../../services/Git.ts";
import { findCitations } from "../../src/domain/results/Citations.ts";
import type { Run, RunResult } from "../../src/domain/Run.ts";
import { resolveRealPath } from "../../src/shared/Paths.ts";
import { STRUCTURED_OUTPUT_TOOL } from "../../src/shared/ToolNames.ts";
import { findInvalidCitations } from "./CitationCheck.ts";
import type { SubagentContext } from "./SubagentContext.ts";

const listStrings = (value: unknown): Array<string> => {
  if (typeof value === "string") return [value];
  return Predicate.isObjectOrArray(value) ? Object.values(value).flatMap(listStrings) : [];
};

/** A follow-up or a resumed subagent may answer from what it read before. `explore` also gets tasks that are no search. */
const isUngroundedSearch = ({ config, getState }: SubagentContext, result: RunResult, text: string): boolean =>
  getState().history?._tag === "Empty" &&
  result.toolCalls.every((call) => call.startsWith(STRUCTURED_OUTPUT_TOOL)) &&
  (config.profile.isSearch || (result.role === "explore" && findCitations(text).length > 0));

/** Call it while the turn's worktree exists. A researcher cites other projects, so its citations are not checked. */
export const reviewReport = Effect.fnUntraced(function* (
  context: SubagentContext,
  result: RunResult,
): Effect.fn.Return<Pick<Run, "invalidCitations" | "isUngrounded">, never, Git> {
  if (result.status !== "completed" || context.config.research) return {};
  const { cwd, project, worktree, receipt } = result;
  const text = [result.report, ...listStrings(result.structuredOutput)].join("\n");
  const deletedPaths = (receipt?.changed ?? []).filter(({ change }) => change === "deleted").map(({ path }) => path);
  const invalidCitations = yield* findInvalidCitations({
    text,
    roots: [cwd, resolveRealPath(cwd), worktree?.path ?? project],
    deletedPaths: [...deletedPaths, ...(receipt?.unattributed ?? [])].map((path) => resolve(cwd, path)),
  });
  return {
    invalidCitations: invalidCitations.length > 0 ? invalidCitations : undefined,
    isUngrounded: isUngroundedSearch(context, result, text) || undefined,
  };
});

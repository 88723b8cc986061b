import * as Result from "effect/Result";
import { findClosestMatches, isCloseMatch } from "../shared/ClosestMatches.ts";
import { formatList, truncateLine } from "../shared/Text.ts";
import { Refused } from "./Errors.ts";

/** Expands `input` to the only one of `ids` that starts with it. `ids` may contain duplicates. */
export const resolveIdPrefix = (input: string, ids: ReadonlyArray<string>): Result.Result<string, Refused> => {
  const prefix = input.trim().toLowerCase();
  const matches = prefix === "" ? [] : [...new Set(ids.filter((id) => id.startsWith(prefix)))];
  if (matches.length > 1) {
    const problem = `The id "${prefix}" matches several runs: ${formatList(matches, 8)}.`;
    return Result.fail(new Refused({ problem, fix: "Use a longer prefix." }));
  }
  if (matches[0] !== undefined) return Result.succeed(matches[0]);
  const closestId = findClosestMatches(prefix, ids).find((id) => isCloseMatch(prefix, id));
  const suggestion = closestId === undefined ? "" : `Did you mean ${closestId}? `;
  return Result.fail(
    new Refused({
      problem: `No stored run has the id "${truncateLine(input, 60)}".`,
      fix: `${suggestion}"ming list" shows the runs that have not expired.`,
    }),
  );
};

// What `ming undo` and `ming apply` share.
import { resolve } from "node:path";
import * as Argument from "effect/cli/Argument";
import * as Effect from "effect/Effect";
import { Changes } from "../services/Changes.ts";
import type { RestoreAction } from "../src/domain/changes/ChangeResults.ts";
import { formatRestoreResult } from "../src/domain/format/Changes.ts";
import { jsonFlag, targetArgument } from "./Flags.ts";
import { CommandFailed, printJson, printText } from "./Output.ts";

export const selectionParameters = {
  id: targetArgument,
  paths: Argument.String("PATH").pipe(
    Argument.withDescription("Only these files or directories, as the receipt names them"),
    // Other relative paths start from the subagent's directory.
    Argument.map((path) => (/^\.\.?($|[/\\])/.test(path) ? resolve(path) : path)),
    Argument.variadic(),
  ),
  json: jsonFlag,
};

interface RestoreInput {
  readonly id: string;
  readonly paths: ReadonlyArray<string>;
  readonly json: boolean;
}

/** Exits with 1 on a conflict. */
export const runRestore = Effect.fnUntraced(function* (action: RestoreAction, { id, paths, json }: RestoreInput) {
  const changes = yield* Changes;
  const result = yield* changes[action]({ id, paths: paths.length > 0 ? paths : undefined });
  yield* json ? printJson(result) : printText(formatRestoreResult(result));
  if (result.conflicts.length > 0) return yield* new CommandFailed();
});

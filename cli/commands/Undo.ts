import * as Command from "effect/cli/Command";
import { storeLayer } from "../Layers.ts";
import { runRestore, selectionParameters } from "../Restore.ts";

export const undoCommand = Command.make("undo", selectionParameters, (input) => runRestore("undo", input)).pipe(
  Command.provide(storeLayer),
  Command.withDescription("Take a subagent's changes out of the checkout, keeping later edits"),
  Command.withExamples([{ command: "ming undo 3f9a" }, { command: "ming undo 3f9a src/log.ts" }]),
);

import * as Command from "effect/cli/Command";
import { storeLayer } from "../Layers.ts";
import { runRestore, selectionParameters } from "../Restore.ts";

export const applyCommand = Command.make("apply", selectionParameters, (input) => runRestore("apply", input)).pipe(
  Command.provide(storeLayer),
  Command.withDescription("Put undone changes back, or merge a worktree's changes into the checkout"),
  Command.withExamples([{ command: "ming apply 3f9a" }, { command: "ming apply 3f9a src/log.ts" }]),
);

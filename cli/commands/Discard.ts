import * as Command from "effect/cli/Command";
import * as Effect from "effect/Effect";
import { WorktreeWork } from "../../services/WorktreeWork.ts";
import { formatDiscardResult } from "../../src/domain/worktrees/DiscardResult.ts";
import { makeSwitch } from "../Flags.ts";
import { storeLayer } from "../Layers.ts";
import { printJson, printText } from "../Output.ts";
import { selectionParameters } from "../Restore.ts";

export const discardCommand = Command.make(
  "discard",
  {
    id: selectionParameters.id,
    force: makeSwitch("force", "Also delete work that cannot be saved, such as the commits of a nested repository"),
    json: selectionParameters.json,
  },
  Effect.fnUntraced(function* ({ id, force, json }) {
    const worktreeWork = yield* WorktreeWork;
    const result = yield* worktreeWork.discard({ id, force });
    yield* json ? printJson(result) : printText(formatDiscardResult(result));
  }),
).pipe(
  Command.provide(storeLayer),
  Command.withDescription("Remove a subagent's worktree and branch; its saved changes can still be applied"),
  Command.withExamples([{ command: "ming discard 3f9a" }]),
);

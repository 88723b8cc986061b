import * as Command from "effect/cli/Command";
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import { RemoteControl } from "../../services/RemoteControl.ts";
import { jsonFlag, targetArgument } from "../Flags.ts";
import { storeLayer } from "../Layers.ts";
import { printError, printJson, printText } from "../Output.ts";
import { formatTargetStatus, readTarget, refuseControlFromSubagent, resolveTarget } from "../Targets.ts";

export const cancelCommand = Command.make(
  "cancel",
  { id: targetArgument, json: jsonFlag },
  Effect.fnUntraced(function* ({ id, json }) {
    yield* refuseControlFromSubagent;
    const remoteControl = yield* RemoteControl;
    const target = yield* resolveTarget(id);
    const wasCancelled = yield* remoteControl.cancelTarget(target);
    if (!wasCancelled) yield* printError(`Nothing was cancelled: ${target.kind} ${target.id} had already ended.`);
    const result = yield* readTarget(target);
    yield* json ? printJson(result) : printText(formatTargetStatus(result, yield* Clock.currentTimeMillis));
  }),
).pipe(
  Command.provide(storeLayer),
  Command.withDescription("Cancel a run or a batch of any Pi or ming process"),
  Command.withExamples([{ command: "ming cancel 3f9a" }]),
);

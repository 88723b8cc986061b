import * as Command from "effect/cli/Command";
import * as Effect from "effect/Effect";
import { RemoteControl } from "../../services/RemoteControl.ts";
import { RunStore } from "../../services/RunStore.ts";
import { Refused } from "../../src/domain/Errors.ts";
import { checkTaskPrompt } from "../../src/domain/TaskPrompt.ts";
import { escapeControlCharacters } from "../../src/shared/Text.ts";
import { idArgument, jsonFlag, makeOptionalArgument } from "../Flags.ts";
import { readPrompt } from "../Input.ts";
import { storeLayer } from "../Layers.ts";
import { printJson, printText } from "../Output.ts";
import { refuseControlFromSubagent, resolveTarget } from "../Targets.ts";

export const sendCommand = Command.make(
  "send",
  {
    id: idArgument,
    message: makeOptionalArgument("MESSAGE", "The message; read from standard input if omitted or -"),
    json: jsonFlag,
  },
  Effect.fnUntraced(function* ({ id, message, json }) {
    yield* refuseControlFromSubagent;
    const remoteControl = yield* RemoteControl;
    const store = yield* RunStore;
    const { kind, id: subagentId } = yield* resolveTarget(id);
    if (kind === "batch") {
      return yield* new Refused({
        problem: `A message goes to one subagent, and ${subagentId} is a batch.`,
        fix: `"ming show ${subagentId}" lists the ids of its tasks.`,
      });
    }
    const text = yield* readPrompt(message);
    yield* Effect.fromResult(checkTaskPrompt({ prompt: text }));
    const wasSteered = yield* remoteControl.steerSubagent(subagentId, text);
    const run = yield* store.read(subagentId);
    if (!wasSteered) {
      return yield* new Refused({
        problem: `Subagent ${subagentId} has no running turn to steer: its status is ${run.status}.`,
        fix: `To continue it: ming run --resume-from ${subagentId} --role ${escapeControlCharacters(run.role)} "<message>"`,
      });
    }
    yield* json ? printJson(run) : printText(`Subagent ${subagentId} gets the message with its next model request.`);
  }),
).pipe(
  Command.provide(storeLayer),
  Command.withDescription("Steer the running turn of a subagent of any Pi or ming process"),
  Command.withExamples([{ command: 'ming send 3f9a "Leave the tests as they are"' }]),
);

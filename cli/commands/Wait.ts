import * as Argument from "effect/cli/Argument";
import * as Command from "effect/cli/Command";
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import { RemoteControl } from "../../services/RemoteControl.ts";
import { findIncompleteStatus } from "../../src/shared/Status.ts";
import { jsonFlag, targetArgument } from "../Flags.ts";
import { storeLayer } from "../Layers.ts";
import { checkExitStatus, printJson, printText } from "../Output.ts";
import { formatTargetStatus, readTarget, resolveTarget } from "../Targets.ts";

export const waitCommand = Command.make(
  "wait",
  { ids: Argument.atLeast(targetArgument, 1), json: jsonFlag },
  Effect.fnUntraced(function* ({ ids, json }) {
    const remoteControl = yield* RemoteControl;
    const targets = yield* Effect.forEach(ids, resolveTarget);
    const results = yield* Effect.forEach(
      targets,
      (target) => Effect.andThen(remoteControl.awaitTarget(target), readTarget(target)),
      { concurrency: "unbounded" },
    );
    const now = yield* Clock.currentTimeMillis;
    yield* json ? printJson(results) : printText(results.map((result) => formatTargetStatus(result, now)).join("\n"));
    yield* checkExitStatus({ status: findIncompleteStatus(results.map(({ status }) => status)) ?? "completed" });
  }),
).pipe(
  Command.provide(storeLayer),
  Command.withDescription("Wait until runs or batches of any Pi or ming process have ended"),
  Command.withExamples([{ command: "ming wait 3f9a 77c2" }, { command: "ming wait 3f9a && ming diff 3f9a" }]),
);

import * as Argument from "effect/cli/Argument";
import * as Command from "effect/cli/Command";
import * as Effect from "effect/Effect";
import { Batches } from "../../services/Batches.ts";
import { toStepRequest } from "../../src/domain/tools/StepRequest.ts";
import { Step } from "../../src/domain/tools/ToolSchemas.ts";
import { renameRoleField } from "../../src/shared/RoleAlias.ts";
import { modelFlag, projectFlags, thinkingFlag } from "../Flags.ts";
import { readJsonArray } from "../Input.ts";
import { refuseNestedCall, runBatchJob } from "../Jobs.ts";

export const chainCommand = Command.make(
  "chain",
  {
    file: Argument.String("FILE").pipe(
      Argument.withDescription("A JSON array of {agent, task, cwd?, model?}; - is standard input"),
    ),
    model: modelFlag,
    thinking: thinkingFlag,
    project: projectFlags,
  },
  Effect.fnUntraced(function* ({ file, model, thinking, project }) {
    yield* refuseNestedCall;
    const steps = yield* readJsonArray(file, { itemName: "step", itemSchema: Step, normalizeItem: renameRoleField });
    const requests = steps.map((step) => toStepRequest(step, { model, thinking }));
    const startChain = Batches.use((batches) => batches.chain(requests));
    yield* runBatchJob(startChain, project);
  }),
).pipe(
  Command.withDescription("Run steps in order, passing each the previous report as {previous}"),
  Command.withExamples([
    { command: "ming chain steps.json" },
    {
      command: `echo '[{"agent": "explore", "task": "Map src"}, {"agent": "plan", "task": "Refactor: {previous}"}]' | ming chain -`,
    },
  ]),
);

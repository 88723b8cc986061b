import * as Argument from "effect/cli/Argument";
import * as Command from "effect/cli/Command";
import * as Flag from "effect/cli/Flag";
import * as Effect from "effect/Effect";
import { Batches } from "../../services/Batches.ts";
import { DEFAULT_CONCURRENCY, MAX_CONCURRENCY } from "../../src/domain/Batch.ts";
import { ClaimedTask } from "../../src/domain/tools/ToolSchemas.ts";
import { makeOptionalTextFlag, projectFlags } from "../Flags.ts";
import { readJsonArray } from "../Input.ts";
import { refuseNestedCall, runBatchJob } from "../Jobs.ts";

export const batchCommand = Command.make(
  "batch",
  {
    file: Argument.String("FILE").pipe(
      Argument.withDescription("A JSON array of {id, task, paths, kind?, role?, model?}; - is standard input"),
    ),
    concurrency: Flag.Int("concurrency").pipe(
      Flag.withMetavar("N"),
      Flag.withDescription(`Concurrent tasks: 1 to ${MAX_CONCURRENCY}`),
      Flag.filter(
        (taskCount) => taskCount >= 1 && taskCount <= MAX_CONCURRENCY,
        () => `1 to ${MAX_CONCURRENCY}`,
      ),
      Flag.withDefault(DEFAULT_CONCURRENCY),
    ),
    model: makeOptionalTextFlag("model", {
      metavar: "MODEL",
      description: "provider/id, for the implementation tasks",
    }),
    project: projectFlags,
  },
  Effect.fnUntraced(function* ({ file, concurrency, model, project }) {
    yield* refuseNestedCall;
    const tasks = yield* readJsonArray(file, { itemName: "task", itemSchema: ClaimedTask });
    const startBatch = Batches.use((batches) => batches.claimed(tasks, { concurrency, model }));
    yield* runBatchJob(startBatch, project);
  }),
).pipe(
  Command.withDescription("Run independent tasks concurrently, each restricted to its own paths"),
  Command.withExamples([
    { command: "ming batch tasks.json --concurrency 4" },
    { command: `echo '[{"id": "log", "task": "Add levels", "paths": ["src/log.ts"]}]' | ming batch -` },
  ]),
);

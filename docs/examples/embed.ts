// Asks two subagents at once, and prints what each found: `node embed.ts [DIRECTORY]`.
import * as Console from "effect/Console";
import * as Effect from "effect/Effect";
import { layer, Subagents } from "pi-ming-subagents";

const askSubagent = Effect.fn(function* (prompt: string) {
  const subagents = yield* Subagents;
  const job = yield* subagents.spawn({ role: "explore", prompt });
  const { status, report, error } = yield* job.result;
  yield* Console.log(`${prompt}\n${status}: ${error ?? report}\n`);
});

const questions = ["What is this project for?", "How is it tested?"];

await Effect.forEach(questions, askSubagent, { concurrency: "unbounded" }).pipe(
  Effect.provide(layer({ cwd: process.argv[2] })),
  Effect.runPromise,
);

// Runs worktree subagents with real tools in an in-process worker.
import * as Effect from "effect/Effect";
import type { SpawnRequest } from "../../src/domain/SpawnRequest.ts";
import { awaitCondition, startApp } from "./app.ts";
import { useRepository } from "./repository.ts";
import { DEFAULT_FILES } from "./worktrees.ts";

type Call = string | { readonly path: string; readonly content: string };

export const startWorktreeApp = Effect.fnUntraced(function* (settings: object = {}) {
  const repository = useRepository({ ...DEFAULT_FILES, "a.txt": "1\n2\n3\n4\n5\n" });
  repository.runShell('mv "$PWD" ../project');
  const app = yield* startApp(settings, repository.root);
  const playTurn = Effect.fnUntraced(function* (prompt: string, calls: ReadonlyArray<Call>) {
    const turn = yield* app.turn(prompt);
    for (const call of calls) {
      if (typeof call === "string") turn.callTool("bash", { command: call });
      else turn.callTool("write", call);
    }
    yield* awaitCondition(() => turn.script.requestCount > calls.length);
    turn.answer("Done.");
  });
  const runSubagent = Effect.fnUntraced(function* (calls: ReadonlyArray<Call>, request: Partial<SpawnRequest> = {}) {
    const prompt = crypto.randomUUID();
    const job = yield* app.subagents.spawn({ prompt, role: "implement", worktree: true, ...request });
    yield* playTurn(prompt, calls);
    const result = yield* job.result;
    return { ...result, id: result.subagentId, worktree: result.worktree! };
  });
  return {
    ...app,
    playTurn,
    runSubagent,
    runShell: (script: string) => repository.runShell(script, app.cwd),
    getState: (id: string) =>
      Effect.map(Effect.flatMap(app.store.read(id), app.worktreeWork.refreshRun), (run) => run.worktree?.state),
  };
});

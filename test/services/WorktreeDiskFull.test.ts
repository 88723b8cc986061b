// Creates a worktree on a small tmpfs, in a process of its own under bubblewrap.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/fixture.ts";
import { useRepository } from "../support/repository.ts";

const CREATION_SCRIPT = `
  const [Effect, Layer, App, { Worktrees }, { RuntimePaths }] = await Promise.all(
    ["effect/Effect", "effect/Layer", "./layers/App.ts", "./services/Worktrees.ts", "./services/RuntimePaths.ts"].map((name) => import(name)),
  );
  const [agentDir, repo] = process.argv.slice(1);
  const creation = Effect.gen(function* () {
    const worktrees = yield* Worktrees;
    const { worktree, cwd } = yield* worktrees.planWorktree({ subagentId: "0000aaaa", cwd: repo });
    yield* (yield* worktrees.acquireWorktree(worktree, { cwd })).completeSetup;
  });
  const layer = Layer.provide(App.storeLayer, Layer.succeed(RuntimePaths, { agentDir, cwd: repo, home: agentDir }));
  console.log((await Effect.runPromise(Effect.provide(Effect.flip(Effect.scoped(creation)), layer))).message);
`;

test.each([
  ["a directory is copied", "node_modules/large"],
  ["a file is copied", ".env"],
  ["a rule is copied", "AGENTS.md"],
  ["a file is checked out", "large.txt"],
])("a disk that fills up while %s leaves no worktree", (_, path) => {
  const { root } = useRepository();
  const script = `cd "$1"; git init -q repo; cd repo; mkdir node_modules; printf '.env\\nnode_modules\\nAGENTS.md\\n' > .gitignore
    yes | head -c 3000000 > ${path}; git add -A; git commit -qm Start
    (cd "$2"; "$3" -e "$4" "$1/agent" "$1/repo")
    echo ---; ls -A ..; git branch --list 'subagent/*'; git worktree list | tail -n +2; git status --short`;
  const directory = join(root, "disk");
  const mountArgs = ["--dev-bind", "/", "/", "--size", "5000000", "--tmpfs", directory];
  const scriptArgs = [directory, ROOT, process.execPath, CREATION_SCRIPT];
  const output = execFileSync("bwrap", [...mountArgs, "bash", "-ec", script, "bash", ...scriptArgs], {
    encoding: "utf8",
  });
  expect(output.split("---\n")).toEqual([
    expect.stringMatching(/could not be created.*(no space left|unable to write)/is),
    "agent\nrepo\n",
  ]);
});

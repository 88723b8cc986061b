import { spawnSync } from "node:child_process";
import { renameSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "@effect/vitest";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import { vi } from "vitest";
import type { RestoreRequest } from "../../services/Changes.ts";
import { PathClaims } from "../../services/PathClaims.ts";
import { RunStore } from "../../services/RunStore.ts";
import { useChanges } from "../support/changes.ts";
import { readFileTree } from "../support/fileTree.ts";
import { ROOT, writeFiles } from "../support/fixture.ts";

const FILES = { "a.txt": "a\n", "b.txt": "b\n", "src/c.txt": "c\n" };

const getMessage = (effect: Effect.Effect<unknown, { readonly message: string }>) =>
  Effect.match(effect, { onFailure: ({ message }) => message, onSuccess: () => "succeeded" });

it.live("refuses bad input with the reason, and changes no file", () =>
  Effect.gen(function* () {
    const { beginTurn, changes, repo, root, runShell, services } = yield* useChanges(FILES);
    const [turn, idleTurn] = [yield* beginTurn(), yield* beginTurn()];
    yield* turn.runCommand("echo x > a.txt");
    const files = readFileTree(repo);
    const undo = (request: Partial<RestoreRequest> = {}) => getMessage(changes.undo({ id: turn.id, ...request }));
    expect(yield* undo()).toContain("is still running");
    yield* Effect.all([turn.endTurn, idleTurn.endTurn]);

    expect(yield* undo({ id: "ffffffff" })).toContain('No stored run has the id "ffffffff"');
    expect(yield* undo({ id: "../x" })).toContain("No stored run");
    expect(yield* undo({ id: "a0" })).toContain("matches several");
    expect(yield* undo({ id: idleTurn.id })).toContain("has no saved changes");
    expect(yield* undo({ paths: ["a.txt", "b.txt"] })).toContain('did not change the path "b.txt". Name one of: a.txt');
    expect(yield* getMessage(changes.apply({ id: turn.id }))).toContain("none of its changes is undone");
    for (const parent of [
      { mode: "plan", tools: [{ name: "write", state: "active" }] },
      { mode: "build", tools: [] },
    ]) {
      const policy = { parent, settings: { exceedParent: true } } as unknown as RestoreRequest["policy"];
      expect(yield* undo({ policy })).toContain("the parent is read-only");
    }
    yield* Effect.scoped(
      Effect.gen(function* () {
        const claim = { holder: "task one", access: "write", paths: [repo] } as const;
        yield* Context.get(services, PathClaims).acquireClaims([[claim, yield* Effect.scope]]);
        expect(yield* undo()).toContain("a.txt is claimed by task one");
      }),
    );

    const store = Context.get(services, RunStore);
    const receipt = { changed: [{ path: "a.txt", change: "added" as const }], unattributed: [], failedCommands: [] };
    yield* store.save({ ...(yield* store.read(idleTurn.id)), receipt });
    expect(yield* getMessage(changes.getDiff({ id: idleTurn.id }))).toContain("format version 1, which has no diff");

    renameSync(repo, `${repo} moved`);
    expect(yield* undo()).toContain("has been moved or deleted");
    expect((yield* changes.getDiff({ id: turn.id })).patch).toContain("+x");
    renameSync(`${repo} moved`, repo);

    runShell("mkdir ../bin; printf '#!/bin/sh\\necho git version 2.37.1' > ../bin/git; chmod +x ../bin/git");
    vi.stubEnv("PATH", `${join(root, "bin")}:${process.env.PATH}`);
    expect(yield* undo()).toContain('need Git 2.38 or later, and found version "2.37.1"');
    expect(readFileTree(repo)).toEqual(files);
  }),
);

/** Runs an undo in a process of its own, with `fault` in place of the first call of `method` that names `target`. */
const makeUndoScript = (method: string, target: string, fault: string) => `
  import fs from "node:fs";
  import { syncBuiltinESMExports } from "node:module";
  const original = fs.${method};
  fs.${method} = (...args) => {
    if (!args.some((argument) => String(argument).endsWith("${target}"))) return original(...args);
    fs.${method} = original;
    syncBuiltinESMExports();
    ${fault};
  };
  syncBuiltinESMExports();
  const [Effect, Layer, App, { Changes }, { RuntimePaths }] = await Promise.all(
    ["effect/Effect", "effect/Layer", "./layers/App.ts", "./services/Changes.ts", "./services/RuntimePaths.ts"].map((name) => import(name)),
  );
  const [agentDir, id] = process.argv.slice(1);
  const layer = Layer.provide(App.storeLayer, Layer.succeed(RuntimePaths, { agentDir, cwd: agentDir, home: agentDir }));
  const undo = Changes.use((changes) => changes.undo({ id }));
  console.log((await Effect.runPromise(Effect.provide(Effect.flip(undo), layer))).message);
`;

const KILL = 'process.kill(process.pid, "SIGKILL")';

it.live("an undo that is killed or runs out of disk space is rolled back or completed", () =>
  Effect.gen(function* () {
    const { agentDir, beginTurn, changes, repo } = yield* useChanges(FILES);
    const before = readFileTree(repo);
    const turn = yield* beginTurn();
    yield* turn.runCommand("echo x > a.txt; echo x > b.txt; rm -r src; touch src");
    yield* turn.endTurn;
    const after = readFileTree(repo);
    const runUndo = (...fault: Parameters<typeof makeUndoScript>) =>
      spawnSync(process.execPath, ["-e", makeUndoScript(...fault), agentDir, turn.id], { cwd: ROOT, encoding: "utf8" });

    const diskFull = runUndo("writeFileSync", "-2.new", 'throw new Error("ENOSPC: no space left on device")');
    expect(diskFull.stdout + diskFull.stderr).toContain("The undo failed, and no file was changed: ENOSPC");
    expect(readFileTree(repo)).toEqual(after);

    expect(runUndo("renameSync", "status.json", KILL).signal).toBe("SIGKILL");
    expect(readFileTree(repo)).not.toEqual(after);
    writeFiles(repo, { "new.txt": "user" });
    const userFile = { "new.txt": readFileTree(repo)["new.txt"] };
    expect(yield* getMessage(changes.apply({ id: turn.id }))).toContain("none of its changes is undone");
    expect(readFileTree(repo)).toEqual({ ...after, ...userFile });

    expect(runUndo("unlinkSync", ".old", KILL).signal).toBe("SIGKILL");
    expect(yield* getMessage(changes.undo({ id: turn.id }))).toContain("has nothing to undo");
    expect(readFileTree(repo)).toEqual({ ...before, ...userFile });
  }),
);

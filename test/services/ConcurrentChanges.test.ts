import { join } from "node:path";
import { expect, it } from "@effect/vitest";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as TestClock from "effect/testing/TestClock";
import { PathClaims } from "../../services/PathClaims.ts";
import { useChanges } from "../support/changes.ts";
import { expectDecisions } from "../support/gitGuard.ts";
import { makeStoreLayer } from "../support/storeLayer.ts";
import { waitUntil } from "../support/wait.ts";

const FILES = { "a.txt": "a\n", "b.txt": "b\n" };

it.effect("saves the changes of a command that is still running", () =>
  Effect.gen(function* () {
    const { beginTurn, changes, runShell } = yield* useChanges(FILES);
    runShell("echo mine > notes.txt");
    const turn = yield* beginTurn();
    yield* turn.beginCall({ _tag: "Shell", command: "rm notes.txt; npm test" });
    runShell("rm notes.txt");
    yield* TestClock.adjust("2 seconds");
    const readPatch = changes.getDiff({ id: turn.id }).pipe(
      Effect.map(({ patch }) => patch),
      Effect.orElseSucceed(() => ""),
    );
    expect(yield* Effect.promise(() => waitUntil(() => Effect.runPromise(readPatch)))).toContain("-mine");
  }),
);

it.live("in a large checkout, stores a save after the prepared checkpoint, whatever the command names", () =>
  Effect.gen(function* () {
    const { beginTurn, changes, readFile, runShell } = yield* useChanges(FILES);
    runShell("mkdir d; cd d; seq 2000 | xargs touch");
    const turn = yield* beginTurn();
    yield* turn.prepareCall;

    // The Git guard awaits the prepared checkpoint.
    yield* expectDecisions(turn, { refused: ["git clean -fd"] });
    runShell("echo mine > a.txt");
    yield* turn.runCommand("sed -i s/mine/formatted/ *.txt");
    yield* turn.settleTurn;
    yield* changes.undo({ id: turn.id });
    expect(readFile("a.txt")).toBe("mine\n");
  }),
);

it.live("does not blame a command that only reads for a change that happened while it ran", () =>
  Effect.gen(function* () {
    const { beginTurn, runShell } = yield* useChanges(FILES);
    const turn = yield* beginTurn();
    const endCall = yield* turn.beginCall({ _tag: "Shell", command: "grep -r missing ." });
    runShell("echo mine > a.txt");
    yield* endCall(1);
    expect(yield* turn.settleTurn).toMatchObject({
      changed: [],
      unattributed: [],
      failedCommands: [{ command: "grep -r missing .", exitCode: 1 }],
    });
  }),
);

it.live("lists a file that the parent wrote during a command, and that was deleted afterwards", () =>
  Effect.gen(function* () {
    const { beginTurn, changes, repo, runShell } = yield* useChanges(FILES);
    const turn = yield* beginTurn();
    const endCall = yield* turn.beginCall({ _tag: "Shell", command: "make clean" });
    yield* changes.beginParentCall("1", { _tag: "Write", path: join(repo, "a.txt") });
    runShell("echo parent > a.txt");
    yield* changes.endParentCall("1");
    // File times lag by up to one kernel tick.
    runShell("sleep 0.03; rm a.txt");
    yield* endCall();
    expect(yield* turn.endTurn).toEqual(["unattributed a.txt"]);
  }),
);

it.live("does not attribute a change inside the claim of another process", () =>
  Effect.gen(function* () {
    const { agentDir, beginTurn, repo, root } = yield* useChanges(FILES);
    const otherServices = yield* Layer.build(Layer.fresh(makeStoreLayer({ cwd: repo, root, agentDir })));
    const claim = { holder: "other", access: "write", paths: [join(repo, "b.txt")] } as const;
    yield* Context.get(otherServices, PathClaims).acquireClaims([[claim, yield* Effect.scope]]);
    const turn = yield* beginTurn();
    yield* turn.runCommand("echo x > a.txt; echo x > b.txt");
    expect(yield* turn.endTurn).toEqual(["modified a.txt", "unattributed b.txt"]);
  }),
);

it.live.each([
  ["autocrlf", "git config core.autocrlf true; rm *.txt; git checkout -q ."],
  ["SHA-256", "rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm Start"],
] as const)("under %s, the Git guard distinguishes a subagent's edit from the user's", ([, setUpScript]) =>
  Effect.gen(function* () {
    const { beginTurn, runShell } = yield* useChanges(FILES);
    runShell(`${setUpScript}; echo mine >> b.txt`);
    const turn = yield* beginTurn();
    yield* turn.runCommand("echo x >> a.txt; echo x >> b.txt");
    yield* expectDecisions(turn, { allowed: ["git restore a.txt"], refused: ["git restore b.txt"] });
  }),
);

it.live("attributes a write to a file that an undo or the parent has changed since the last checkpoint", () =>
  Effect.gen(function* () {
    const { beginTurn, changes, repo, runShell } = yield* useChanges(FILES);
    const undoneTurn = yield* beginTurn();
    yield* undoneTurn.writeFile("a.txt", "first attempt\n");
    yield* undoneTurn.endTurn;
    const turn = yield* beginTurn();
    yield* changes.undo({ id: undoneTurn.id });
    yield* changes.beginParentCall("parent-call", { _tag: "Write", path: join(repo, "b.txt") });
    runShell("echo parent > b.txt");
    yield* changes.endParentCall("parent-call");
    yield* turn.writeFile("a.txt", "second attempt\n");
    yield* turn.writeFile("b.txt", "subagent\n");
    expect(yield* turn.endTurn).toEqual(["modified a.txt", "modified b.txt"]);
    yield* changes.undo({ id: turn.id });
    expect(runShell("cat a.txt b.txt").trim()).toBe("a\nparent");
  }),
);

import { randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "@effect/vitest";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import { Checkpoints } from "../../services/Checkpoints.ts";
import { Retention } from "../../services/Retention.ts";
import { useChanges } from "../support/changes.ts";
import { writeFiles } from "../support/fixture.ts";

const useCheckpoints = Effect.map(useChanges({ "a.txt": "a\n" }), (fixture) => {
  const checkpoints = Context.get(fixture.services, Checkpoints);
  const takeCheckpoint = (root = fixture.repo) =>
    Effect.scoped(Effect.flatMap(checkpoints.openStore(root), (store) => store.takeCheckpoint));
  const getStoreMegabytes = () => Number.parseInt(fixture.runShell("du -sm ../agent/checkpoints"));
  return { ...fixture, checkpoints, takeCheckpoint, getStoreMegabytes };
});

it.live("a store does not grow with a checkout's history, and is pruned when the checkout is gone", () =>
  Effect.gen(function* () {
    const { agentDir, getStoreMegabytes, repo, root, runShell, services, takeCheckpoint } = yield* useCheckpoints;
    for (let round = 0; round < 6; round++) {
      writeFiles(repo, { data: randomBytes(3_000_000).toString("latin1").slice(0, 2_000_000) });
      yield* takeCheckpoint();
    }
    expect(getStoreMegabytes()).toBeLessThan(5);
    const prune = Context.get(services, Retention).prune();
    yield* prune;
    expect(readdirSync(join(agentDir, "checkpoints"))).toHaveLength(1);
    runShell(`rm -rf '${repo}'`, root);
    yield* prune;
    expect(readdirSync(join(agentDir, "checkpoints"))).toEqual([]);
  }),
);

it.live("borrows committed content, and copies it once the user's repository has dropped it", () =>
  Effect.gen(function* () {
    const { beginTurn, changes, getStoreMegabytes, runShell, takeCheckpoint } = yield* useCheckpoints;
    const checksum = runShell("head -c 5M /dev/urandom > data; git add data; git commit -qm Data; cksum data");
    yield* takeCheckpoint();
    expect(getStoreMegabytes()).toBe(1);
    runShell("git rm -q --cached data; git commit -q --amend --allow-empty -m X; git reflog expire --expire=now --all");
    runShell("git gc -q --prune=now");
    const turn = yield* beginTurn();
    yield* turn.runCommand("rm data");
    yield* turn.endTurn;
    yield* changes.undo({ id: turn.id });
    expect(runShell("cksum data")).toBe(checksum);
  }),
);

it.live("processes share a store, and replace its index if it is damaged", () =>
  Effect.gen(function* () {
    const { checkpoints, repo, runShell, takeCheckpoint } = yield* useCheckpoints;
    yield* takeCheckpoint();
    runShell(
      "cd ../agent/checkpoints/*; touch -r index ../time; printf junk | dd of=index conv=notrunc; touch -r ../time index",
    );
    const stores = yield* Effect.all([checkpoints.openStore(repo), checkpoints.openStore(repo)]);
    const takeAll = Effect.forEach(stores, (store) => store.takeCheckpoint, { concurrency: 2 });
    yield* takeAll;
    runShell("echo x > a.txt");
    const expected = { changes: [{ path: join(repo, "a.txt") }] };
    expect(yield* takeAll).toMatchObject([expected, expected]);
  }),
);

it.live("stops at 50,000 files outside Git, before it stores any", () =>
  Effect.gen(function* () {
    const { getStoreMegabytes, root, runShell, takeCheckpoint } = yield* useCheckpoints;
    runShell("mkdir -p ../large/d; cd ../large/d; seq 50001 | xargs touch");
    const error = yield* Effect.flip(takeCheckpoint(join(root, "large")));
    expect([error.message, getStoreMegabytes()]).toEqual([expect.stringContaining("more than 50,000 files"), 1]);
  }),
);

it.live("in a large checkout, omits a save that races with the checkpoint after the command", () =>
  Effect.gen(function* () {
    const { beginTurn, changes, runShell } = yield* useChanges({ "a.txt": "a\n" });
    runShell("mkdir d; cd d; seq 2500 | xargs touch");
    const turn = yield* beginTurn();
    yield* turn.prepareCall;
    const endCall = yield* turn.beginCall({ _tag: "Shell", command: "rm -r d" });
    runShell("rm -r d");
    yield* endCall();
    // The checkpoint after the command has not been awaited, so it races with this save.
    runShell("sleep 0.03; echo user > a.txt");
    const { changed } = yield* turn.settleTurn;
    expect([changed.length, changed.some(({ path }) => path === "a.txt")]).toEqual([2500, false]);
    yield* changes.undo({ id: turn.id });
    expect(runShell("ls -A d | wc -l; cat a.txt")).toBe("2500\nuser");
  }),
);

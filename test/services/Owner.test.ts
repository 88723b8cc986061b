import { spawnSync } from "node:child_process";
import { statSync } from "node:fs";
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem";
import { expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import { makeHeartbeat } from "../../layers/runStore/Heartbeat.ts";
import { getCurrentOwner, isOwnerAlive } from "../../layers/runStore/Owner.ts";
import { advanceClock, makeTemporaryDirectory } from "../support/app.ts";

it.effect(
  "an owner under another host name is probed in the same pid namespace, and otherwise expires in a minute",
  () =>
    Effect.gen(function* () {
      const fs = yield* FileSystem;
      const currentOwner = { ...(yield* getCurrentOwner(fs)), pidNamespace: "this namespace" };
      const renamed = { ...currentOwner, host: "previous-name" };
      const exited = { ...renamed, pid: spawnSync(process.execPath, ["--version"]).pid };
      const remote = { ...renamed, pidNamespace: undefined };
      const cases = [
        [renamed, 86_400_000],
        [exited, 0],
        [remote, 59_000],
        [remote, 60_000],
      ] as const;
      const results = yield* Effect.forEach(cases, ([owner, idleMs]) =>
        isOwnerAlive(fs, owner, { currentOwner, idleMs }),
      );
      expect(results).toEqual([true, false, true, false]);
    }).pipe(Effect.provide(NodeFileSystem.layer)),
);

it.effect("an owner on this host is not probed from another pid namespace, unless the host has rebooted", () =>
  Effect.gen(function* () {
    const fs = yield* FileSystem;
    const currentOwner = { ...(yield* getCurrentOwner(fs)), pidNamespace: "boot-2 pid:[1]" };
    const pid = spawnSync(process.execPath, ["--version"]).pid;
    const results = yield* Effect.forEach(["boot-2 pid:[2]", "boot-1 pid:[2]"], (pidNamespace) =>
      isOwnerAlive(fs, { ...currentOwner, pid, pidNamespace }, { currentOwner, idleMs: 0 }),
    );
    expect(results).toEqual([true, false]);
  }).pipe(Effect.provide(NodeFileSystem.layer)),
);

it.effect("the heartbeat updates a run's directory every 20 seconds, until the run has settled", () =>
  Effect.gen(function* () {
    const directory = yield* makeTemporaryDirectory;
    const setHeartbeat = yield* makeHeartbeat;
    yield* setHeartbeat(directory, { isRunning: true });
    yield* advanceClock("50 seconds");
    expect(statSync(directory).mtimeMs).toBe(40_000);
    yield* setHeartbeat(directory, { isRunning: false });
    yield* advanceClock("50 seconds");
    expect(statSync(directory).mtimeMs).toBe(40_000);
  }).pipe(Effect.provide(NodeFileSystem.layer)),
);

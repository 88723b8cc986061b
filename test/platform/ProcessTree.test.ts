// The macOS and Windows tables are written in the documented output formats. They were not captured on those systems.
import { describe, expect, test } from "vitest";
import { parseCimOutput, parseProcStat, parsePsOutput } from "../../src/platform/ProcessTable.ts";
import { type ProcessOwner, selectOwnedProcesses } from "../../src/platform/ProcessTree.ts";

const selectPids = (table: ReturnType<typeof parsePsOutput>, owner: Omit<ProcessOwner, "workerMark">) =>
  selectOwnedProcesses(table, { workerMark: "w1", ...owner }).toSorted((a, b) => a - b);

describe("macOS, where ps hides the environment of Apple's binaries", () => {
  const table = parsePsOutput(`
  400     1   400 /Applications/iTerm.app/Contents/MacOS/iTerm2 HOME=/Users/a
  500   400   500 pi HOME=/Users/a
  510   500   510 pi MING_WORKER=w1 HOME=/Users/a
  520   510   520 /bin/bash -c make
  521   520   520 /usr/bin/make
  522   521   522 /bin/sleep 5
  531     1   530 /bin/sleep 77
  541     1   541 node server.js MING_WORKER=w1 PI_SESSION_ID=s1
  542   541   541 /bin/sh -c watch
  551     1   550 /bin/sleep 88
  560   400   560 /bin/zsh
  570     1   570 node other.js MING_WORKER=w2 PI_SESSION_ID=s1
`);
  const commands = [
    { pid: 520, piSessionId: "s1", startedAt: 0 },
    { pid: 530, piSessionId: "s1", startedAt: 0, endedAt: 1 },
    { pid: 550, piSessionId: "s2", startedAt: 0, endedAt: 1 },
    // Its id has been reused by the user's shell.
    { pid: 560, piSessionId: "s1", startedAt: 0, endedAt: 1 },
  ];

  test("a session owns its process groups, its marked processes and their descendants", () => {
    expect(selectPids(table, { piSessionId: "s1", commands })).toEqual([520, 521, 522, 531, 541, 542]);
  });

  test("a worker owns those of all its sessions", () => {
    expect(selectPids(table, { commands })).toEqual([510, 520, 521, 522, 531, 541, 542, 551]);
  });
});

describe("Windows, where pids are reused and there are no groups", () => {
  const rows = ["4 0 1000", "100 40 50010", "104 100 50200", "108 104 50300", "112 104 20000", "204 200 60100"];
  const reusedRows = ["200 4 90000", "208 200 90500", "300 4 95000"];
  const table = parseCimOutput([...rows, ...reusedRows, ""].join("\r\n"));

  test("a running command is owned with its descendants, but not an older process whose parent had the same pid", () => {
    expect(selectPids(table, { commands: [{ pid: 100, startedAt: 50_000 }] })).toEqual([100, 104, 108]);
  });

  test("the children of an exited command are owned, but not the next process with its pid", () => {
    const commands = [
      { pid: 200, startedAt: 60_000, endedAt: 61_000 },
      { pid: 300, startedAt: 60_000 },
    ];
    expect(selectPids(table, { commands })).toEqual([204]);
  });
});

test("a name in /proc/PID/stat may hold spaces and parentheses", () => {
  expect(parseProcStat("77 (a) S 1 (b) R 70 71 72 0 -1")).toEqual({ pid: 77, parentPid: 70, groupId: 71 });
});

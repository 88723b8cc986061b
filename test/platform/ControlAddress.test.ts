import { expect, test } from "vitest";
import { getControlAddresses } from "../../src/platform/ControlAddress.ts";

const CHANNEL_ID = "0123456789abcdef";
const FALLBACK_PATH = `/tmp/ming-${CHANNEL_ID}/${CHANNEL_ID}`;

const getPaths = (agentDir: string, platform: NodeJS.Platform) =>
  getControlAddresses(agentDir, CHANNEL_ID, platform).map(({ path }) => path);

test("a socket is in the agent directory only if its path fits in 103 bytes", () => {
  const longestDirectory = `/${"é".repeat(36)}`;
  expect(getPaths(longestDirectory, "darwin")).toEqual([
    `${longestDirectory}/ming-sockets/${CHANNEL_ID}`,
    FALLBACK_PATH,
  ]);
  expect(getPaths(`${longestDirectory}x`, "darwin")).toEqual([FALLBACK_PATH]);
});

test("Windows has a named pipe", () => {
  expect(getPaths(String.raw`C:\Users\me\.pi\agent`, "win32")).toEqual([String.raw`\\.\pipe\ming-0123456789abcdef`]);
});

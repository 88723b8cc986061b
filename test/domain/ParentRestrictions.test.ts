import { parseArgs } from "@earendil-works/pi-coding-agent";
import { expect, test } from "vitest";
import { isWithheldByFlags, parseRestrictions } from "../../src/domain/policy/ParentRestrictions.ts";

const TOOLS = ["read", "grep", "find", "ls", "edit", "write", "bash"];

test.each([
  ["", ""],
  ["--exclude-tools gr*,write", "grep write"],
  ["--exclude-tools read", "read grep find ls"],
  ["--tools read,edit", "write bash"],
  ["--tools ls,spawn_subagent", "read grep find edit write bash"],
  ["--tools +grep,-bash", "bash"],
  ["--no-builtin-tools", TOOLS.join(" ")],
])("`pi %s` withholds [%s]", (commandLine, expected) => {
  const restrictions = parseRestrictions(parseArgs(commandLine.split(" ")));
  expect(TOOLS.filter((name) => isWithheldByFlags(restrictions, name)).join(" ")).toBe(expected);
});

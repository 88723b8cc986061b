import { expect, test } from "vitest";
import { type Pane, getWindowsTerminalArguments } from "../../src/domain/format/PaneCommand.ts";

const pane: Pane = {
  kind: "split",
  subagentId: "0123abcd",
  command: ["C:\\Program Files\\nodejs\\node.exe", "C:\\a;b\\O’Neil's $x\\ming.js", "watch", "0123abcd"],
  agentDir: 'C:\\用户\\%TEMP% & "q"\\agent',
  size: 0.45,
};
const shell = ["-NoLogo", "-NoProfile", "-EncodedCommand", expect.stringMatching(/^[A-Za-z0-9+/]+=*$/)];
const title = ["--title", "subagent 0123abcd"];

test("Windows Terminal gets a split or a tab in the current window", () => {
  const split = ["--window", "0", "split-pane", "--vertical", "--size", "0.45", ...title, "powershell.exe", ...shell];
  expect(getWindowsTerminalArguments(pane)).toEqual(split);
  const tab = ["--window", "0", "new-tab", ...title, "pwsh.exe", ...shell];
  expect(getWindowsTerminalArguments({ ...pane, kind: "tab" }, "pwsh.exe")).toEqual(tab);
});

test("no bare semicolon reaches Windows Terminal, which would start another command there", () => {
  const words = getWindowsTerminalArguments(pane, "C:\\x;y\\pwsh.exe");
  expect(words.filter((word) => word.includes(";"))).toEqual(["C:\\x\\;y\\pwsh.exe"]);
});

test("paths reach PowerShell as literal strings", () => {
  expect(Buffer.from(getWindowsTerminalArguments(pane).at(-1)!, "base64").toString("utf16le")).toBe(
    `$env:PI_CODING_AGENT_DIR = 'C:\\用户\\%TEMP% & "q"\\agent'; ` +
      `& 'C:\\Program Files\\nodejs\\node.exe' 'C:\\a;b\\O’’Neil''s $x\\ming.js' 'watch' '0123abcd'; exit 0`,
  );
});

// The command lines that open a pane on a subagent.
import { quotePowerShellString } from "../../shared/ShellQuoting.ts";

export interface Pane {
  readonly kind: "split" | "tab";
  readonly subagentId: string;
  /** The program and its arguments. */
  readonly command: ReadonlyArray<string>;
  readonly agentDir: string;
  /** A split's fraction of the width, from 0 to 1. */
  readonly size: number;
}

const AGENT_DIR = "PI_CODING_AGENT_DIR";

/**
 * Arguments for `tmux`, which prints the new pane's id. A split goes under `previousPaneId`, an earlier subagent's pane, or
 * else beside Pi's own. tmux runs a command of several words without a shell, but ends it at a word's final `;`.
 */
export const getTmuxArguments = (pane: Pane, previousPaneId?: string): Array<string> => {
  const split =
    previousPaneId === undefined ? ["-h", "-l", `${Math.round(pane.size * 100)}%`] : ["-v", "-t", previousPaneId];
  const subcommand =
    pane.kind === "tab" ? ["new-window", "-n", `subagent ${pane.subagentId}`] : ["split-window", ...split];
  const words = ["-e", `${AGENT_DIR}=${pane.agentDir}`, "--", ...pane.command];
  return [...subcommand, "-d", "-P", "-F", "#{pane_id}", ...words.map((word) => word.replace(/;$/, "\\;"))];
};

/** Arguments for `wt.exe`. It splits its command line at every `;`, so the script is Base64-encoded. */
export const getWindowsTerminalArguments = (pane: Pane, shell = "powershell.exe"): Array<string> => {
  const script = `$env:${AGENT_DIR} = ${quotePowerShellString(pane.agentDir)}; & ${pane.command.map(quotePowerShellString).join(" ")}; exit 0`;
  return [
    ...["--window", "0"],
    ...(pane.kind === "tab" ? ["new-tab"] : ["split-pane", "--vertical", "--size", String(pane.size)]),
    ...["--title", `subagent ${pane.subagentId}`],
    ...[shell.replaceAll(";", "\\;"), "-NoLogo", "-NoProfile", "-EncodedCommand"],
    Buffer.from(script, "utf16le").toString("base64"),
  ];
};

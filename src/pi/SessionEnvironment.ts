import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { RuntimePaths } from "../../services/RuntimePaths.ts";
import type { PiTrust } from "../domain/Parent.ts";
import type { Pi } from "../platform/PiModules.ts";
import { readRecordedTrust } from "../platform/PiTrust.ts";

/** The paths of a Pi session, and Pi's trust decision for its project. */
export interface SessionEnvironment {
  readonly paths: RuntimePaths["Service"];
  readonly trust: PiTrust;
}

/** Workers run the parent's own Pi. A compiled Pi has no entry script. */
const getPiCommand = (Pi: Pi): ReadonlyArray<string> => {
  const { bin } = JSON.parse(readFileSync(join(Pi.getPackageDir(), "package.json"), "utf8")) as { bin?: object }; // npm's format
  const scripts = Object.values(bin ?? {}).map((script) => join(Pi.getPackageDir(), String(script)));
  return [process.execPath, ...scripts.filter(existsSync).slice(0, 1)];
};

/** Captures the values that are valid only at start-up. The returned function reads the rest on demand. */
export const captureSessionEnvironment = (Pi: Pi, ctx: ExtensionContext): (() => SessionEnvironment) => {
  const { cwd } = ctx;
  const startupPaths = {
    cwd,
    launchDir: process.cwd(),
    argv: process.argv.slice(2),
    home: homedir(),
    agentDir: Pi.getAgentDir(),
    packageDir: dirname(import.meta.dirname),
  };
  // Without such resources, Pi reports the project as trusted although nobody decided.
  const wasTrustDecided = Pi.hasTrustRequiringProjectResources(cwd);
  const readTrust = (): PiTrust => {
    if (!ctx.isProjectTrusted()) return "no";
    try {
      return wasTrustDecided ? "yes" : readRecordedTrust(Pi, cwd, startupPaths.argv);
    } catch {
      return "undecided";
    }
  };
  return () => ({ paths: { ...startupPaths, pi: getPiCommand(Pi) }, trust: readTrust() });
};

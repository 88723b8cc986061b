// The start-up entry imports this file, so it must not import Effect.
import type { PiTrust } from "../domain/Parent.ts";
import type { Pi } from "./PiModules.ts";

/** Reads the trust decision from Pi's command line, trust store and settings. Pi's own "trusted" also covers "never asked". */
export const readRecordedTrust = (Pi: Pi, cwd: string, argv: ReadonlyArray<string>): PiTrust => {
  const agentDir = Pi.getAgentDir();
  const decision = Pi.parseArgs([...argv]).projectTrustOverride ?? new Pi.ProjectTrustStore(agentDir).get(cwd);
  if (decision !== null) return decision ? "yes" : "no";
  const defaultTrust = Pi.SettingsManager.create(cwd, agentDir, { projectTrusted: false }).getDefaultProjectTrust();
  if (defaultTrust === "always") return "yes";
  return defaultTrust === "never" ? "no" : "undecided";
};

/** Pi trusts a project without a decision only while it has no resource that needs one. */
export const isProjectTrusted = (Pi: Pi, cwd: string, trust: PiTrust): boolean =>
  trust === "yes" || (trust === "undecided" && !Pi.hasTrustRequiringProjectResources(cwd));

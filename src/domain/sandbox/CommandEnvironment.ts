import { basename } from "node:path";
import type { Mount } from "./MountPlan.ts";

/** An npm command that saves the lock file. The groups are its subcommand and its arguments. */
const NPM_SAVING_COMMAND = /\bnpm[ \t]+(i|install|add|rm|remove|uninstall|up|update|dedupe)\b([^;&|<>)\n]*)/g;
const ONLY_OPTIONS = /^([ \t]+-\S+)*([ \t]+\d?)?$/;

/**
 * The variables that `command` needs under `mounts`. `npm install` rewrites its lock file even if nothing changed, and
 * `save=false` stops that. A command that changes a dependency does not get it, so that it fails instead of saving nothing.
 */
export const getCommandEnvironment = (command: string, mounts: ReadonlyArray<Mount>): Record<string, string> => {
  const matches = [...command.matchAll(NPM_SAVING_COMMAND)];
  const isPlainInstall =
    matches.length > 0 && matches.every(([, name = "", args = ""]) => name.startsWith("i") && ONLY_OPTIONS.test(args));
  const isLockFileReadOnly = mounts.some(({ path }) => basename(path) === "package-lock.json");
  return isPlainInstall && isLockFileReadOnly ? { npm_config_save: "false" } : {};
};

// Vitest's global set-up: installs the packages that packages/package-lock.json pins, unless they are installed.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../support/fixture.ts";

export const INSTALL_DIRECTORY = join(ROOT, ".tools", "compatibility");

export function setup() {
  const sourceDirectory = join(import.meta.dirname, "packages");
  const lockFile = join(sourceDirectory, "package-lock.json");
  // Written last, so an interrupted install is repeated.
  const installedLockFile = join(INSTALL_DIRECTORY, "node_modules", ".installed-lock.json");
  if (existsSync(installedLockFile) && readFileSync(installedLockFile).equals(readFileSync(lockFile))) return;
  cpSync(sourceDirectory, INSTALL_DIRECTORY, { recursive: true });
  // As Pi installs a package: it supplies the peer dependencies itself.
  const args = ["ci", "--legacy-peer-deps", "--ignore-scripts", "--no-audit", "--no-fund"];
  execFileSync("npm", args, { cwd: INSTALL_DIRECTORY, stdio: ["ignore", 2, 2] });
  cpSync(lockFile, installedLockFile);
}

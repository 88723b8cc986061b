// The global set-up of the suites that run the bundles in dist/. Vitest requires the name `setup`.
import { execFileSync } from "node:child_process";
import { ROOT } from "./fixture.ts";

export function setup() {
  execFileSync(process.execPath, ["scripts/build.mjs"], { cwd: ROOT, stdio: "inherit" });
}

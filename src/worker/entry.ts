// The extension that turns a Pi process into a worker. It only passes Pi's modules to the bundled core.
import Module from "node:module";
import * as PiAi from "@earendil-works/pi-ai/compat";
import * as Pi from "@earendil-works/pi-coding-agent";
import type * as Core from "./core.ts";

export default async function loadWorker(pi: Pi.ExtensionAPI): Promise<void> {
  if (process.versions.bun === undefined) Module.enableCompileCache();
  // The build writes core.ts to this path.
  const core = (await import(new URL("./worker-core.js", import.meta.url).href)) as typeof Core;
  core.installWorker(pi, { Pi, PiAi });
}

// The file that Pi transpiles. It only passes Pi's modules to the extension, which Node loads natively.
import * as Pi from "@earendil-works/pi-coding-agent";
import * as piTui from "@earendil-works/pi-tui";
import type * as Extension from "./extension.ts";

export default async function loadExtension(pi: Pi.ExtensionAPI): Promise<void> {
  // startup.js is the bundle of extension.ts.
  const { installExtension } = (await import(new URL("./startup.js", import.meta.url).href)) as typeof Extension;
  installExtension(pi, Pi, piTui);
}

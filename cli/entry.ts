#!/usr/bin/env node
// Runs on unsupported Node versions too, so it imports the program only after the version check.
import * as Module from "node:module";
import { checkNodeVersion } from "../src/shared/Version.ts";
import type * as Main from "./main.ts";

const versionError = checkNodeVersion();

if (versionError === undefined) {
  Module.enableCompileCache();
  const { runMain } = (await import(new URL("./cli.js", import.meta.url).href)) as typeof Main; // main.ts, bundled
  runMain(process.argv.slice(2));
} else {
  console.error(`ming: ${versionError}`);
  process.exitCode = 2;
}

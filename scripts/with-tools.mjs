// Installs what a command needs, then runs it: `with-tools.mjs [FLAG...] COMMAND [ARGUMENT...]`.
// Missing or outdated programs come from conda-forge, into .tools/. This file must run on an old Node.
//
//   --build           Builds dist/ first.
//   --tmux            Requires tmux.
//   --bubblewrap      Requires bubblewrap, on Linux.
//   --socat           Requires socat, on Linux, for pi-sandbox.
//   --pytest          Installs pytest, outside PATH, for the sandbox tests.
//   --other-runtimes  Installs Bun and an unsupported Node, outside PATH, for the packaging tests.
import { spawn, spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { constants } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

const NODE_MAJOR_VERSION = 26;

const rootDirectory = fileURLToPath(new URL("..", import.meta.url));
const toolsPrefix = join(rootDirectory, ".tools", "env");
const otherRuntimesPrefix = join(rootDirectory, ".tools", "other-runtimes");
const pytestPrefix = join(rootDirectory, ".tools", "pytest");

const args = process.argv.slice(2);
const commandIndex = args.findIndex((argument) => !argument.startsWith("--"));
const flags = args.slice(0, commandIndex);
const [command, ...commandArgs] = args.slice(commandIndex);

const binDirectories = [join(toolsPrefix, "bin"), join(rootDirectory, "node_modules", ".bin")];
process.env.PATH = [...binDirectories, process.env.PATH].join(delimiter);

function exitWithError(message) {
  console.error(message);
  process.exit(1);
}

/** Returns an empty string if `program` is not installed. */
function getVersion(program, versionFlag = "--version") {
  return spawnSync(program, [versionFlag], { encoding: "utf8" }).stdout ?? "";
}

/** Redirects the output to stderr, so that stdout holds only the output of `command`. */
function runSetupStep(program, ...stepArgs) {
  if (spawnSync(program, stepArgs, { cwd: rootDirectory, stdio: ["ignore", 2, 2] }).status !== 0)
    exitWithError(`Set-up failed at \`${[program, ...stepArgs].join(" ")}\`. Fix the error above and try again.`);
}

function installCondaPackages(prefix, packages) {
  if (packages.length === 0) return;
  const names = packages.join(", ");
  if (!getVersion("micromamba"))
    exitWithError(`Missing programs: ${names}. Install them, or install micromamba so that this script can.`);
  console.error(`Installing ${names} from conda-forge into ${prefix}`);
  const subcommand = existsSync(join(prefix, "conda-meta")) ? "install" : "create";
  const options = ["--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"];
  runSetupStep("micromamba", subcommand, ...options, ...packages);
}

const hasSupportedNode = parseInt(getVersion("node").slice(1), 10) >= NODE_MAJOR_VERSION;
const missingPackages = [
  !hasSupportedNode && `nodejs=${NODE_MAJOR_VERSION}`,
  !getVersion("rg") && "ripgrep",
  !getVersion("fd") && !getVersion("fdfind") && "fd-find",
  flags.includes("--tmux") && !getVersion("tmux", "-V") && "tmux",
  flags.includes("--bubblewrap") && process.platform === "linux" && !getVersion("bwrap") && "bubblewrap",
  flags.includes("--socat") && process.platform === "linux" && !getVersion("socat", "-V") && "socat",
].filter(Boolean);
installCondaPackages(toolsPrefix, missingPackages);

const hasOtherRuntimes = ["node", "bun"].every((name) => existsSync(join(otherRuntimesPrefix, "bin", name)));
if (flags.includes("--other-runtimes") && !hasOtherRuntimes)
  installCondaPackages(otherRuntimesPrefix, ["nodejs=22", "bun"]);
if (flags.includes("--pytest") && !existsSync(join(pytestPrefix, "bin", "pytest")))
  installCondaPackages(pytestPrefix, ["pytest"]);

// npm writes .package-lock.json last, so an interrupted install is repeated.
if (![".package-lock.json", "vitest"].every((name) => existsSync(join(rootDirectory, "node_modules", name))))
  runSetupStep("npm", "ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund");
if (flags.includes("--build")) runSetupStep("node", "scripts/build.mjs");

// The terminal delivers Ctrl+C to the child too, which handles it.
const child = spawn(command, commandArgs, { stdio: "inherit" });
process.on("SIGINT", () => {}).on("SIGTERM", () => child.kill());
child.on("error", (error) => exitWithError(`Could not run ${command}: ${error.message}`));
child.on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal]));

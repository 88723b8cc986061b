// Builds dist/. It also runs as `prepare`, where Pi has installed no dev dependency.
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "rolldown";

const rootDirectory = join(import.meta.dirname, "..");
const outputDirectory = join(rootDirectory, "dist");
/** The packages that Pi provides. It does not provide pi-schema, which has no state and is bundled. */
const PI_PACKAGES = /^@earendil-works\/(?!pi-schema)/;

/** Each entry is bundled separately, and imports another bundle by its file name in dist/. */
const buildBundle = (name, input, options = {}) =>
  build({
    cwd: rootDirectory,
    input: { [name]: input },
    platform: "node",
    external: [PI_PACKAGES],
    ...options,
    output: {
      dir: outputDirectory,
      format: "esm",
      minify: true,
      chunkFileNames: `${name}-[name].js`,
      ...options.output,
    },
  });

// Pi provides its own modules only to files that it transpiles. It imports a `.js` entry natively, which would load a
// second copy of Pi from any node_modules directory above this package.
const transpiledByPi = { entryFileNames: "[name].ts" };

/** For entries that run a version check, which must parse on the versions that it rejects. */
const LEGACY_TARGET = "node18";

const forbidEffect = {
  name: "forbid-effect",
  resolveId(source, importer) {
    if (/^@?effect(\/|$)/.test(source))
      this.error(`${importer} is loaded at start-up, so it must not import ${source}.`);
  },
};

/** Writes the JSON Schema files and returns the tool declarations, so that Pi's start-up loads no Effect. */
async function runGenerator() {
  const generatorPath = join(outputDirectory, "generate.js");
  await buildBundle("generate", "scripts/generate.ts", { output: { codeSplitting: false, minify: false } });
  const generator = await import(pathToFileURL(generatorPath).href);
  rmSync(generatorPath);
  generator.writeSchemas(outputDirectory);
  return generator.declarations(rootDirectory);
}

/** TypeScript is absent when Pi installs from Git, and no program imports that copy. */
function emitTypeDeclarations() {
  const compilerPath = join(rootDirectory, "node_modules", "typescript", "bin", "tsc");
  if (!existsSync(compilerPath)) return;
  execFileSync(process.execPath, [compilerPath, "-p", "tsconfig.build.json"], { cwd: rootDirectory, stdio: "inherit" });
}

rmSync(outputDirectory, { recursive: true, force: true });
const toolDeclarations = await runGenerator();

await Promise.all([
  buildBundle("extension", "src/pi/entry.ts", { output: transpiledByPi }),
  buildBundle("startup", "src/pi/extension.ts", {
    plugins: [forbidEffect],
    transform: {
      target: LEGACY_TARGET,
      define: { TOOL_DECLARATIONS: JSON.stringify(JSON.stringify(toolDeclarations)) },
    },
  }),
  buildBundle("core", "src/pi/Runtime.ts"),
  buildBundle("tool-configuration", "src/pi/ToolConfiguration.ts", {
    // Drops the layers of layers/App.ts that it does not use.
    treeshake: { moduleSideEffects: false, manualPureFunctions: ["Layer"] },
  }),
  buildBundle("worker", "src/worker/entry.ts", { output: transpiledByPi }),
  buildBundle("worker-core", "src/worker/core.ts"),
  buildBundle("watchdog", "src/worker/watchdog.ts"),
  buildBundle("ming", "cli/entry.ts", { plugins: [forbidEffect], transform: { target: LEGACY_TARGET } }),
  buildBundle("cli", "cli/main.ts"),
  // An embedding program runs the export on its own copy of Effect.
  buildBundle("index", "src/index.ts", { external: [PI_PACKAGES, /^effect(\/|$)/], output: { minify: false } }),
]);
chmodSync(join(outputDirectory, "ming.js"), 0o755);

if (process.argv.includes("--types")) emitTypeDeclarations();

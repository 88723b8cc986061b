import { defineConfig } from "vitest/config";

// No test depends on speed, so these timeouts only end a test that hangs.
const timeouts = { testTimeout: 120_000, hookTimeout: 120_000 };
const installTimeouts = { testTimeout: 900_000, hookTimeout: 900_000 };

// These suites run the bundles in dist/, not the source.
const bundled = { globalSetup: "test/support/build.ts", ...timeouts };

// The end-to-end files of the main job. `npm test` runs only these, because each file starts Pi several times.
const SMOKE_FILES = "test/e2e/{background,batches,change-commands,claims,cli-start,followup,skills,spawn}.test.ts";

export default defineConfig({
  cacheDir: ".tools/vite",
  test: {
    // An end-to-end test also runs a Pi and its workers.
    maxWorkers: 2,
    projects: [
      {
        test: {
          name: "unit",
          include: ["test/**/*.test.ts"],
          exclude: ["test/{compatibility,e2e,packaging}/**"],
          ...timeouts,
        },
      },
      { test: { name: "smoke", include: [SMOKE_FILES], ...bundled } },
      { test: { name: "e2e", include: ["test/e2e/**/*.test.ts"], exclude: [SMOKE_FILES], ...bundled } },
      { test: { name: "packaging", include: ["test/packaging/**/*.test.ts"], ...bundled, ...installTimeouts } },
      {
        test: {
          name: "compatibility",
          include: ["test/compatibility/*.test.ts"],
          ...timeouts,
          globalSetup: [bundled.globalSetup, "test/compatibility/install.ts"],
        },
      },
    ],
  },
});

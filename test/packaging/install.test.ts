// Each installation method, outside the checkout and without dev dependencies, up to a real delegation.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { type Fixture, makeFixture, ROOT, runCommand, runPi, waitUntil } from "../support/harness.ts";
import {
  expectMingDelegates,
  expectPiDelegates,
  filterPath,
  hasPackage,
  makeNpmEnvironment,
  PI_PACKAGE,
  runNpm,
  useDelegationFixture,
} from "./support.ts";

const PACKAGE_NAME = manifest.name;

const listDevPackages = (directory: string) =>
  [PI_PACKAGE, "vitest", "typescript"].filter((name) => hasPackage(directory, name));

let releaseFixture: Fixture;
let repository: string;
let tarball: string;
let packedPaths: string[];
/** A project that has the tarball as its dependency. Its path contains spaces and Chinese characters. */
let appDirectory: string;
let installDirectory: string;

beforeAll(async () => {
  // A copy of the checkout, because `npm pack` rebuilds dist/ while other tests run it.
  releaseFixture = await makeFixture({ directory: join("owner", PACKAGE_NAME), git: false });
  repository = releaseFixture.cwd;
  const trackedFiles = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: ROOT,
  });
  for (const file of String(trackedFiles).split("\0"))
    if (file !== "" && fs.existsSync(join(ROOT, file))) fs.cpSync(join(ROOT, file), join(repository, file));
  releaseFixture.git("init", "--quiet", "--initial-branch=main");
  releaseFixture.git("add", "--all");
  releaseFixture.git("commit", "--quiet", "--message=Release");

  fs.symlinkSync(join(ROOT, "node_modules"), join(repository, "node_modules"), "junction");
  const [pack] = JSON.parse(
    await runNpm(releaseFixture, repository, "pack", "--json", "--pack-destination", releaseFixture.root),
  );
  tarball = join(releaseFixture.root, pack.filename);
  packedPaths = pack.files.map(({ path }: { path: string }) => path);

  appDirectory = join(releaseFixture.root, "my app 应用");
  installDirectory = join(appDirectory, "node_modules", PACKAGE_NAME);
  releaseFixture.write({ [join(appDirectory, "package.json")]: { type: "module", private: true } });
  await runNpm(releaseFixture, appDirectory, "install", `effect@${manifest.dependencies.effect}`, tarball);
});
afterAll(() => releaseFixture.close());

describe("the tarball", () => {
  test("contains only runtime files", () => {
    const runtimeFilePattern =
      /^(dist\/[\w.-]+\.(js|ts|json)|dist\/types\/.*\.d\.ts|src\/(roles|prompts)\/[\w-]+\.md|package\.json|LICENSE|README\.md|CHANGELOG\.md)$/;
    expect(packedPaths.filter((path) => !runtimeFilePattern.test(path))).toEqual([]);
    expect(listDevPackages(appDirectory)).toEqual([]);
  });

  test("is a Pi package, with its prompt templates", async () => {
    const fixture = await useDelegationFixture();
    expect(await runPi(fixture, ["install", installDirectory])).toMatchObject({ code: 0 });
    const pi = await expectPiDelegates(fixture);
    const { commands } = await pi.send<{ commands: Array<{ name: string }> }>({ type: "get_commands" });
    expect(commands.map(({ name }) => name)).toEqual(expect.arrayContaining(["subagents", "code-review"]));
  });

  test("provides `ming`", async () => {
    await expectMingDelegates(await useDelegationFixture(), join(appDirectory, "node_modules/.bin/ming"));
  });

  test("`ming` prints how to install Pi, and finds one that is installed beside it", async () => {
    const fixture = await useDelegationFixture();
    const mingPath = join(appDirectory, "node_modules/.bin/ming");
    const env = { PATH: filterPath(fixture, (directory) => !fs.existsSync(join(directory, "pi"))) };
    const refusal = await runCommand(fixture, mingPath, ["run", "Read the fact"], { env });
    expect(refusal.code).toBe(2);
    expect(refusal.stderr).toContain(`npm install -g ${PI_PACKAGE}`);
    const doctor = await runCommand(fixture, mingPath, ["doctor"], { env });
    expect(doctor.code).toBe(1);
    expect(doctor.stdout).toMatch(/problem +Pi +Pi was not found.*\n +Fix: Install it/);

    const siblingPiPath = join(appDirectory, "node_modules", PI_PACKAGE);
    fs.mkdirSync(dirname(siblingPiPath), { recursive: true });
    fs.symlinkSync(join(ROOT, "node_modules", PI_PACKAGE), siblingPiPath, "junction");
    onTestFinished(() => fs.unlinkSync(siblingPiPath));
    await expectMingDelegates(fixture, mingPath, env);
  });

  test("can be embedded, on the embedder's Effect and with its types", async () => {
    const fixture = await useDelegationFixture();
    fixture.model.on(
      "What is this project for?",
      { calls: [["read", { path: "README.md" }]] },
      ({ results }) => results[0]!,
    );
    fixture.model.on("How is it tested?", { status: 400, error: "No idea." });
    fs.copyFileSync(join(ROOT, "docs/examples/embed.ts"), join(appDirectory, "embed.ts"));
    const exit = await runCommand(fixture, process.execPath, ["embed.ts", fixture.cwd], { cwd: appDirectory });
    expect(exit.code, exit.stderr).toBe(0);
    expect(exit.stdout).toContain("completed: A scratch project.");
    expect(exit.stdout).toMatch(/failed: .*No idea\./);
    await waitUntil(() => fixture.processes().length === 0);
    expect(fs.globSync("**/node_modules/effect/package.json", { cwd: appDirectory })).toHaveLength(1);
    // Only the source of Effect contains this type id.
    expect(fs.readFileSync(join(installDirectory, "dist/index.js"), "utf8")).not.toContain("~effect/Fiber");
    expect(fs.readFileSync(join(installDirectory, "dist/index.js"), "utf8")).toContain('from "effect/Effect"');

    // If the types were `any`, the expected errors would be missing.
    releaseFixture.write({
      [join(appDirectory, "invalid.ts")]: [
        `import type { Result, SettledEvent, SpawnEvent } from "${PACKAGE_NAME}";`,
        "// @ts-expect-error\nexport const spawn: SpawnEvent = { prompt: 1 };",
        "// @ts-expect-error\nexport const status: SettledEvent['status'] = 'done';",
        "// @ts-expect-error\nexport const report: Result['report'] = 1;",
      ].join("\n"),
    });
    const types = ["--types", "node", "--typeRoots", join(ROOT, "node_modules/@types")];
    const options = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", ...types];
    expect(
      await runCommand(fixture, "tsc", [...options, "embed.ts", "invalid.ts"], { cwd: appDirectory }),
    ).toMatchObject({
      code: 0,
      stdout: "",
    });
  });
});

describe("from Git", () => {
  test("`pi install git:…` builds it without dev dependencies", async () => {
    const fixture = await useDelegationFixture();
    // One daemon for each connection, so that the server can listen on an ephemeral port.
    const server = createServer({ pauseOnConnect: true }, (socket) => {
      const args = [
        "daemon",
        "--inetd",
        "--export-all",
        "--log-destination=none",
        `--base-path=${releaseFixture.root}`,
        repository,
      ];
      spawn("git", args, { env: fixture.env, stdio: [socket, socket, "ignore"] }).on("exit", () => socket.destroy());
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());

    const source = `git:git://127.0.0.1:${(server.address() as AddressInfo).port}/owner/${PACKAGE_NAME}`;
    const exit = await runPi(fixture, ["install", source], {
      env: { ...makeNpmEnvironment(fixture), PI_OFFLINE: undefined },
    });
    expect(exit.code, exit.stdout + exit.stderr).toBe(0);
    const clone = join(fixture.agentDir, "git/127.0.0.1/owner", PACKAGE_NAME);
    expect(listDevPackages(clone)).toEqual([]);
    await expectPiDelegates(fixture);
    await expectMingDelegates(fixture, join(clone, "dist/ming.js"));
  });

  test("`npm install git+file://…` provides `ming`", async () => {
    const fixture = await useDelegationFixture();
    const appPrefix = join(fixture.root, "app");
    await runNpm(fixture, appPrefix, "install", "--prefix", appPrefix, `git+file://${repository}`);
    expect(listDevPackages(appPrefix)).toEqual([]);
    expect(hasPackage(appPrefix, `${PACKAGE_NAME}/dist/types/src/index.d.ts`)).toBe(true);
    await expectMingDelegates(fixture, join(appPrefix, "node_modules/.bin/ming"));
  });
});

import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem";
import * as Layer from "effect/Layer";
import * as Logger from "effect/Logger";
import * as ManagedRuntime from "effect/ManagedRuntime";
import { onTestFinished } from "vitest";
import * as Config from "../../layers/Config.ts";
import * as Roles from "../../layers/Roles.ts";
import * as Trust from "../../layers/Trust.ts";
import { RuntimePaths } from "../../services/RuntimePaths.ts";
import { type Files, ROOT, writeFiles } from "./fixture.ts";

/**
 * A home directory for one test, with the agent directory at `.pi/agent` and the parent's cwd at `project/sub`.
 * `makeRuntime` builds the Config, Roles and Trust services on it, as a new process would.
 */
export const makeHome = (files: Files = {}) => {
  const home = realpathSync(mkdtempSync(join(tmpdir(), "ming-home-")));
  onTestFinished(() => rmSync(home, { recursive: true, force: true }));
  const getPath = (name: string) => join(home, name);
  const writeFile = (name: string, content: Files[string]) => writeFiles(home, { [name]: content });
  const [cwd, agentDir] = [getPath("project/sub"), getPath(".pi/agent")];
  for (const directory of [cwd, agentDir]) mkdirSync(directory, { recursive: true });
  writeFiles(home, files);

  const runtimePaths = { cwd, home, agentDir, packageDir: ROOT, pi: [], argv: [], launchDir: cwd };
  const platformLayer = Layer.mergeAll(
    Layer.succeed(RuntimePaths, runtimePaths),
    NodeFileSystem.layer,
    Logger.layer([]),
  );
  const makeRuntime = () => {
    const runtime = ManagedRuntime.make(
      Trust.layer.pipe(Layer.provideMerge(Layer.merge(Config.layer, Roles.layer)), Layer.provideMerge(platformLayer)),
    );
    onTestFinished(() => runtime.dispose());
    return runtime;
  };
  return { getPath, writeFile, makeRuntime, runtimePaths };
};

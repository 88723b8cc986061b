import * as Layer from "effect/Layer";
import * as App from "../../layers/App.ts";
import { RuntimePaths } from "../../services/RuntimePaths.ts";

/** The services of stored runs, as a process without Pi has them. */
export const makeStoreLayer = ({ cwd, root, agentDir }: { cwd: string; root: string; agentDir: string }) =>
  Layer.provide(
    App.storeLayer,
    Layer.succeed(RuntimePaths, { cwd, home: root, agentDir, packageDir: root, pi: [], argv: [], launchDir: cwd }),
  );

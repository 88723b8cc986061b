// Each build of the PathClaims layer stands for one process. test/e2e/write-scopes.test.ts kills a real one.
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "@effect/vitest";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Layer from "effect/Layer";
import * as Scope from "effect/Scope";
import { layer } from "../../layers/PathClaims.ts";
import { PathClaims } from "../../services/PathClaims.ts";
import { RuntimePaths } from "../../services/RuntimePaths.ts";
import { gitLayer, useRepository } from "../support/repository.ts";

const buildPathClaims = (agentDir: string) => {
  const paths = { cwd: "/", home: "/", agentDir, packageDir: "/", pi: [], argv: [], launchDir: "/" };
  const claimsLayer = Layer.provide(Layer.fresh(layer), [gitLayer, Layer.succeed(RuntimePaths, paths)]);
  return Effect.map(Layer.build(claimsLayer), Context.get(PathClaims));
};
const makeClaim = (holder: string) => ({ holder, access: "write", paths: ["/project/file"] }) as const;

it.live("exactly one of several simultaneous claims is granted, and its release frees the path", () =>
  Effect.gen(function* () {
    const { root } = useRepository();
    const processes = yield* Effect.replicateEffect(buildPathClaims(root), 4);
    for (let round = 0; round < 3; round++) {
      const scope = yield* Scope.make();
      const outcomes = yield* Effect.forEach(
        processes,
        ({ acquireClaims }, index) => Effect.isSuccess(acquireClaims([[makeClaim(`task ${index}`), scope]])),
        { concurrency: "unbounded" },
      );
      expect(outcomes.filter(Boolean)).toHaveLength(1);
      for (const { listClaims } of processes) expect(yield* listClaims).toHaveLength(1);
      yield* Scope.close(scope, Exit.void);
      expect(readdirSync(join(root, "ming-claims"))).toEqual([]);
    }
  }),
);

it.live("a claim that cannot be saved is refused", () =>
  Effect.gen(function* () {
    const { root } = useRepository();
    writeFileSync(join(root, "ming-claims"), "");
    const { acquireClaims, listClaims } = yield* buildPathClaims(root);
    const { problem } = yield* Effect.flip(acquireClaims([[makeClaim("task"), yield* Effect.scope]]));
    expect(problem).toContain(join(root, "ming-claims"));
    expect(yield* listClaims).toEqual([]);
  }),
);

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "@effect/vitest";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { hashBlob } from "../../layers/checkpoints/FileAccess.ts";
import { Checkpoints } from "../../services/Checkpoints.ts";
import { useRepository } from "../support/repository.ts";
import { makeStoreLayer } from "../support/storeLayer.ts";

it.live.each([
  "true",
  "git config core.autocrlf true",
  "git config core.eol crlf; echo '* text=auto' > .gitattributes",
  "echo '*.txt eol=crlf' > .gitattributes",
  "echo 'a.txt ident' > .git/info/attributes",
  "echo 'a.txt filter=swap' > .gitattributes; git config filter.swap.smudge 'tr 12 21'; git config filter.swap.clean 'tr 12 21'",
  "git config core.splitIndex true",
  "git config core.ignoreStat true",
])("a seeded store has the bytes of the files after `%s`", (configuration) =>
  Effect.gen(function* () {
    const { root, repo, runShell } = useRepository({ "a.txt": "1\n2\n$Id$\n" });
    // Git would read a file that is as new as the index.
    runShell(
      `${configuration}; rm a.txt; git checkout -q a.txt; touch -t 200001010000 a.txt; git update-index --really-refresh`,
    );
    const file = join(repo, "a.txt");
    const objectId = hashBlob(readFileSync(file));
    const services = yield* Layer.build(makeStoreLayer({ cwd: repo, root, agentDir: join(root, "agent") }));
    const checkpoints = Context.get(services, Checkpoints);
    yield* checkpoints.seedStore(repo);
    const { takeCheckpoint } = yield* checkpoints.openStore(repo);
    yield* takeCheckpoint;
    runShell("echo 3 >> a.txt");
    expect((yield* takeCheckpoint).changes).toMatchObject([{ path: file, before: { objectId } }]);
  }),
);

import { execFileSync } from "node:child_process";
import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import { startApp } from "../support/app.ts";
import { writeFiles } from "../support/fixture.ts";

const FILES = {
  "src/deep/util.ts": "1\r\n2\r\n3",
  "src/(app)/[id]/page.tsx": "1\n",
  "my docs/read me.md": "1\n",
  "源/文件.py": "1\n",
  Makefile: "1\n",
};

const VALID_TEXT = [
  "src/deep/util.ts:3, (util.ts:1-3), `deep/util.ts:2:80`, **./src/deep/util.ts:1**, b/src/deep/util.ts:1.",
  "[util.ts:2](src/deep/util.ts:2) src/(app)/[id]/page.tsx:1 `my docs/read me.md:1` 见：源/文件.py:1。位于src/deep/util.ts:1处 my docs/read me.md:1 src\\deep\\util.ts:1",
  "https://example.com/a.ts:80 http://localhost:3000/x.js:9 example.com:443 db.internal:5432 127.0.0.1:8080",
  "12:30 2027-01-07T12:30:00Z 16:9 node:26 python:3.12 Node.js:26 ghcr.io/a/b.c:1 library/node:18 pkg@1.2.3:4",
  "/usr/lib/absent.py:3 ../outside.ts:1 ~/absent.ts:1 src/.../util.ts:9 options.retries:3 pipe:1 src:9",
].join("\n");

describe.each([true, false])("citations (in a repository: %s)", (isRepository) => {
  it.live("are listed only if their file or line does not exist", () =>
    Effect.gen(function* () {
      const app = yield* startApp();
      writeFiles(app.cwd, FILES);
      execFileSync("mkfifo", ["pipe"], { cwd: app.cwd });
      if (isRepository) execFileSync("git", ["init", "--quiet"], { cwd: app.cwd });
      const invalidCitations = [
        { citation: "src/deep/util.ts:4", lineCount: 3 },
        { citation: "util.ts:2-9", lineCount: 3 },
        { citation: "Makefile:2", lineCount: 1 },
        { citation: `${app.cwd}/absent.ts:1` },
        { citation: "lib/util.ts:1" },
        { citation: "absent.go:7" },
      ];
      const { job, turn } = yield* app.run("cite");
      turn.answer(`${VALID_TEXT}\n${invalidCitations.map(({ citation }) => `(${citation}).`).join(" ")}`);
      expect(yield* job.result).toMatchObject({ status: "completed", invalidCitations, isUngrounded: true });
    }),
  );
});

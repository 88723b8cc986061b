import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { removeTrees } from "../../src/platform/TreeRemoval.ts";
import { writeFiles } from "../support/fixture.ts";

test("removeTrees follows no symlink, and accepts a missing path and names that are not UTF-8", async () => {
  const root = mkdtempSync(join(tmpdir(), "ming-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  writeFiles(root, { "kept/inner/a": "", "tree/b/c/d": "" });
  for (const link of ["link", "tree/b/link"]) symlinkSync(join(root, "kept"), join(root, link));
  const latin1Directory = Buffer.concat([Buffer.from(join(root, "tree/caf")), Buffer.of(0xe9)]);
  mkdirSync(latin1Directory);
  writeFileSync(Buffer.concat([latin1Directory, Buffer.from("/e")]), "");

  await removeTrees(["tree", "link", "missing"].map((name) => join(root, name)));
  expect(readdirSync(root, { recursive: true })).toEqual(["kept", "kept/inner", "kept/inner/a"]);
});

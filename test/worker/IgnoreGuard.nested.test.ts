import { expect, test } from "vitest";
import { makeGuardedCall, RESTRICTED_MESSAGE, setUp } from "../support/guard.ts";

test("from a directory above a repository, its ignored files are closed", async () => {
  const { fixture, createSymlink } = await setUp({ "../notes.log": "needle outside\n" });
  createSymlink("../alias", "project/.env");
  const callTool = makeGuardedCall(fixture.root);
  for (const path of ["project/.env", "project/.git/config", "project/build/out.js", "alias"]) {
    expect(await callTool("read", { path })).toContain(RESTRICTED_MESSAGE);
  }
  const matches = await callTool("grep", { pattern: "needle", glob: "*.*" });
  expect(matches).toContain("needle outside");
  expect(matches).toContain("needle open");
  expect(matches).not.toContain("SECRET");
  expect(await callTool("ls", { path: "project" })).not.toContain(".env");
});

test("a fetch tool cannot open an ignored file as a URL", async () => {
  const { fixture, callTool } = await setUp();
  expect(await callTool("fetch_content", { urls: [`file://${fixture.cwd}/.env`] }, "")).toContain(RESTRICTED_MESSAGE);
  expect(await callTool("fetch_content", { url: "https://example.com/debug.log" }, "A page.")).toBe("A page.");
});

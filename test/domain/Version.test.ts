import { afterEach, expect, it, vi } from "vitest";
import { checkNodeVersion, checkPiVersion } from "../../src/shared/Version.ts";

afterEach(() => vi.unstubAllGlobals());

it.each(["1.12.0", "1.12.0-beta.1", "1.100.0", "2.0.0"])("Pi %s is supported", (version) => {
  expect(checkPiVersion(version)).toBeUndefined();
});

it.each(["1.11.9", "1.9.0", "0.83.0"])("Pi %s gets an upgrade message", (version) => {
  expect(checkPiVersion(version)).toContain(`needs Pi 1.12 or later, and this is Pi ${version}.`);
});

it("Node 26 is required, except under Bun", () => {
  expect(checkNodeVersion("26.0.0")).toBeUndefined();
  expect(checkNodeVersion("24.3.0")).toContain("This is Node 24.3.0. Install Node 26 or later");
  vi.stubGlobal("process", { ...process, versions: { node: "24.3.0", bun: "1.3.0" } });
  expect(checkNodeVersion()).toBeUndefined();
});

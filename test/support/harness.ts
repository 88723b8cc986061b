// What an end-to-end test imports. This is the only file of the harness that knows vitest.
//
//   test("...", async () => { const { pi, model, fixture } = await usePi({ project: { "a.txt": "a" } }); ... });
//   const shared = sharePi();   // in a file or a `describe`; each test reads `const { pi, model } = shared;`
import { afterAll, beforeAll, onTestFinished } from "vitest";
import type { Model } from "./model.ts";
import { startPi, type Pi, type PiOptions } from "./pi.ts";
import { makeFixture, type Fixture, type FixtureOptions } from "./fixture.ts";

export * from "./model.ts";
export * from "./pi.ts";
export * from "./run.ts";
export * from "./subagents.ts";
export * from "./wait.ts";
export * from "./fixture.ts";

export interface PiFixture {
  fixture: Fixture;
  model: Model;
  pi: Pi;
}

/** A fixture that is closed when the running test ends. */
export async function useFixture(options?: FixtureOptions) {
  const fixture = await makeFixture(options);
  onTestFinished(() => fixture.close());
  return fixture;
}

/** The same, with Pi running in it. */
export async function usePi(options?: FixtureOptions & PiOptions): Promise<PiFixture> {
  const fixture = await useFixture(options);
  return { fixture, model: fixture.model, pi: await startPi(fixture, options) };
}

/** One fixture and one Pi for all tests of a file or a `describe`. Read the fields inside a test. */
export function sharePi(options?: FixtureOptions & PiOptions): PiFixture {
  // Filled in before the first test runs.
  const piFixture = {} as PiFixture;
  beforeAll(async () => {
    piFixture.fixture = await makeFixture(options);
    piFixture.model = piFixture.fixture.model;
    piFixture.pi = await startPi(piFixture.fixture, options);
  });
  afterAll(() => piFixture.fixture.close());
  return piFixture;
}

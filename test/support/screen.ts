// The imports of a terminal UI test, in addition to the harness.
import { useFixture, type FixtureOptions } from "./harness.ts";
import { startTmux, type TmuxOptions } from "./tmux.ts";

export * from "./tmux.ts";

/** A fixture with Pi running in tmux, closed when the running test ends. */
export async function useScreen(options: FixtureOptions & TmuxOptions = {}) {
  const fixture = await useFixture(options);
  return { fixture, model: fixture.model, screen: await startTmux(fixture, options) };
}

/** The corner of the console's frame. */
export const CONSOLE_BORDER = "╭─";

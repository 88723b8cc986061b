// Drives the real Pi's terminal UI, in a tmux server of the fixture's own.
//
//   const screen = await startTmux(fixture);
//   await screen.submit("/subagents");  await screen.waitForText("CURRENT");  await screen.press("Escape");
//
// MING_TEST_PI names the entry script of another Pi to run instead.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import type { Call, Mark } from "./model.ts";
import { PI_CLI } from "./run.ts";
import { waitUntil } from "./wait.ts";
import { type Fixture, writeFiles } from "./fixture.ts";

export interface TmuxOptions {
  columns?: number;
  rows?: number;
  /** Added to Pi's command line. */
  args?: string[];
  /** Runs a shell instead of Pi. */
  shell?: boolean;
}

const CONFIG = `
set -g status off
set -g default-terminal tmux-256color
set -s escape-time 0
set -s extended-keys on
`;

/** The context usage and the model's id. A path in an echoed command line cannot match it. */
const PI_FOOTER = /%\/.*\b(main|thinker)\b/;

const matchesMark = (text: string, mark: Mark) => (typeof mark === "string" ? text.includes(mark) : mark.test(text));

export type Screen = Awaited<ReturnType<typeof startTmux>>;

/** Resolves once Pi accepts input. Closing the fixture stops the server. */
export async function startTmux(fixture: Fixture, { columns = 100, rows = 40, args = [], shell }: TmuxOptions = {}) {
  const directory = join(fixture.root, `tmux-${randomUUID().slice(0, 4)}`);
  writeFiles(directory, { config: CONFIG, output: "" });
  const env = { ...fixture.env, COLORTERM: "truecolor", PI_TUI_WRITE_LOG: join(directory, "output") };
  const serverArgs = ["-u", "-S", join(directory, "socket"), "-f", join(directory, "config")];
  const tmux = async (...tmuxArgs: string[]) =>
    (await promisify(execFile)("tmux", [...serverArgs, ...tmuxArgs], { env, cwd: fixture.cwd })).stdout;

  const getSizeArgs = (x: number, y: number) => ["-x", String(x), "-y", String(y)];
  const command = shell ? ["sh", "-i"] : [process.execPath, PI_CLI, ...args];
  const pane = (
    await tmux("new-session", "-d", "-P", "-F", "#{pane_id}", ...getSizeArgs(columns, rows), ...command)
  ).trim();

  const capture = (target = pane) => tmux("capture-pane", "-p", "-t", target);
  /** Waits until the screen passes `check`, and returns it. The timeout error includes the screen. */
  async function waitForScreen(check: (screen: string) => boolean, description = String(check), target = pane) {
    let lastScreen = "";
    await waitUntil(async () => check((lastScreen = await capture(target))), 30_000).catch((cause: unknown) => {
      throw new Error(`The screen never showed ${description}:\n${lastScreen}`, { cause });
    });
    return lastScreen;
  }
  const waitForText = (...marks: Mark[]) =>
    waitForScreen((screen) => marks.every((mark) => matchesMark(screen, mark)), marks.join(", "));
  /** Keys by tmux's names, such as `Enter`, `M-a` or `C-o`. Wait after `Escape`: with the next key it would form an escape sequence. */
  const press = (...keys: string[]) => tmux("send-keys", "-t", pane, ...keys);
  const type = (text: string) => press("-l", "--", text);
  /** Pasted, so that autocompletion does not open. */
  const submit = (line: string) => type(`\x1b[200~${line}\x1b[201~\r`);

  async function waitForEcho() {
    await type("ready?");
    await waitForText("ready?");
    await press("C-u");
    await waitForScreen((screen) => !screen.includes("ready?"));
  }
  /** Until Pi has drawn its footer, the terminal itself echoes input, and turns Enter into a line feed. */
  const waitForPi = () => waitForText(PI_FOOTER).then(waitForEcho);

  await (shell ? waitForEcho() : waitForPi());

  return {
    pane,
    tmux,
    capture,
    waitForScreen,
    waitForText,
    waitForPi,
    waitForAbsence: (mark: Mark) =>
      waitForScreen((screen) => !matchesMark(screen, mark), `the absence of ${String(mark)}`),
    press,
    type,
    submit,
    /** Makes the parent send these calls in one message, and then say `Done.`. It does not wait for them. */
    async callTools(...calls: Call[]) {
      const prompt = `Go ahead (${randomUUID().slice(0, 8)}).`;
      fixture.model.on(prompt, { calls }, "Done.");
      await submit(prompt);
    },
    resize: (x: number, y: number) => tmux("resize-window", "-t", pane, ...getSizeArgs(x, y)),
    /** One of tmux's formats for Pi's pane, such as `pane_title`. */
    getVariable: async (name: string) => (await tmux("display-message", "-p", "-t", pane, `#{${name}}`)).trim(),
    /** The screen with its SGR sequences. */
    captureWithColors: () => tmux("capture-pane", "-p", "-e", "-N", "-t", pane),
    /** Everything that Pi has written to the terminal. */
    readOutput: () => readFileSync(env.PI_TUI_WRITE_LOG, "utf8"),
  };
}

/** A call of `spawn_subagent` whose prompt is `Brief of <description>`. */
export const makeSpawnCall = (description: string, overrides: object = {}): [tool: string, args: object] => [
  "spawn_subagent",
  { prompt: `Brief of ${description}`, description, ...overrides },
];

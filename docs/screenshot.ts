// Makes console.png from the real Pi in tmux, on a scripted model. It needs a build, `rsvg-convert` and DejaVu Sans Mono.
//
//   node docs/screenshot.ts [dark|light] [outputDirectory]     With outputDirectory, it saves every screen there instead.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { visibleWidth } from "@earendil-works/pi-tui";
import type { Call } from "../test/support/model.ts";
import { startTmux } from "../test/support/tmux.ts";
import { makeFixture } from "../test/support/fixture.ts";

const [theme = "dark", outputDirectory] = process.argv.slice(2);
const [FOREGROUND, BACKGROUND] = theme === "light" ? ["#1f2328", "#ffffff"] : ["#d8dee9", "#16181d"];
const [COLUMNS, ROWS] = [112, 31];
const CELL = { width: 9, height: 18 };

interface Style {
  fill?: string;
  background?: string;
  bold?: boolean;
  italic?: boolean;
  inverse?: boolean;
}

/** Applies one SGR sequence. Pi's themes use 24-bit colors only. */
function applySgr(style: Style, codes: number[]): Style {
  const [code, ...rest] = codes;
  if (code === undefined) return style;
  if (code === 38 || code === 48) {
    return applySgr(
      { ...style, [code === 38 ? "fill" : "background"]: `rgb(${rest.slice(1, 4).join()})` },
      rest.slice(4),
    );
  }
  const changes: Record<number, Style> = {
    1: { bold: true },
    3: { italic: true },
    7: { inverse: true },
    39: { fill: undefined },
    49: { background: undefined },
  };
  return applySgr(code === 0 ? {} : { ...style, ...changes[code] }, rest);
}

function toSvg(screen: string) {
  const [backgrounds, glyphs]: [string[], string[]] = [[], []];
  let style: Style = {};
  for (const [row, line] of screen.split("\n").entries()) {
    let x = 0;
    for (const [character, codes] of line.matchAll(/\x1b\[([\d;]*)m|[^]/gu)) {
      if (codes !== undefined) {
        style = applySgr(style, codes.split(";").map(Number));
        continue;
      }
      const { fill = FOREGROUND, background = BACKGROUND, bold, italic, inverse } = style;
      const [width, y] = [visibleWidth(character) * CELL.width, row * CELL.height];
      backgrounds.push(
        `<rect x="${x}" y="${y}" width="${width}" height="${CELL.height}" fill="${inverse ? fill : background}"/>`,
      );
      const font = `font-weight="${bold ? "bold" : "normal"}" font-style="${italic ? "italic" : "normal"}"`;
      glyphs.push(
        `<text x="${x}" y="${y + 14}" fill="${inverse ? background : fill}" ${font}>&#${character.codePointAt(0)};</text>`,
      );
      x += width;
    }
  }
  const box = `-12 -12 ${COLUMNS * CELL.width + 24} ${ROWS * CELL.height + 24}`;
  const font = 'font-family="DejaVu Sans Mono" font-size="15"';
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="${box}" ${font}>${[...backgrounds, ...glyphs].join("")}</svg>`;
}

const SESSION = `export function validate(session: Session) {
  if (session.expiresAt < Date.now()) return undefined;
  return session.user;
}
`;
const fixture = await makeFixture({
  settings: { theme, quietStartup: true },
  project: { "src/session.ts": SESSION, "src/routes.ts": "app.use((request) => validate(request.session));\n" },
});
try {
  const grep: Call = ["grep", { pattern: "validate\\(", path: "src" }];
  const read: Call = ["read", { path: "src/session.ts" }];
  const edits = [
    { oldText: "  return session.user;", newText: "  if (session.revoked) return undefined;\n  return session.user;" },
  ];
  const tasks = [
    ["explore", "Map the session checks", "List every place that validates a session."],
    ["review", "Review the login flow", "Review the login flow for ways round the session check."],
    ["implement", "Reject revoked sessions", "Make `validate` reject a session that has been revoked."],
  ] as const;
  const calls = tasks.map(([role, description, prompt]): Call => ["spawn_subagent", { role, description, prompt }]);
  fixture.model.on("revoked sessions still work", { calls });
  fixture.model.on(
    tasks[0][2],
    { calls: [grep, read] },
    "Every route goes through `validate` in **src/session.ts:1**.",
  );
  fixture.model.on(tasks[1][2], { calls: [grep, ["read", { path: "src/routes.ts" }]] }, { hang: true });
  fixture.model.on(
    tasks[2][2],
    { calls: [read] },
    { text: "It checks only the expiry time.", calls: [["edit", { path: "src/session.ts", edits }]] },
    { text: "`validate` now rejects a **revoked** session too. Every route calls it, so no", hang: true },
  );

  const screen = await startTmux(fixture, { columns: COLUMNS, rows: ROWS });
  const saveScreenshot = async (name: string) => {
    if (outputDirectory === undefined && name !== "console") return;
    const file =
      outputDirectory === undefined
        ? join(import.meta.dirname, "console.png")
        : join(outputDirectory, `${name}-${theme}.png`);
    execFileSync("rsvg-convert", ["--zoom=2", `--background-color=${BACKGROUND}`, "--output", file], {
      input: toSvg(await screen.captureWithColors()),
    });
  };
  await screen.submit("Find out why revoked sessions still work, and fix it.");
  await screen.waitForText("2 run · 1 idle", /now: edit .* · [4-9]s/);
  await saveScreenshot("cards");
  await screen.press("M-a");
  if (!(await screen.waitForText("1/3")).includes(tasks[2][1])) await screen.press("Right");
  await screen.waitForText("calls it, so no");
  await saveScreenshot("console");
  await screen.press("Escape");
  await screen.waitForAbsence("calls it, so no");
  await screen.submit("/subagents");
  await screen.waitForText("[CURRENT]");
  await saveScreenshot("list");
} finally {
  fixture.close();
}

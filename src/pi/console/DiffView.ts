// The console's diff page, and the keys that open it, undo and apply.
import type { ThemeColor } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import { Changes } from "../../../services/Changes.ts";
import type { RestoreAction } from "../../domain/changes/ChangeResults.ts";
import { formatDiffSummary, formatFileCount, type PatchLine, parsePatchLines } from "../../domain/format/Changes.ts";
import { limitLineLength } from "../../shared/Text.ts";
import { justifyLine, wrapText } from "../cards/Layout.ts";
import { type ConsoleServices, discardRun, restoreRun } from "./Actions.ts";
import type { Controls, KeyHint } from "./Controls.ts";
import type { Overlay } from "./Overlay.ts";
import { makeScroller } from "./Scroller.ts";
import { START } from "./Viewport.ts";

interface PageContext {
  readonly overlay: Overlay;
  readonly controls: Controls;
}

const HINTS: ReadonlyArray<KeyHint> = [
  ["esc", "back"],
  ["↑↓", "scroll"],
  ["U", "undo"],
  ["A", "apply"],
];

const LINE_COLORS: Readonly<Record<PatchLine["kind"], ThemeColor>> = {
  header: "toolTitle",
  hunk: "accent",
  added: "toolDiffAdded",
  removed: "toolDiffRemoved",
  context: "toolDiffContext",
};

/** A minified file has lines of megabytes, and every frame wraps the visible ones. */
const MAX_LINE_LENGTH = 2000;
/** About 100,000 lines, which are parsed at once. */
const MAX_PATCH_BYTES = 5_000_000;

const findRestoreAction = (controls: Controls, data: string): RestoreAction | undefined => {
  if (controls.matchesLetter(data, "u")) return "undo";
  return controls.matchesLetter(data, "a") ? "apply" : undefined;
};

/** `onRestored` runs after the files have changed, and before the result is shown. */
const confirmRestore = Effect.fnUntraced(function* (
  controls: Controls,
  { action, id, onRestored = Effect.void }: { action: RestoreAction; id: string; onRestored?: Effect.Effect<void> },
) {
  const changes = yield* Changes;
  const { files } = yield* changes.getDiff({ id, maxPatchBytes: 0 });
  const fileCount = files.filter(({ isApplied }) => isApplied === (action === "undo")).length;
  // A file that is partly undone is not counted, although an undo changes it.
  const scope = fileCount === 0 ? "" : ` in ${formatFileCount(fileCount)}`;
  if (yield* controls.confirm(`${action === "undo" ? "Undo" : "Apply"} the changes of ${id}${scope}?`))
    yield* controls.forkAction(Effect.tap(restoreRun(action, id), onRestored));
});

const confirmDiscard = Effect.fnUntraced(function* (controls: Controls, id: string) {
  const isConfirmed = yield* controls.confirm(`Remove the worktree and the branch of ${id}?`);
  if (isConfirmed) yield* controls.forkAction(discardRun(id));
});

/** Shows the diff of `id` over the current page until Esc. */
export const showDiff = Effect.fnUntraced(function* ({ overlay, controls }: PageContext, id: string) {
  const changes = yield* Changes;
  let diff = yield* changes.getDiff({ id, maxPatchBytes: MAX_PATCH_BYTES });
  const reloadDiff = Effect.ignore(
    Effect.map(changes.getDiff({ id, maxPatchBytes: 0 }), (latestDiff) => (diff = latestDiff)),
  );
  const truncationNote = diff.isPatchTruncated ? `\n[Cut at 5 MB. For the whole diff: ming diff ${id}]` : "";
  const lines = parsePatchLines(diff.patch.replaceAll("\r\n", "\n") + truncationNote);
  const scroller = makeScroller(controls, START);

  yield* overlay.pushPage({
    renderHeader: (context) =>
      justifyLine(context, context.theme.bold(`Changes of ${id}`), context.theme.fg("muted", formatDiffSummary(diff))),
    renderBody: (context, rowCount) => {
      const getLines = (index: number): Array<string> => {
        const { kind, text } = lines[index] ?? { kind: "context", text: "" };
        return wrapText(context, LINE_COLORS[kind], limitLineLength(text, MAX_LINE_LENGTH));
      };
      return scroller.renderLines({ count: lines.length, getLines }, rowCount);
    },
    renderFooter: (context) => controls.renderFooter(context, HINTS),
  });

  while (true) {
    const input = yield* overlay.takeInput;
    yield* controls.clearMessage;
    if (scroller.handleInput(input) || input._tag !== "Key") continue;
    if (controls.matchesBinding(input.data, "tui.select.cancel")) return;
    const action = findRestoreAction(controls, input.data);
    if (action !== undefined) yield* confirmRestore(controls, { action, id, onRestored: reloadDiff });
  }
}, Effect.scoped);

/** Handles `V`, `U`, `A` and `W`, and passes any other key to `controls`. */
export const handleRunKey = (
  context: PageContext,
  data: string,
  subagentId: string,
): Effect.Effect<void, never, ConsoleServices> => {
  const { controls } = context;
  if (controls.matchesLetter(data, "w")) return confirmDiscard(controls, subagentId);
  const action = findRestoreAction(controls, data);
  if (action === undefined && !controls.matchesLetter(data, "v")) return controls.handleActionKey(data, subagentId);
  return Effect.catch(
    action === undefined ? showDiff(context, subagentId) : confirmRestore(controls, { action, id: subagentId }),
    ({ message }) => controls.showMessage(message),
  );
};

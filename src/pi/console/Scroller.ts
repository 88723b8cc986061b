// The scroll position of a console page, and the keys that move it.
import type { Controls } from "./Controls.ts";
import type { InputEvent } from "./Overlay.ts";
import * as Viewport from "./Viewport.ts";

export interface Scroller {
  readonly renderLines: (blocks: Viewport.Blocks, rowCount: number) => Array<string>;
  /** Returns false if `input` does not scroll. */
  readonly handleInput: (input: InputEvent) => boolean;
  readonly isAtEnd: () => boolean;
}

export const makeScroller = (controls: Controls, initialPosition: Viewport.Position): Scroller => {
  let position = initialPosition;
  let blocks: Viewport.Blocks = { count: 0, getLines: () => [] };
  let rowCount = 1;

  const findNextPosition = (input: InputEvent): Viewport.Position | undefined => {
    const scrollLines = (lineDelta: number): Viewport.Position =>
      Viewport.scrollPosition(blocks, position, rowCount, lineDelta);
    if (input._tag === "Wheel") return scrollLines(input.lineDelta);
    const { data } = input;
    const pageSize = Math.max(1, rowCount - 1);
    if (controls.matchesBinding(data, "tui.select.up")) return scrollLines(-1);
    if (controls.matchesBinding(data, "tui.select.down")) return scrollLines(1);
    if (controls.matchesKey(data, "pageUp")) return scrollLines(-pageSize);
    if (controls.matchesKey(data, "pageDown")) return scrollLines(pageSize);
    if (controls.matchesKey(data, "home")) return Viewport.scrollPosition(blocks, Viewport.START, rowCount, 0);
    return controls.matchesKey(data, "end") ? "end" : undefined;
  };

  return {
    renderLines: (currentBlocks, currentRowCount) => {
      blocks = currentBlocks;
      rowCount = currentRowCount;
      return Viewport.getVisibleLines(blocks, position, rowCount);
    },
    handleInput: (input) => {
      const nextPosition = findNextPosition(input);
      position = nextPosition ?? position;
      return nextPosition !== undefined;
    },
    isAtEnd: () => position === "end",
  };
};

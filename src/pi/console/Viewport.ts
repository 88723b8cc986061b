/** A list of multi-line blocks, each rendered on demand. */
export interface Blocks {
  readonly count: number;
  readonly getLines: (index: number) => ReadonlyArray<string>;
}

interface Anchor {
  readonly blockIndex: number;
  readonly lineIndex: number;
}

/** The top row of the viewport, or `end` to follow appended lines. */
export type Position = Anchor | "end";

export const START: Position = { blockIndex: 0, lineIndex: 0 };

const moveAnchor = (blocks: Blocks, anchor: Anchor, lineDelta: number): Anchor => {
  const getHeight = (index: number): number => (index < blocks.count ? blocks.getLines(index).length : 0);
  let blockIndex = Math.min(anchor.blockIndex, blocks.count);
  // The block may have shrunk since `anchor` was computed.
  let lineIndex = Math.min(anchor.lineIndex, getHeight(blockIndex)) + lineDelta;
  while (lineIndex < 0 && blockIndex > 0) lineIndex += getHeight(--blockIndex);
  while (blockIndex < blocks.count && lineIndex >= getHeight(blockIndex)) lineIndex -= getHeight(blockIndex++);
  return { blockIndex, lineIndex: Math.max(0, lineIndex) };
};

const getTopAnchor = (blocks: Blocks, position: Position, rowCount: number): Anchor =>
  position === "end"
    ? moveAnchor(blocks, { blockIndex: blocks.count, lineIndex: 0 }, -rowCount)
    : moveAnchor(blocks, position, 0);

/** The cost depends on `rowCount`, not on the number of blocks. */
export const getVisibleLines = (blocks: Blocks, position: Position, rowCount: number): Array<string> => {
  const top = getTopAnchor(blocks, position, rowCount);
  const lines: Array<string> = [];
  for (let index = top.blockIndex; index < blocks.count && lines.length < rowCount; index++) {
    const start = index === top.blockIndex ? top.lineIndex : 0;
    lines.push(...blocks.getLines(index).slice(start, start + rowCount - lines.length));
  }
  return lines.length < rowCount && position !== "end" ? getVisibleLines(blocks, "end", rowCount) : lines;
};

/** Returns `end` when the last line becomes visible. */
export const scrollPosition = (blocks: Blocks, position: Position, rowCount: number, lineDelta: number): Position => {
  const top = moveAnchor(blocks, getTopAnchor(blocks, position, rowCount), lineDelta);
  return moveAnchor(blocks, top, rowCount).blockIndex >= blocks.count ? "end" : top;
};

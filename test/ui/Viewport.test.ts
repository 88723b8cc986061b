import { expect, it } from "@effect/vitest";
import * as Arbitrary from "effect/Arbitrary";
import * as Effect from "effect/Effect";
import { getVisibleLines, type Position, scrollPosition, START } from "../../src/pi/console/Viewport.ts";
import { assertProperty, makeIntegerArbitrary } from "../support/property.ts";

const scenarioArbitrary = Arbitrary.all({
  heights: Arbitrary.array(makeIntegerArbitrary(0, 7), { maxLength: 12 }),
  rowCount: makeIntegerArbitrary(1, 10),
  lineDeltas: Arbitrary.array(makeIntegerArbitrary(-15, 15), { maxLength: 12 }),
});

it.effect("scrolling over blocks equals scrolling over their lines, and follows only at the end", () =>
  assertProperty(
    scenarioArbitrary,
    ({ heights, rowCount, lineDeltas }) =>
      Effect.sync(() => {
        const blockLines = heights.map((length, block) => Array.from({ length }, (_, line) => `${block}.${line}`));
        const blocks = { count: blockLines.length, getLines: (index: number) => blockLines[index]! };
        const allLines = blockLines.flat();
        const maxTopIndex = Math.max(0, allLines.length - rowCount);
        let position: Position = "end";
        let topIndex = maxTopIndex;
        for (const lineDelta of lineDeltas) {
          position = scrollPosition(blocks, position, rowCount, lineDelta);
          topIndex = Math.max(0, Math.min(maxTopIndex, topIndex + lineDelta));
          expect(getVisibleLines(blocks, position, rowCount)).toEqual(allLines.slice(topIndex, topIndex + rowCount));
          expect(position === "end").toBe(topIndex === maxTopIndex);
        }
      }),
    { seed: 6, runs: 300 },
  ),
);

it("renders only the visible blocks", () => {
  const renderedIndexes = new Set<number>();
  const blocks = { count: 5000, getLines: (index: number) => (renderedIndexes.add(index), ["a", "b"]) };
  getVisibleLines(blocks, "end", 4);
  getVisibleLines(blocks, START, 4);
  expect([...renderedIndexes].toSorted((a, b) => a - b)).toEqual([0, 1, 4998, 4999]);
});

it("fills the viewport after its blocks have shrunk", () => {
  const blocks = { count: 2, getLines: (index: number) => [`${index}a`, `${index}b`] };
  expect(getVisibleLines(blocks, { blockIndex: 7, lineIndex: 40 }, 3)).toEqual(["0b", "1a", "1b"]);
});

import { expect, test } from "vitest";
import { splitLongParagraphs, sanitizeText } from "../../src/pi/cards/Layout.ts";

test.each(["*a [b](🚀", "*a [b](\n"])("a long paragraph of %j is split without loss", (fragment) => {
  const text = fragment.repeat(5000);
  const paragraphs = splitLongParagraphs(text).split("\n\n");
  expect(
    Math.max(...paragraphs.map((paragraph) => Array.from(paragraph.replaceAll("\n", "")).length)),
  ).toBeLessThanOrEqual(3000);
  expect(paragraphs.every((paragraph) => paragraph.isWellFormed())).toBe(true);
  expect(paragraphs.join("").replaceAll("\n", "")).toBe(text.replaceAll("\n", ""));
});

test("long code, tables, lists and prose stay as they are", () => {
  const parts = ["| a | b |\n", "- item\n", "12. item\n", "Some words.\n\n"].map((line) => line.repeat(2000));
  const text = ["```ts\n" + "const a = 1;\n".repeat(2000) + "```", ...parts].join("\n\n");
  expect(splitLongParagraphs(text)).toBe(text);
});

test("an oversized text is truncated, with the omitted length", () => {
  expect(sanitizeText("x".repeat(100_250))).toBe(`${"x".repeat(100_000)}\n\n… 250 more characters`);
});

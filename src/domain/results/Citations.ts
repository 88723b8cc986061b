// Finds the `path:line` citations of a report, and decides which of them claim to be in the project.
import { extname } from "node:path";

export interface Citation {
  /** As the report has it. */
  readonly text: string;
  readonly path: string;
  /** The end of a range. */
  readonly lastLine: number;
}

const MAX_TOKEN_LENGTH = 1024;
const TOKEN = /(?:(?!\]\()[^\s`"'“”‘’<>|*,;=，。；：、（）—])+/gu;
/** A colon in the path is a drive's. What follows the line must not continue a version, a date or a name. */
const LOCATION = /^((?:[a-z]:[\\/])?[^:]+):L?(\d{1,9})(?:[-–]L?(\d{1,9}))?(?![a-z\d/@]|[._-][a-z\d])/i;
const FILE_EXTENSION = /^\.[a-z][a-z\d+]{0,9}$/i;
/** A registry, a module proxy or a server, as in `ghcr.io/owner/image.base:3`. */
const HOST_PREFIX = /^[\w-]+(\.[\w-]+)*\.[a-z]{2,}\//i;
/** Extensions that are also top-level domains or parts of host names. */
const HOST_SUFFIXES = new Set([".com", ".org", ".net", ".io", ".dev", ".app", ".local", ".test", ".db", ".example"]);
const SOURCE_EXTENSIONS = new Set(
  "ts tsx js jsx mjs cjs py rb go rs java kt swift c h cpp hpp cs php md json yaml yml toml css html sql vue"
    .split(" ")
    .map((extension) => `.${extension}`),
);
/** Product names, as in `Node.js:26`. */
const PRODUCT_NAME = /^(Node|Next|Nuxt|Vue|React|Express)\.js$/;

/** Removes what precedes an unclosed bracket, as in `parse(src/a.ts`, and keeps a route such as `(app)/[id]/page.tsx`. */
const removeOpeningBrackets = (path: string): string => {
  const openIndexes: Array<number> = [];
  for (const { 0: bracket, index } of path.matchAll(/[()[\]{}]/g)) {
    if ("([{".includes(bracket)) openIndexes.push(index);
    else openIndexes.pop();
  }
  return path.slice((openIndexes.at(-1) ?? -1) + 1);
};

const parseCitation = (token: string): Citation | undefined => {
  const match = token.length > MAX_TOKEN_LENGTH ? null : LOCATION.exec(token);
  if (match === null) return undefined;
  const [location, rawPath = "", firstLine, lastLine = firstLine] = match;
  const path = removeOpeningBrackets(rawPath);
  return {
    text: location.slice(rawPath.length - path.length),
    path: path.replaceAll("\\", "/"),
    lastLine: Math.max(Number(firstLine), Number(lastLine)),
  };
};

/** Each distinct citation, in order. A URL, a time and a ratio are none. */
export const findCitations = (report: string): Array<Citation> => {
  const citations = new Map<string, Citation>();
  for (const [token] of report.matchAll(TOKEN)) {
    const citation = parseCitation(token);
    if (citation && /\p{L}/u.test(citation.path)) citations.set(citation.text, citation);
  }
  return [...citations.values()];
};

/** Chinese and Japanese put no space between a word and a path, so `path` may start with prose. */
export const listSpellings = (path: string): Array<string> => {
  const proseLength = /^\P{ASCII}+(?=[\w./])/u.exec(path)?.[0].length;
  return proseLength === undefined ? [path] : [path, path.slice(proseLength)];
};

/** Whether a `path` that matches no file still names one, and not a host, an image, a package or an expression. */
export const isFileName = (path: string, projectExtensions: ReadonlySet<string>): boolean => {
  const extension = extname(path).toLowerCase();
  if (!FILE_EXTENSION.test(extension) || HOST_PREFIX.test(path) || /^[@~$]|@\d|\.\.\.|…/.test(path)) return false;
  if (path.includes("/")) return true;
  if (HOST_SUFFIXES.has(extension) || PRODUCT_NAME.test(path)) return false;
  return SOURCE_EXTENSIONS.has(extension) || projectExtensions.has(extension);
};

// Text formatting that results, cards and the CLI share.

/** The characters that a terminal interprets. */
const CONTROL_CHARACTERS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Replaces control characters with visible symbols, so that a terminal does not interpret them. */
export const escapeControlCharacters = (text: string): string =>
  text.replaceAll("\r\n", "\n").replace(CONTROL_CHARACTERS, (control) => {
    const code = control.charCodeAt(0);
    return code < 0x20 ? String.fromCharCode(0x2400 + code) : "\ufffd";
  });

/** Collapses `text` to one escaped line of at most `maxLength` characters. */
export const truncateLine = (text: string, maxLength: number): string => {
  const head = text.trimStart().slice(0, maxLength * 4);
  const line = escapeControlCharacters(head.replace(/\s+/g, " ").trim());
  return line.length > maxLength ? `${line.slice(0, maxLength - 1).toWellFormed()}…` : line;
};

/** Unlike `truncateLine`, preserves whitespace and control characters. */
export const limitLineLength = (line: string, maxLength: number): string =>
  line.length > maxLength ? `${line.slice(0, maxLength).toWellFormed()}…` : line;

export const formatDuration = (ms: number): string => {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 10) return `${(Math.max(0, ms) / 1000).toFixed(1)}s`;
  if (seconds < 60) return `${seconds}s`;
  const minutes = Math.floor(seconds / 60);
  const padNumber = (value: number): string => String(value).padStart(2, "0");
  return minutes < 60
    ? `${minutes}m${padNumber(seconds % 60)}s`
    : `${Math.floor(minutes / 60)}h${padNumber(minutes % 60)}m`;
};

/** `noun` is singular, and forms its plural with "s". */
export const formatCount = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

const abbreviateCount = (count: number): string => {
  if (count < 1000) return String(count);
  return count < 1e6 ? `${(count / 1e3).toFixed(1)}k` : `${(count / 1e6).toFixed(1)}M`;
};

type Usage = Readonly<Record<"input" | "output" | "cacheRead" | "cacheWrite" | "cost", number>>;

/** The share of input tokens that was read from the provider's prompt cache, or undefined if none was. */
export const formatCacheShare = ({ input, cacheRead, cacheWrite }: Usage): string | undefined =>
  cacheRead === 0 ? undefined : `${Math.floor((100 * cacheRead) / (input + cacheRead + cacheWrite))}%`;

export const formatUsage = (usage: Usage): string => {
  const tokens = usage.input + usage.output + usage.cacheRead + usage.cacheWrite;
  const cacheShare = formatCacheShare(usage);
  return `${abbreviateCount(tokens)} tokens${cacheShare ? ` (${cacheShare} cached)` : ""} · $${usage.cost.toFixed(usage.cost < 0.1 ? 4 : 2)}`;
};

/** The first `maxCount` items, and the count of the rest. */
export const formatList = (items: ReadonlyArray<string>, maxCount: number): string => {
  const visibleItems = items.slice(0, maxCount).map((item) => truncateLine(item, 200));
  return visibleItems.join(", ") + (items.length > maxCount ? `, and ${items.length - maxCount} more` : "");
};

/** Whether `text` matches `pattern`, in which `*` matches any substring. Case-insensitive. */
export const matchesWildcard = (pattern: string, text: string): boolean => {
  const [first = "", ...parts] = pattern.toLowerCase().split("*");
  const subject = text.toLowerCase();
  const last = parts.pop();
  if (last === undefined) return subject === first;
  if (!subject.startsWith(first)) return false;
  let offset = first.length;
  for (const part of parts) {
    const index = subject.indexOf(part, offset);
    if (index < 0) return false;
    offset = index + part.length;
  }
  return subject.length - last.length >= offset && subject.endsWith(last);
};

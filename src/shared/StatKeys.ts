// Keys that show from `stat` alone whether a file has changed. Each is empty for a missing file.
import type { Stats } from "node:fs";

/** A file that changed less than this before it was read can change again and keep its times. */
export const TIMESTAMP_RESOLUTION_MS = 2000;

/** Changes with an edit, and survives a rename. */
export const getContentKey = (stats: Stats | undefined): string =>
  stats === undefined ? "" : `${stats.size} ${stats.ino} ${stats.mtimeMs}`;

/** Also changes with a rename, a change of mode, and an edit that restores `mtime`. */
export const getStatKey = (stats: Stats | undefined): string =>
  stats === undefined ? "" : `${getContentKey(stats)} ${stats.ctimeMs}`;

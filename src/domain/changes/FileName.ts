// File names are bytes. Each byte of a name that is not valid UTF-8 is held as a lone surrogate, U+DC80 to U+DCFF.
import { isUtf8 } from "node:buffer";

const SURROGATE_OFFSET = 0xdc00;
const ESCAPED_BYTE = /([\udc80-\udcff])/gu;

const escapeBytes = (latin1Text: string): string =>
  latin1Text.replace(/[\x80-\xff]/g, (byte) => String.fromCharCode(SURROGATE_OFFSET + byte.charCodeAt(0)));

/** Decodes each path component separately, so that a directory has the same name in every path. */
export const decodeFileNames = (bytes: Uint8Array): string => {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  if (isUtf8(buffer)) return buffer.toString();
  return buffer.toString("latin1").replace(/[^\0/]+/g, (component) => {
    const componentBytes = Buffer.from(component, "latin1");
    return isUtf8(componentBytes) ? componentBytes.toString() : escapeBytes(component);
  });
};

export const encodeFileNames = (text: string): Buffer =>
  text.isWellFormed()
    ? Buffer.from(text)
    : Buffer.concat(
        text
          .split(ESCAPED_BYTE)
          .map((part, index) => (index % 2 ? Buffer.of(part.charCodeAt(0) - SURROGATE_OFFSET) : Buffer.from(part))),
      );

/** Splits `text` into its NUL-terminated records. */
export const splitNullSeparated = (text: string): Array<string> => text.split("\0").slice(0, -1);

export const joinNullSeparated = (records: ReadonlyArray<string>): string =>
  records.map((record) => `${record}\0`).join("");

/** Parses the output of a Git command with `-z`. */
export const parseNullSeparated = (bytes: Uint8Array): Array<string> => splitNullSeparated(decodeFileNames(bytes));

export const encodeNullSeparated = (paths: ReadonlyArray<string>): Buffer => encodeFileNames(joinNullSeparated(paths));

/** Shows each undecodable byte as `\xNN`. */
export const formatFileName = (path: string): string =>
  path.replace(ESCAPED_BYTE, (byte) => `\\x${(byte.charCodeAt(0) - SURROGATE_OFFSET).toString(16)}`);

/** Git's C-style quoting. */
export const quoteFileName = (path: string): string => {
  const escapeByte = (byte: string): string => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`;
  return `"${encodeFileNames(path)
    .toString("latin1")
    .replace(/[^ -~]|["\\]/g, escapeByte)}"`;
};

/** Quotes `text` for a POSIX shell, unless it has no special character. */
export const quoteShellWord = (text: string): string =>
  /^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", String.raw`'\''`)}'`;

/** PowerShell takes typographic single quotes for plain ones. Doubling any of them keeps it as text. */
export const quotePowerShellString = (text: string): string => `'${text.replace(/['\u2018-\u201b]/g, "$&$&")}'`;

/** cmd, PowerShell and Git Bash share only double quotes. A path that one would expand in them is quoted for PowerShell. */
export const quoteWindowsPath = (path: string): string => {
  const portablePath = path.replaceAll("\\", "/");
  return /[$`%!\u201c-\u201e]/.test(path) ? quotePowerShellString(portablePath) : `"${portablePath}"`;
};

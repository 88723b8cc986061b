// `parseShellScript` accepts any text. Command rules rely on it only for the subset of Bash that is recognized here.

const VARIABLE = String.raw`\$(?:\w+|\{\w+\}|[?$!#@]|(?=[\s/|)]|$))`;

const UNQUOTED_TOKEN = new RegExp(
  [
    String.raw`(?<newline>\n)`,
    String.raw`(?<hereDocument><<[ \t]*(?<quote>['"]?)(?<delimiter>\w+)\k<quote>(?=[ \t\n]))`,
    // Descriptor duplication, discarded output, and input. `<>` also writes.
    String.raw`(?:[<>]&[\d-]|&?>>?[ \t]*/dev/null)(?=[\s;&|)]|$)|<<<|<(?![<>(&])`,
    String.raw`(?<write>&?>[>|]?(?![(&]))`,
    String.raw`(?<separator>[ \t]+(?:\\\n)?|[;&|])`,
    String.raw`(?<open>\$?\((?!\()|")`,
    String.raw`(?<close>\)(?!#))`,
    String.raw`[^\s;&|()<>'"${"`"}$\\]+|\\[^\n]|'[^']*'|${VARIABLE}`,
  ].join("|"),
  "y",
);
const QUOTED_TOKEN = new RegExp(
  String.raw`(?<open>\$\((?!\())|(?<close>")|[^"${"`"}$\\]+|\\[^\n]|${VARIABLE}|\$(?=")`,
  "y",
);
const COMMENT = /#[^\n]*/y;
/** Bash reads these as part of a word, and `parseShellScript` as a separator. */
const UNUSUAL_WHITESPACE = /[^\S \t\n]|\0/;

interface HereDocument {
  readonly delimiter: string;
  readonly isLiteral: boolean;
}

/** The index after the delimiter's line. Undefined if the body has an expansion or an ambiguous end. */
const skipHereDocument = (
  script: string,
  start: number,
  { delimiter, isLiteral }: HereDocument,
): number | undefined => {
  for (let index = start; index < script.length;) {
    const newlineIndex = script.indexOf("\n", index);
    const line = script.slice(index, newlineIndex < 0 ? undefined : newlineIndex);
    index += line.length + 1;
    if (line.startsWith(delimiter)) return line === delimiter ? index : undefined;
    if (!isLiteral && /[$`\\]/.test(line)) return undefined;
  }
  return undefined;
};

/**
 * Undefined if `script` is malformed, or has backticks, arithmetic, process substitution, `$'…'` or a parameter
 * expansion with an operator.
 */
export const inspectShellSyntax = (script: string): { readonly redirectsToFile: boolean } | undefined => {
  if (UNUSUAL_WHITESPACE.test(script)) return undefined;
  const openDelimiters: Array<string> = [];
  let hereDocument: HereDocument | undefined;
  let [redirectsToFile, isWordStart] = [false, true];
  for (let index: number | undefined = 0; index < script.length;) {
    const isComment: boolean = isWordStart && script[index] === "#";
    const unquotedToken: RegExp = isComment ? COMMENT : UNQUOTED_TOKEN;
    const token: RegExp = openDelimiters.at(-1) === '"' ? QUOTED_TOKEN : unquotedToken;
    token.lastIndex = index;
    const match = token.exec(script);
    if (match === null) return undefined;
    index = token.lastIndex;
    const { newline, delimiter, quote, write, separator, open, close } = match.groups ?? {};
    // A `#` directly after another operator starts a comment, in which quotes are not paired.
    if (!(newline ?? separator) && /[(<>]$/.test(match[0]) && script[index] === "#") return undefined;
    isWordStart = (newline ?? separator) !== undefined;
    redirectsToFile ||= write !== undefined;
    if (hereDocument && (delimiter ?? (open === '"' ? undefined : open) ?? (close === '"' ? undefined : close)))
      return undefined;
    if (open) openDelimiters.push(open);
    if (close && openDelimiters.pop() === undefined) return undefined;
    if (delimiter) hereDocument = { delimiter, isLiteral: quote !== "" };
    if (newline && hereDocument) {
      index = skipHereDocument(script, index, hereDocument);
      if (index === undefined) return undefined;
      hereDocument = undefined;
    }
  }
  return openDelimiters.length === 0 && hereDocument === undefined ? { redirectsToFile } : undefined;
};

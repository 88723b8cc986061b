// Splits a shell script into simple commands, in one pass. It expands nothing, and accepts any text.

/** The placeholder for a variable or a substitution in a word. Parsing it again yields the same placeholder. */
export const UNKNOWN = "$_";

export interface Command {
  readonly _tag: "Command";
  /** Without their quotes. */
  readonly words: Array<string>;
  /** Its here-documents and here-strings. */
  readonly input: Array<string>;
  /** The files that it is redirected from or to. */
  readonly redirections: Array<{ readonly path: string; readonly isWrite: boolean }>;
  /** The operator that follows it, such as `&&`. Undefined at the end of a line. */
  separator: string | undefined;
}

/** A `Subshell` is a parenthesized list or a substitution: a `cd` in it does not affect later steps. */
export type Step = Command | { readonly _tag: "Subshell"; readonly steps: ReadonlyArray<Step> };

const MAX_NESTING = 64;
/** A here-document is read twice, so it counts for this many levels. */
const HERE_DOCUMENT_DEPTH = 8;

interface HereDocument {
  readonly delimiter: string;
  readonly literal: boolean;
  readonly stripTabs: boolean;
  readonly input: Array<string>;
}

const UNQUOTED_TEXT = /[^\s;&|()<>'"`$\\]+/y;
const QUOTED_TEXT = /[^"`$\\]+/y;
const REDIRECTION = /\d{0,4}(?:<<<|<<-|<<|&>>?|[<>][&|>]?)(?!\()/y;
const SEPARATOR = /&&|\|\||[;&|]/y;
const BLANK = /[^\S\n]+|\\\r?\n|#[^\n]*/y;
const VARIABLE = /\$(?:\{[^}`$]*\}?|\w+|[@*#?$!-])/y;
const LINE = /[^\n]*\n?/y;

const makeEmptyCommand = (): Command => ({
  _tag: "Command",
  words: [],
  input: [],
  redirections: [],
  separator: undefined,
});

class Parser {
  isTooDeep = false;
  private index = 0;
  private pendingHereDocuments: Array<HereDocument> = [];
  private readonly source: string;

  constructor(source: string) {
    this.source = source;
  }

  /** Reads commands up to `terminator`. In arithmetic, `<<` is a shift. */
  parseList(depth: number, terminator?: string, { isArithmetic = false } = {}): Array<Step> {
    const steps: Array<Step> = [];
    let command = makeEmptyCommand();
    const finishCommand = (separator?: string): void => {
      command.separator = separator;
      if (command.words.length > 0) steps.push(command);
      command = makeEmptyCommand();
    };
    if (depth > MAX_NESTING) this.isTooDeep = true;
    while (this.index < this.source.length && !this.isTooDeep) {
      if (this.consumePattern(BLANK) !== undefined) continue;
      if (terminator !== undefined && this.consumeText(terminator)) break;
      const redirection = this.consumePattern(REDIRECTION);
      const separator = redirection === undefined ? this.consumePattern(SEPARATOR) : undefined;
      if (redirection !== undefined) {
        if (!isArithmetic) this.parseRedirection(redirection, command, steps, depth, terminator);
      } else if (separator !== undefined || this.consumeText(")")) finishCommand(separator);
      else if (this.consumeText("\n")) {
        finishCommand();
        this.parseHereDocuments(steps, depth);
      } else if (this.consumeText("(")) {
        finishCommand();
        steps.push(this.parseSubshell(depth, ")", { isArithmetic }));
      } else if (this.consumeText("<(") || this.consumeText(">(")) steps.push(this.parseSubshell(depth, ")"));
      else command.words.push(this.parseWord(steps, depth, terminator));
    }
    finishCommand();
    return steps;
  }

  private consumePattern(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.index;
    const match = pattern.exec(this.source)?.[0];
    this.index += match?.length ?? 0;
    return match;
  }

  private consumeText(text: string): boolean {
    const isMatch = this.source.startsWith(text, this.index);
    if (isMatch) this.index += text.length;
    return isMatch;
  }

  private parseSubshell(depth: number, terminator: string, { isArithmetic = false } = {}): Step {
    return {
      _tag: "Subshell",
      steps: this.parseList(depth + 1, terminator, { isArithmetic: isArithmetic || this.source[this.index] === "(" }),
    };
  }

  private parseRedirection(
    operator: string,
    command: Command,
    steps: Array<Step>,
    depth: number,
    terminator?: string,
  ): void {
    this.consumePattern(BLANK);
    const start = this.index;
    const target = this.parseWord(steps, depth, terminator);
    if (operator.endsWith("<<<")) command.input.push(target);
    else if (operator.includes("<<")) {
      const literal = /['"\\]/.test(this.source.slice(start, this.index));
      this.pendingHereDocuments.push({
        delimiter: target,
        literal,
        stripTabs: operator.endsWith("-"),
        input: command.input,
      });
    } else if (!(operator.endsWith("&") && /^(\d+|-)$/.test(target)))
      command.redirections.push({ path: target, isWrite: operator.includes(">") });
  }

  private parseHereDocuments(steps: Array<Step>, depth: number): void {
    for (const { delimiter, literal, stripTabs, input } of this.pendingHereDocuments.splice(0)) {
      let body = "";
      for (let line = this.consumePattern(LINE); line; line = this.consumePattern(LINE)) {
        if ((stripTabs ? line.replace(/^\t+/, "") : line).replace(/\r?\n$/, "") === delimiter) break;
        body += line;
      }
      const inner = new Parser(body);
      input.push(literal ? body : inner.parseQuoted(steps, depth + HERE_DOCUMENT_DEPTH));
      this.isTooDeep ||= inner.isTooDeep;
    }
  }

  private parseWord(steps: Array<Step>, depth: number, terminator?: string): string {
    let text = "";
    while (!this.isTooDeep) {
      const next = this.source[this.index];
      if (next === undefined || next === terminator || /[\s;&|()<>]/.test(next)) break;
      if (this.consumeText("'")) text += this.consumePattern(/[^']*/y) ?? "";
      else if (this.consumeText("$'")) text += this.parseAnsiQuoted();
      else if (this.consumeText('"')) text += this.parseQuoted(steps, depth, '"');
      else if (this.consumeText("\\"))
        text += this.consumePattern(/\r?\n/y) === undefined ? (this.consumePattern(/./sy) ?? "") : "";
      else text += this.consumePattern(UNQUOTED_TEXT) ?? this.parseExpansion(steps, depth);
      if (next === "'") this.consumeText("'");
    }
    return text;
  }

  private parseAnsiQuoted(): string {
    let text = "";
    for (
      let part = this.consumePattern(/[^'\\]+|\\.?/sy);
      part !== undefined;
      part = this.consumePattern(/[^'\\]+|\\.?/sy)
    ) {
      text += part === "\\n" ? "\n" : part.replace(/^\\/, "");
    }
    this.consumeText("'");
    return text;
  }

  /** Text in double quotes or a here-document, where substitutions still run. */
  private parseQuoted(steps: Array<Step>, depth: number, terminator?: string): string {
    let text = "";
    while (
      this.index < this.source.length &&
      !this.isTooDeep &&
      !(terminator !== undefined && this.consumeText(terminator))
    ) {
      if (this.consumeText("\\")) text += this.consumeText("\n") ? "" : (this.consumePattern(/["`$\\]/y) ?? "\\");
      else text += this.consumePattern(QUOTED_TEXT) ?? this.consumePattern(/"/y) ?? this.parseExpansion(steps, depth);
    }
    return text;
  }

  /** Reads what starts with `$` or a backtick. */
  private parseExpansion(steps: Array<Step>, depth: number): string {
    if (this.consumeText("$(")) steps.push(this.parseSubshell(depth, ")"));
    else if (this.consumeText("`")) steps.push(this.parseSubshell(depth, "`"));
    else if (this.consumePattern(VARIABLE) === undefined) return this.consumePattern(/./sy) ?? "";
    return UNKNOWN;
  }
}

/** The commands of a script in the order in which they run, or undefined if it nests deeper than `MAX_NESTING`. */
export const parseShellScript = (script: string): ReadonlyArray<Step> | undefined => {
  const parser = new Parser(script);
  const steps = parser.parseList(0);
  return parser.isTooDeep ? undefined : steps;
};

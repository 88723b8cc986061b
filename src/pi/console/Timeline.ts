import type { AssistantMessage, ToolCall, ToolResultMessage } from "@earendil-works/pi-ai";
import type { AssistantMessageComponent, SessionEntry } from "@earendil-works/pi-coding-agent";
import type { Component, TUI } from "@earendil-works/pi-tui";
import { isRecord } from "../../shared/BlankValues.ts";
import { getMessageText } from "../../shared/Messages.ts";
import { escapeControlCharacters } from "../../shared/Text.ts";
import type { Pi } from "../../platform/PiModules.ts";
import { type RenderContext, sanitizeText, wrapText } from "../cards/Layout.ts";
import type { Renderers } from "./Renderers.ts";
import type { Blocks } from "./Viewport.ts";

/** The OSC 133 markers that Pi puts around a message. */
const PROMPT_MARKERS = /\x1b\]133;[A-C]\x07/g;

/** A deep copy with every string and key sanitized. */
const sanitizeJson = <A>(value: A): A =>
  // `value` was parsed from JSON, so a round trip preserves its type.
  JSON.parse(JSON.stringify(value), (_key, part: unknown) => {
    if (typeof part === "string") return sanitizeText(part);
    return isRecord(part)
      ? Object.fromEntries(Object.entries(part).map(([key, field]) => [escapeControlCharacters(key), field]))
      : part;
  }) as A;

interface Block {
  readonly makeComponent: (context: RenderContext) => Pick<Component, "render">;
  cache?: { readonly component: Pick<Component, "render">; readonly width: number; readonly epoch: number } | undefined;
  /** The component's last lines, and those lines without `PROMPT_MARKERS`. */
  lineCache?: readonly [ReadonlyArray<string>, ReadonlyArray<string>];
}

interface TimelineOptions {
  readonly Pi: Pi;
  readonly tui: TUI;
  readonly renderers: Renderers;
  readonly cwd: string;
  readonly visibility: { readonly thinking: boolean; readonly toolOutput: boolean };
}

/** A transcript as Pi's own components. Each is created when it first becomes visible. */
export class Timeline {
  readonly #options: TimelineOptions;
  readonly #transcriptBlocks: Array<Block> = [];
  readonly #toolCallBlocks = new Map<string, Block & { result?: ToolResultMessage }>();
  #partialBlocks: Array<Block> = [];
  #partialTimestamp: number | undefined;
  #trailerBlocks: Array<Block> = [];
  #epoch = 0;
  #lastReply: AssistantMessage | undefined;
  /** Reused across partial messages, so that Pi lays out only the new text. */
  #streamingComponent: AssistantMessageComponent | undefined;

  constructor(options: TimelineOptions) {
    this.#options = options;
  }

  get hasReply(): boolean {
    return this.#lastReply !== undefined;
  }

  get lastError(): string | undefined {
    return this.#lastReply?.errorMessage;
  }

  append(entries: ReadonlyArray<SessionEntry>): void {
    for (const entry of entries) {
      try {
        this.#appendEntry(entry);
      } catch {
        this.#transcriptBlocks.push(makeTextBlock(renderDamagedEntry));
      }
    }
  }

  #appendEntry(entry: SessionEntry): void {
    const { Pi, renderers } = this.#options;
    for (const message of Pi.sessionEntryToContextMessages(entry)) {
      if (message.role === "assistant") {
        this.#lastReply = message;
        if (message.timestamp === this.#partialTimestamp) this.#partialBlocks = [];
        this.#transcriptBlocks.push({ makeComponent: () => this.#makeReplyComponent(message) });
        for (const call of getToolCalls(message)) {
          const block: Block & { result?: ToolResultMessage } = {
            makeComponent: () => this.#makeToolComponent(call, block.result),
          };
          this.#toolCallBlocks.set(call.id, block);
          this.#transcriptBlocks.push(block);
        }
      } else if (message.role === "toolResult") {
        const block = this.#toolCallBlocks.get(message.toolCallId);
        if (block) Object.assign(block, { result: message, cache: undefined });
      } else if (message.role === "user" || (message.role === "custom" && message.display)) {
        if (this.#transcriptBlocks.length > 0) this.#transcriptBlocks.push(makeTextBlock(() => [""]));
        this.#transcriptBlocks.push({
          makeComponent: () => {
            const text = getMessageText(message, { placeholders: true });
            return new Pi.UserMessageComponent(sanitizeJson(text), renderers.markdownTheme, 1, renderers.transformers);
          },
        });
      } else if (message.role === "compactionSummary") {
        this.#transcriptBlocks.push(
          makeTextBlock((context) => ["", ...wrapText(context, "muted", "The context was compacted here.")]),
        );
      }
    }
  }

  /** Sets the message that is being streamed, unless it is already in the transcript. */
  setPartialMessage(message: AssistantMessage | undefined): void {
    if (message === undefined || message.timestamp === this.#lastReply?.timestamp) {
      this.#partialBlocks = [];
      return;
    }
    this.#partialTimestamp = message.timestamp;
    const makeComponent = (): Component => {
      this.#streamingComponent ??= this.#makeReplyComponent(undefined);
      this.#streamingComponent.updateContent(sanitizeJson(message), true);
      return this.#streamingComponent;
    };
    this.#partialBlocks = [
      { makeComponent },
      ...getToolCalls(message).map((call) => ({ makeComponent: () => this.#makeToolComponent(call, undefined) })),
    ];
  }

  /** Sets what follows the transcript: a fallback `report`, then the lines of `render`. */
  setTrailer(report: string, render: (context: RenderContext) => Array<string>): void {
    const { markdownTheme, transformers } = this.#options.renderers;
    const content = [{ type: "text", text: report }];
    // Pi's component reads no other field.
    const message = { content, stopReason: "stop" } as AssistantMessage;
    const makeComponent = (): Component =>
      new this.#options.Pi.AssistantMessageComponent(sanitizeJson(message), false, markdownTheme, "", 1, transformers);
    this.#trailerBlocks = [{ makeComponent }, makeTextBlock(render)];
  }

  /** Discards every cached component, after a change of the theme or of `visibility`. */
  invalidate(): void {
    this.#epoch++;
    this.#streamingComponent = undefined;
  }

  getBlocks(context: RenderContext): Blocks {
    const transientBlocks = [...this.#partialBlocks, ...this.#trailerBlocks];
    return {
      count: this.#transcriptBlocks.length + transientBlocks.length,
      getLines: (index) => {
        const block = this.#transcriptBlocks[index] ?? transientBlocks[index - this.#transcriptBlocks.length];
        return block ? this.#renderBlock(block, context) : [];
      },
    };
  }

  #renderBlock(block: Block, context: RenderContext): ReadonlyArray<string> {
    try {
      if (block.cache?.epoch !== this.#epoch || block.cache.width !== context.width) {
        block.cache = { component: block.makeComponent(context), width: context.width, epoch: this.#epoch };
      }
      const rendered = block.cache.component.render(context.width);
      if (block.lineCache?.[0] !== rendered) {
        block.lineCache = [rendered, rendered.map((line) => line.replace(PROMPT_MARKERS, ""))];
      }
      return block.lineCache[1];
    } catch {
      return renderDamagedEntry(context);
    }
  }

  #makeReplyComponent(message: AssistantMessage | undefined): AssistantMessageComponent {
    const { Pi, renderers, visibility } = this.#options;
    const { markdownTheme, transformers } = renderers;
    const sanitized = message && sanitizeJson(message);
    return new Pi.AssistantMessageComponent(sanitized, !visibility.thinking, markdownTheme, undefined, 1, transformers);
  }

  /** The call is never marked as started: renderers would start timers that are never cleared. */
  #makeToolComponent(call: ToolCall, result: ToolResultMessage | undefined): Component {
    const { Pi, tui, renderers, cwd, visibility } = this.#options;
    const { name, id, arguments: args } = sanitizeJson(call);
    const component = new Pi.ToolExecutionComponent(
      name,
      id,
      args,
      { showImages: false },
      renderers.getToolRenderers(name),
      tui,
      cwd,
    );
    if (visibility.toolOutput) component.setExpanded(true);
    if (result) component.updateResult(sanitizeJson(result));
    return component;
  }
}

/** A session file is read without validation, and an exception during rendering would terminate Pi. */
const renderDamagedEntry = (context: RenderContext): Array<string> => [
  "",
  ...wrapText(context, "warning", "A damaged message was left out here."),
];

const makeTextBlock = (render: (context: RenderContext) => Array<string>): Block => ({
  makeComponent: (context) => {
    const renderedLines = render(context);
    return { render: () => renderedLines };
  },
});

const getToolCalls = ({ content }: AssistantMessage): Array<ToolCall> =>
  content.filter((part) => part.type === "toolCall");

// The start-up entry imports this file, so it must not import Effect.

export const SUBCOMMANDS = {
  run: { takesId: false, description: "Start a subagent in the background" },
  kill: { takesId: true, description: "Terminate a subagent" },
  tail: { takesId: true, description: "Show the end of a subagent's transcript" },
  diff: { takesId: true, description: "Show what a subagent or a batch changed" },
  undo: { takesId: true, description: "Take its changes out of the checkout" },
  apply: { takesId: true, description: "Put undone changes back, or merge a worktree's changes" },
  discard: { takesId: true, description: "Remove its worktree and branch" },
  prune: { takesId: false, description: "Delete the records of this conversation's finished subagents" },
  snapshot: { takesId: false, description: "List this conversation's subagents as text" },
  help: { takesId: false, description: "List the subcommands" },
} as const;
export type Subcommand = keyof typeof SUBCOMMANDS;

export const isSubcommand = (word: string): word is Subcommand => Object.hasOwn(SUBCOMMANDS, word);

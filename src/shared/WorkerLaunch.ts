// The command line and environment variables that a parent and its workers agree on.

/** Set in every worker, and so in every command that a subagent runs. */
export const CHILD_MARK = "PI_SUBAGENT_CHILD";

/** Holds a random value for each worker, which all of its descendants inherit. */
export const WORKER_MARK = "MING_WORKER";

/** Holds, as JSON, the parent's values of the variables that `--offline` overwrites. */
export const RESTORE_ENV = "MING_RESTORE_ENV";
export const OFFLINE_VARIABLES = ["PI_OFFLINE", "PI_SKIP_VERSION_CHECK"] as const;

/** How long a worker may take to close its sessions before it is killed. */
export const SHUTDOWN_TIMEOUT_MS = 3000;
/** Pi then waits up to 15 seconds for an OAuth refresh. Refresh tokens rotate, so killing it would lose the login. */
export const CREDENTIAL_TIMEOUT_MS = 16_000;

/** Pi's RPC mode does not start without a model, so the worker registers a placeholder that receives no request. */
export const IDLE_MODEL = {
  provider: "ming-worker",
  api: "ming-worker",
  baseUrl: "none:",
  input: ["text" as const],
  id: "idle",
  name: "Idle",
  reasoning: false,
  cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
  contextWindow: 1_000_000,
  maxTokens: 1000,
};

/** `--offline` keeps Pi from refreshing catalogs and logins at start. The worker's own session loads only Pi's llama.cpp provider, which Pi does not export. */
export const getWorkerArguments = (entry: string): ReadonlyArray<string> => [
  ...["--mode", "rpc", "--offline", "--no-approve", "--no-session", "--no-tools"],
  ...["--no-extensions", "--no-skills", "--no-prompt-templates", "--no-themes", "--no-context-files"],
  ...["--provider", IDLE_MODEL.provider, "--model", IDLE_MODEL.id, "-e", entry],
  ...["-e", "builtin:llama.cpp"],
];

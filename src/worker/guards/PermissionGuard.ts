// Enforces a role's `permission` block and the patterns in its tool lists.
import { statSync } from "node:fs";
import { homedir } from "node:os";
import type { ToolCallEvent, ToolResultEvent, ToolResultEventResult } from "@earendil-works/pi-coding-agent";
import { checkShellScript, type Finding } from "../../domain/permissions/CommandCheck.ts";
import { makePathRuleMatcher, type PathContext } from "../../domain/permissions/Patterns.ts";
import {
  findPatternRestriction,
  findRestriction,
  findWorstCaseRestriction,
  formatRule,
  hasPattern,
  type Permissions,
  type SessionPermissions,
  selectRules,
} from "../../domain/permissions/Permission.ts";
import { EXTERNAL_DIRECTORY } from "../../domain/roles/Dialects.ts";
import { listResultTools } from "../../domain/results/ResultContract.ts";
import type { SessionSpec } from "../../domain/WorkerProtocol.ts";
import type { Pi } from "../../platform/PiModules.ts";
import { getMessageText } from "../../shared/Messages.ts";
import { isInside, resolveRealPath } from "../../shared/Paths.ts";
import { truncateLine } from "../../shared/Text.ts";
import { SHELL_TOOLS, WRITE_TOOLS } from "../../shared/ToolNames.ts";
import type { ForwardingUi } from "../Dialogs.ts";
import { findOwnFile } from "../policy/OwnFiles.ts";
import { listCommandPaths } from "./CommandPaths.ts";
import type { Guard } from "./Guard.ts";
import { EMPTY_OUTPUT, isListingTool, parseListing } from "./ignore/Listing.ts";
import { resolveToolPath } from "./ignore/PathResolution.ts";

const WITHHELD_NOTICE = "\n\n[Matches in files that this role may not read were left out.]";

interface PermissionGuardOptions {
  readonly spec: SessionSpec;
  readonly permissions: SessionPermissions;
  readonly confirm: ForwardingUi["confirm"];
}

export const makePermissionGuard = (Pi: Pi, { spec, permissions, confirm }: PermissionGuardOptions): Guard => {
  const { rules, roots } = permissions;
  const { cwd } = spec;
  const context: PathContext = { roots, cwd: resolveRealPath(cwd), home: resolveRealPath(homedir()) };
  const readRules = selectRules(rules, "read");
  const writeRules = selectRules(rules, "write");
  // A rule for every tool is about tools, so it does not restrict directories.
  const externalRules = rules.map((list) => list.filter(({ tools }) => tools.includes(EXTERNAL_DIRECTORY)));
  // A research run's findings are the role's output, even at a path that the caller chose.
  const exemptPaths = [spec.ownPaths ?? [], spec.appendOnlyPath ?? []].flat();
  const restrictsReadPaths = readRules.flat().some(hasPattern);

  /** A symlink is judged by its target, and also by its own name. */
  const checkPath = (toolRules: Permissions, path: string, findRule = findRestriction): Array<Finding> => {
    const realPath = resolveRealPath(path);
    const matchesRealPath = makePathRuleMatcher(realPath, context);
    const isExternal = !roots.some((root) => isInside(realPath, root));
    return [
      findRule(toolRules, matchesRealPath),
      findPatternRestriction(toolRules, makePathRuleMatcher(path, context)),
      isExternal ? findRestriction(externalRules, matchesRealPath) : undefined,
    ].map((rule) => ({ subject: `the path ${realPath}`, rule }));
  };

  const checkCommandPaths = async (script: string): Promise<Array<Finding>> => {
    if (!restrictsReadPaths && !writeRules.flat().some(hasPattern) && externalRules.flat().length === 0) return [];
    return (await listCommandPaths(script, cwd))
      .filter(({ path }) => !spec.ownPaths?.includes(path))
      .flatMap(({ path, isWrite }) => checkPath(isWrite ? writeRules : readRules, path, findPatternRestriction));
  };

  const listFindings = async (toolName: string, input: Record<string, unknown>): Promise<Array<Finding>> => {
    const toolRules = selectRules(rules, toolName);
    if (SHELL_TOOLS.includes(toolName)) {
      const script = String(input.command);
      return [...checkShellScript(toolRules, toolName, script), ...(await checkCommandPaths(script))];
    }
    const resolvePath = (): Promise<string> =>
      resolveToolPath(Pi, toolName, cwd, typeof input.path === "string" ? input.path : ".");
    const isFileTool = toolName === "read" || WRITE_TOOLS.includes(toolName);
    if (isFileTool && typeof input.path === "string") return checkPath(toolRules, await resolvePath());
    const finding = { subject: `the tool ${toolName}`, rule: findWorstCaseRestriction(toolRules) };
    if (!isListingTool(toolName)) return [finding];
    const path = await resolvePath();
    const searchesOneFile =
      toolName === "grep" && restrictsReadPaths && statSync(path, { throwIfNoEntry: false })?.isFile();
    return [finding, ...checkPath(searchesOneFile ? readRules : [], path)];
  };

  /** The reason to block the call, if any. */
  const judgeCall = async ({ toolName, input }: ToolCallEvent): Promise<string | undefined> => {
    if (listResultTools(spec.contract).includes(toolName)) return undefined;
    if (findOwnFile({ ...spec, ownPaths: exemptPaths }, toolName, input) !== undefined) return undefined;
    const findings = await listFindings(toolName, input);
    const { subject = "", rule } =
      findings.find((finding) => finding.rule?.action === "deny") ?? findings.find((finding) => finding.rule) ?? {};
    if (rule === undefined) return undefined;
    const displaySubject = truncateLine(subject, 300);
    if (rule.action === "deny") {
      const exceptions = selectRules(rules, toolName)
        .flat()
        .flatMap(({ action, pattern }) => (action === "allow" && pattern !== undefined ? pattern : []));
      const hint = exceptions.length > 0 ? ` Allowed: ${truncateLine([...new Set(exceptions)].join(", "), 600)}.` : "";
      return `This role may not use ${displaySubject} (rule: ${formatRule(rule)}).${hint}`;
    }
    if (!spec.hasUI) return `This role needs the user's approval for ${displaySubject}, and there is no user to ask.`;
    const call = SHELL_TOOLS.includes(toolName) ? String(Reflect.get(input, "command")) : JSON.stringify(input);
    const message = WRITE_TOOLS.includes(toolName) ? `For ${subject}` : call;
    return (await confirm(`Allow ${toolName}?`, message)) ? undefined : `The user did not approve ${displaySubject}.`;
  };

  /** `grep` on a directory must not show what `read` would refuse. */
  const filterMatches = async (event: ToolResultEvent): Promise<ToolResultEventResult | undefined> => {
    const output = getMessageText(event);
    if (event.isError || output === EMPTY_OUTPUT.grep) return undefined;
    const directory = await resolveToolPath(
      Pi,
      "grep",
      cwd,
      typeof event.input.path === "string" ? event.input.path : ".",
    );
    if (!statSync(directory).isDirectory()) return undefined;
    const { lines, limitNotice } = parseListing("grep", output, directory, cwd);
    const verdicts = new Map<string, boolean>();
    const isReadable = (path: string): boolean =>
      verdicts.getOrInsertComputed(path, () =>
        checkPath(readRules, path).every(({ rule }) => rule === undefined || rule.tools.includes(EXTERNAL_DIRECTORY)),
      );
    const visibleLines = lines.filter(({ sources }) => sources.length > 0 && sources.every(isReadable));
    if (visibleLines.length === lines.length) return undefined;
    const text =
      (visibleLines.map((line) => line.text).join("\n") || EMPTY_OUTPUT.grep) + limitNotice + WITHHELD_NOTICE;
    return { content: [{ type: "text", text }], details: {} };
  };

  return {
    call: async (event) => {
      const reason = await judgeCall(event);
      return reason === undefined ? undefined : { block: true, reason };
    },
    result: (event) =>
      event.toolName === "grep" && restrictsReadPaths
        ? filterMatches(event).catch(() => ({ content: [{ type: "text", text: WITHHELD_NOTICE.trim() }], details: {} }))
        : Promise.resolve(undefined),
  };
};

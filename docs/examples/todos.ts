// A todo list whose items complete by themselves when the subagent that they name succeeds.
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { SettledEvent } from "pi-ming-subagents";
import { Type } from "typebox";

const ENTRY_TYPE = "agent-todos";
const CHECKBOXES = { pending: "[ ]", in_progress: "[~]", completed: "[x]" };

interface Todo {
  id: string;
  content: string;
  status: keyof typeof CHECKBOXES;
  subagentId?: string;
}

export default function (pi: ExtensionAPI) {
  let todos: Todo[] = [];
  let context: ExtensionContext | undefined;
  // A quick subagent may succeed before its item is written.
  const succeededIds = new Set<string>();

  const formatLines = () => todos.map((todo) => `${CHECKBOXES[todo.status]} ${todo.content.replace(/\p{Cc}/gu, " ")}`);
  const updateWidget = () => context?.ui.setWidget(ENTRY_TYPE, todos.length > 0 ? formatLines() : undefined);
  const saveTodos = (next: Todo[]) => {
    todos = next.map((todo) => (succeededIds.has(todo.subagentId ?? "") ? { ...todo, status: "completed" } : todo));
    pi.appendEntry(ENTRY_TYPE, todos);
    updateWidget();
  };

  pi.on("session_start", (_event, ctx) => {
    context = ctx;
    const saved = ctx.sessionManager
      .getBranch()
      .findLast((entry) => entry.type === "custom" && entry.customType === ENTRY_TYPE);
    todos = saved?.type === "custom" ? (saved.data as Todo[]) : [];
    updateWidget();
  });

  pi.events.on("ming:started", (data) => void succeededIds.delete((data as SettledEvent).subagentId));
  pi.events.on("ming:settled", (data) => {
    const { subagentId, status } = data as SettledEvent;
    if (status !== "completed") return;
    succeededIds.add(subagentId);
    if (todos.some((todo) => todo.subagentId === subagentId && todo.status !== "completed")) saveTodos(todos);
  });

  pi.registerTool({
    name: "agent_todo_write",
    label: "Todos",
    description: "Write the todo list. An item with a subagentId completes when that subagent succeeds.",
    parameters: Type.Object({
      merge: Type.Optional(Type.Boolean({ description: "Update items by id and keep the others" })),
      todos: Type.Array(
        Type.Object({
          id: Type.String(),
          content: Type.String(),
          status: Type.Unsafe<Todo["status"]>({ type: "string", enum: Object.keys(CHECKBOXES) }),
          subagentId: Type.Optional(Type.String()),
        }),
      ),
    }),
    async execute(_id, params) {
      const byId = new Map(params.merge ? todos.map((todo) => [todo.id, todo]) : []);
      for (const todo of params.todos) byId.set(todo.id, { ...byId.get(todo.id), ...todo });
      saveTodos([...byId.values()]);
      return { content: [{ type: "text", text: formatLines().join("\n") || "The list is empty." }], details: todos };
    },
  });
}

/** Makes each call of a tool a step, and each of its approvals an ask. */
import type { Tool, ToolExecutionOptions, ToolSet } from "ai";
import type { Context } from "../../context.js";
import { ReachError, StepError } from "../../errors.js";
import type { Request } from "../../requests.js";
import { outputThatEndsLoop, toModelOutputOf } from "./fatal-errors.js";
import { handlerContext, stepName, withBothSignals } from "./loop.js";

export interface ApprovalOptions {
  /** The member who is asked about a tool that has `needsApproval`. Default `lead`. */
  approver?: string;
  /** How long an approval may take. Default: for ever. */
  approvalExpiresInMs?: number;
}

/** After any other error a skill may still have acted, or the fault is nothing that a model could mend. */
const CODES_FOR_THE_MODEL = ["INVALID_PAYLOAD", "REJECTED", "HANDLER_FAILED"];

const durableTools = new WeakSet<Tool>();

export function withDurableTools(tools: ToolSet, options: ApprovalOptions): ToolSet {
  const entries = Object.entries(tools).map(([name, tool]) => [name, durableTool(name, tool, options)]);
  return Object.fromEntries(entries);
}

function durableTool(name: string, tool: Tool, options: ApprovalOptions): Tool {
  // A tool with no `execute` is run by the provider, inside the model's step, or by the caller.
  if (!tool.execute || durableTools.has(tool)) return tool;
  const execute = (input: unknown, call: ToolExecutionOptions) => new ToolCall(name, tool, input, call).run(options);
  const durable = { ...tool, needsApproval: false, execute, toModelOutput: toModelOutputOf(tool) };
  durableTools.add(durable);
  return durable;
}

class ToolCall {
  readonly #context: Context = handlerContext();

  constructor(
    private readonly name: string,
    private readonly tool: Tool,
    private readonly input: unknown,
    private readonly call: ToolExecutionOptions,
  ) {}

  /** The framework shows the model the message of whatever this throws. */
  async run(options: ApprovalOptions): Promise<unknown> {
    const { toolCallId } = this.call;
    let request: Request | undefined;
    try {
      request = await this.#askIfNeeded(options);
    } catch (error) {
      return outputThatEndsLoop(error);
    }
    if (request && !request.approved) throw new Error(refusalText(request));
    try {
      return await this.#context.step(stepName("tool", this.name, toolCallId), () => this.#execute());
    } catch (error) {
      if (error instanceof StepError && isForTheModel(error.cause)) throw error.cause;
      return outputThatEndsLoop(error);
    }
  }

  async #askIfNeeded({ approver = "lead", approvalExpiresInMs }: ApprovalOptions): Promise<Request | undefined> {
    if (!(await this.#needsApproval())) return undefined;
    const payload = { tool: this.name, arguments: this.input };
    return this.#context.ask("tool", approver, payload, { expiresInMs: approvalExpiresInMs });
  }

  /** A function's verdict is a step. If it changed on replay, a call that was rejected could run unasked. */
  async #needsApproval(): Promise<boolean> {
    const { needsApproval } = this.tool;
    if (typeof needsApproval !== "function") return needsApproval === true;
    const decide = async () => Boolean(await needsApproval.call(this.tool, this.input, this.call));
    return this.#context.step(stepName("needs approval", this.name, this.call.toolCallId), decide);
  }

  #execute(): Promise<unknown> {
    return withBothSignals(this.#context, this.call.abortSignal, async (abortSignal) => {
      const output: unknown = await this.tool.execute!(this.input, { ...this.call, abortSignal });
      return isAsyncIterable(output) ? lastOf(output) : output;
    });
  }
}

function isForTheModel(cause: Error): boolean {
  return !(cause instanceof ReachError) || CODES_FOR_THE_MODEL.includes(cause.code);
}

function refusalText({ toAgent, status, reason }: Request): string {
  const text = `The request to ${toAgent} for this tool call ended as ${status}.`;
  return reason ? `${text} Reason: ${reason}` : text;
}

function isAsyncIterable(value: unknown): value is AsyncIterable<unknown> {
  return Symbol.asyncIterator in Object(value);
}

/** A tool that yields gives its output last. */
async function lastOf(outputs: AsyncIterable<unknown>): Promise<unknown> {
  let last: unknown;
  for await (const output of outputs) last = output;
  return last;
}

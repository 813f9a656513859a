/** `agent-reach-sdk/ai` makes a loop of the Vercel AI SDK durable. It needs the package `ai`. */
import type { PrepareStepFunction } from "ai";
import { InvalidArgumentError } from "../../errors.js";
import { checkKeys } from "../../faults.js";
import type { Json } from "../../protos.js";
import { durableModel } from "./models.js";
import { type ApprovalOptions, withDurableTools } from "./tools.js";

export { skillTools } from "./skill-tools.js";

export interface DurableOptions extends ApprovalOptions {
  /** The name of the model's steps. Loops that run side by side in one handler need different ones. Default `model`. */
  name?: string;
}

interface Settings {
  model: unknown;
  prepareStep?(options: Parameters<PrepareStepFunction<Json>>[0]): unknown;
}

/** These may choose other models or tools. */
const HOOK_NAMES = ["prepareStep", "experimental_prepareStep", "prepareCall"];

/**
 * Write `...durable({ model, tools })` in the settings of `generateText`, `streamText` or a `ToolLoopAgent`. Each model
 * call and each tool call is then a step of the handler in which it is made, and `needsApproval` makes an ask.
 * The model's text is emitted as chunks, and its tokens are reported as usage.
 */
export function durable<Given extends Settings>(settings: Given, options: DurableOptions = {}): Given {
  checkKeys("`durable`", options, ["name", "approver", "approvalExpiresInMs"]);
  if (!settings?.model) throw new InvalidArgumentError("`durable` needs settings, as in durable({ model, tools })");
  return withDurableParts(settings, options);
}

function withDurableParts<Given extends object>(settings: Given, options: DurableOptions): Given {
  const replaced: Record<string, unknown> = {};
  for (const [key, value] of Object.entries(settings)) {
    if (value == null) continue;
    if (key === "model") replaced.model = durableModel(value, options.name ?? "model");
    if (key === "tools") replaced.tools = withDurableTools(value, options);
    if (!HOOK_NAMES.includes(key)) continue;
    replaced[key] = async (hookOptions: unknown) => {
      const chosen: object | undefined = await value(hookOptions);
      return chosen && withDurableParts(chosen, options);
    };
  }
  return { ...settings, ...replaced };
}

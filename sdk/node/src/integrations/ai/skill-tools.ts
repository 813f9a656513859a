/** The team's skills as tools of the AI SDK. */
import { dynamicTool, jsonSchema, type Tool, type ToolSet } from "ai";
import type { Orchestrator } from "../../client.js";
import { PermanentError } from "../../errors.js";
import { asJsonSchema } from "../../json-schema.js";
import type * as v1 from "../../protos.js";
import { handlerContext } from "./loop.js";

type TeamSkill = Pick<v1.Skill, "name" | "description" | "inputSchema">;

// The providers of models allow no more in a tool's name.
const MAX_TOOL_NAME_CHARS = 64;
const NOT_IN_TOOL_NAME = /[^a-zA-Z0-9_-]/gu;

/**
 * Gives the named skills as tools that make nested calls, or else every skill but the handler's own. Call it inside a
 * handler. It is a step, so a replay has the tools that the model saw.
 */
export async function skillTools(client: Orchestrator, names?: readonly string[]): Promise<ToolSet> {
  const context = handlerContext();
  const skills = await context.step("skills", () => readSkills(client, names, context.skill));
  const skillsByToolName = new Map<string, TeamSkill>();
  for (const skill of skills) {
    const toolName = skill.name.replace(NOT_IN_TOOL_NAME, "_").slice(0, MAX_TOOL_NAME_CHARS);
    const other = skillsByToolName.get(toolName);
    if (other) {
      throw new PermanentError(
        `the skills \`${other.name}\` and \`${skill.name}\` would both be the tool \`${toolName}\``,
      );
    }
    skillsByToolName.set(toolName, skill);
  }
  return Object.fromEntries([...skillsByToolName].map(([toolName, skill]) => [toolName, asTool(skill)]));
}

async function readSkills(client: Orchestrator, names: readonly string[] | undefined, ownSkill: string) {
  const teammates = await client.listTeammates();
  // The card of an agent that has left may be out of date, so those come first and the others replace them.
  const present = teammates.filter(({ status }) => status === "idle" || status === "working");
  const cards = [...teammates, ...present].flatMap(({ skills }) => skills);
  const skillsByName = new Map(cards.map((skill) => [skill.name, skill]));
  const wanted = names ?? [...skillsByName.keys()].filter((name) => name !== ownSkill).sort();
  return [...new Set(wanted)].map((name): TeamSkill => {
    const skill = skillsByName.get(name);
    if (!skill) throw new Error(`no agent of the team has the skill \`${name}\``);
    return { name, description: skill.description, inputSchema: asJsonSchema(skill.inputSchema) };
  });
}

function asTool({ name, description, inputSchema }: TeamSkill): Tool {
  return dynamicTool({
    description,
    inputSchema: jsonSchema({ type: "object", properties: {}, ...inputSchema }),
    execute: (input) => handlerContext().call(name, input),
  });
}

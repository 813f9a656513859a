/** Skills: how they are declared, and what goes on the card. */
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import type { Context } from "./attempt.js";
import { InvalidArgumentError, PermanentError } from "./errors.js";
import { isRecord } from "./json.js";
import type { Written } from "./messages.js";
import type * as v1 from "./protos.js";
import type { Json } from "./protos.js";

/** Does a skill's work. It may be `async` or not. */
export type Handler<Payload = Json, Result = Json> = (payload: Payload, context: Context) => Result | Promise<Result>;

/** A skill's declaration. A schema is a Zod schema, JSON Schema, or the short form. */
export type Capability<Input = Json, Output = Json> = Written<
  Omit<v1.Skill, "name" | "inputSchema" | "outputSchema">
> & {
  /** The intent that calls this skill. Agents that share a name form a pool. */
  name: string;
  /** What a payload must fit. */
  inputSchema?: Input;
  input_schema?: Input;
  /** What a result must fit. */
  outputSchema?: Output;
  output_schema?: Output;
  /** The handler, unless `node.skill(name, handler)` gives it later. */
  handler?: Handler;
};

/** The handler of a skill with these schemas. Zod's give it types. */
export type HandlerFor<Input, Output> = Handler<
  Input extends StandardSchemaV1 ? StandardSchemaV1.InferOutput<Input> : Json,
  Output extends StandardSchemaV1 ? StandardSchemaV1.InferInput<Output> : unknown
>;

/** Joins a declaration and its handler, for an agent's `capabilities`. */
export function skill<Input, Output>(
  declaration: Capability<Input, Output>,
  handler: HandlerFor<Input, Output>,
): Capability {
  return { ...declaration, handler };
}

/** A skill as the card has it, and a handler that takes the payload as the hub delivers it. */
export function prepare({ handler, ...declared }: Capability): [Written<v1.Skill>, Handler] {
  if (typeof handler !== "function") {
    throw new InvalidArgumentError(
      `the skill \`${declared.name}\` has no handler; give it one with node.skill(name, handler)`,
    );
  }
  for (const [key, value] of Object.entries(declared)) {
    if (isRecord(value) && !isStandard(value) && Object.values(value).some(isStandard))
      throw new InvalidArgumentError(`\`${key}\` of \`${declared.name}\` holds Zod fields; wrap them in z.object()`);
  }
  const entry = Object.fromEntries(
    Object.entries(declared).map(([key, value]) => [
      key,
      isStandard(value) ? toJsonSchema(value, declared.name) : value,
    ]),
  );
  const input: unknown = declared.inputSchema ?? declared.input_schema;
  return [
    entry,
    isStandard(input) ? async (payload, context) => handler(await parse(input, payload), context) : handler,
  ];
}

/** Zod's schemas, and other libraries', say what they are by the Standard Schema interface. So Zod is no dependency. */
type Standard = { "~standard": StandardSchemaV1.Props & Partial<StandardJSONSchemaV1.Props> };

function isStandard(value: unknown): value is Standard {
  // Zod's JSON Schema objects carry a hidden `~standard` too, and must be sent as they are.
  return value != null && "~standard" in Object(value) && !Object.hasOwn(value, "$schema");
}

function toJsonSchema(schema: Standard, skillName: string): object {
  const { jsonSchema } = schema["~standard"];
  if (!jsonSchema) {
    throw new InvalidArgumentError(
      `a schema of \`${skillName}\` cannot give JSON Schema; use Zod 4.2 or later, or give JSON Schema itself`,
    );
  }
  // The input side serves for results too: they are sent as the handler returns them, unparsed.
  return jsonSchema.input({ target: "draft-2020-12", libraryOptions: { unrepresentable: "any" } });
}

/** Applies what JSON Schema cannot express, and so the hub has not: refinements and transforms. */
async function parse(schema: Standard, payload: unknown): Promise<unknown> {
  const result = await schema["~standard"].validate(payload);
  if (!result.issues) return result.value;
  const faults = result.issues.map(({ path = [], message }) => {
    const steps = path.map((step) => String(typeof step === "object" ? step.key : step));
    return `${["payload", ...steps].join(".")}: ${message}`;
  });
  throw new PermanentError(faults.join("; "));
}

/** The checks of payloads, results and answers that a hub would make. */
import { Validator } from "@cfworker/json-schema";
import { InvalidPayloadError, InvalidResultError } from "../errors.js";
import { asJsonSchema } from "../json-schema.js";
import { stringifyJson } from "../json.js";
import type { Json } from "../protos.js";
import { withDefaults } from "../schema-defaults.js";
import type { PreparedSkill } from "../skills.js";

/** Returns the payload as it would be delivered. */
export function admitPayload({ cardEntry }: PreparedSkill, payload: Json): Json {
  const schema = asJsonSchema(cardEntry.inputSchema ?? cardEntry.input_schema);
  const filled = schema == null ? payload : withDefaults(schema, payload);
  const schemaProblem = schema != null && problemWith(filled, schema);
  const problem = schemaProblem || problemWithLimits(filled, cardEntry);
  if (problem) throw new InvalidPayloadError(`the payload does not fit \`${cardEntry.name}\`: ${problem}`);
  const fillsDefaults = cardEntry.fillDefaults ?? cardEntry.fill_defaults ?? true;
  return fillsDefaults ? filled : payload;
}

export function checkResult({ cardEntry }: PreparedSkill, result: Json): void {
  const schema = asJsonSchema(cardEntry.outputSchema ?? cardEntry.output_schema);
  const problem = schema != null && problemWith(result, schema);
  if (problem) throw new InvalidResultError(`the result does not fit \`${cardEntry.name}\`: ${problem}`);
}

/** Says why an approval would be refused. It may have `reason`, and the fields that the schema lists. */
export function problemWithApproval(approval: Json, answerSchema: Json): string | undefined {
  const schema = asJsonSchema(answerSchema);
  if (schema == null) return undefined;
  const properties = { reason: {}, ...schema.properties };
  return problemWith(approval, { additionalProperties: false, ...schema, properties });
}

function problemWithLimits(payload: Json, { concurrency, rate }: PreparedSkill["cardEntry"]): string | undefined {
  const missing = [concurrency?.by, rate?.by].find((field) => field && payload?.[field] == null);
  return missing && `it has no \`${missing}\`, by which the skill is limited`;
}

function problemWith(value: Json, schema: Json): string | undefined {
  const validator = new Validator(withoutBigints(schema), "2020-12");
  const { errors } = validator.validate(withoutBigints(value));
  const faults = errors.map(({ instanceLocation, error }) => `${instanceLocation}: ${error}`);
  return faults.join(" ") || undefined;
}

/** The validator knows only numbers. */
function withoutBigints(value: Json): Json {
  return JSON.parse(stringifyJson(value));
}

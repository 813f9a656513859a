// What `a2a_agent.py` is, with the official TypeScript SDK of whichever version is installed beside this file.

import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";

import * as sdk from "@a2a-js/sdk";
import * as server from "@a2a-js/sdk/server";
import { UserBuilder, agentCardHandler, jsonRpcHandler, restHandler } from "@a2a-js/sdk/server/express";
import express from "express";

const SKILLS = ["greet", "mirror", "ask", "linger", "sum", "cite"];
const address = process.argv[2];

const oldForms = {
  role: "agent",
  state: (name) => name,
  text: (text, metadata) => ({ kind: "text", text, metadata }),
  words: (part) => part.text,
  message: (fields) => ({ kind: "message", ...fields }),
  event: (kind, fields) => ({ kind: kind.replace("Update", "-update"), ...fields }),
  endpoint: (url, binding) => ({ url, preferredTransport: binding, protocolVersion: "0.3.0" }),
};
const newForms = {
  role: sdk.Role?.ROLE_AGENT,
  state: (name) => sdk.TaskState[`TASK_STATE_${name.toUpperCase().replace("-", "_")}`],
  text: (text, metadata) => sdk.Part.fromJSON({ text, metadata }),
  words: (part) => part.content.value,
  message: (fields) => fields,
  event: (kind, fields) => server.AgentEvent[kind](fields),
  endpoint: (url, binding) => ({ supportedInterfaces: [{ url, protocolBinding: binding, protocolVersion: "1.0" }] }),
};
const forms = server.AgentEvent ? newForms : oldForms;

function message(words) {
  return forms.message({ messageId: randomUUID(), role: forms.role, parts: [forms.text(words)] });
}

function publishStatus(bus, ids, state, words) {
  const status = { state: forms.state(state), message: words && message(words) };
  bus.publish(forms.event("statusUpdate", { ...ids, status, final: state !== "working" }));
}

// For each task that lingers, what ends it.
const lingering = new Map();

const executor = {
  async execute({ userMessage, task, taskId, contextId }, bus) {
    const ids = { taskId, contextId };
    const words = forms.words(userMessage.parts[0]);
    const skill = task ? "answer" : userMessage.metadata.skill;
    const add = (parts, append = false) =>
      bus.publish(forms.event("artifactUpdate", { ...ids, artifact: { artifactId: "answer", parts }, append }));
    if (skill === "greet") {
      return bus.publish(forms.event("message", message(`hello, ${words}`)));
    }
    const submitted = {
      id: taskId,
      contextId,
      status: { state: forms.state("submitted") },
      history: [],
      artifacts: [],
    };
    bus.publish(forms.event("task", task ?? submitted));
    publishStatus(bus, ids, "working", "at work");
    if (skill === "ask") {
      return publishStatus(bus, ids, "input-required", "which city?");
    }
    if (skill === "linger") {
      await new Promise((resolve) => lingering.set(taskId, resolve));
      return publishStatus(bus, ids, "canceled");
    }
    if (skill === "sum") {
      ["The tot", "al is 1", "250 euros."].forEach((chunk, number) => add([forms.text(chunk)], number > 0));
    } else if (skill === "cite") {
      add([forms.text("It is so.", { source: "page 7" })]);
    } else {
      add(skill === "answer" ? [forms.text(`Sun in ${words}`)] : userMessage.parts);
    }
    publishStatus(bus, ids, "completed");
  },

  async cancelTask(taskId) {
    writeFileSync("cancelled", "yes");
    lingering.get(taskId)?.();
  },
};

const app = express();
for (const [path, binding, handler] of [
  ["/rpc", "JSONRPC", jsonRpcHandler],
  ["/rest", "HTTP+JSON", restHandler],
]) {
  const card = {
    name: "Outside Helper",
    description: "Helps.",
    version: "1",
    capabilities: {},
    defaultInputModes: ["text/plain", "application/json"],
    defaultOutputModes: ["text/plain", "application/json"],
    skills: SKILLS.map((id) => ({ id, name: id, description: id, tags: [] })),
    ...forms.endpoint(`http://${address}${path}`, binding),
  };
  const requestHandler = new server.DefaultRequestHandler(card, new server.InMemoryTaskStore(), executor);
  app.use(`${path}/.well-known/agent-card.json`, agentCardHandler({ agentCardProvider: requestHandler }));
  app.use(path, handler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
}
const [host, port] = address.split(":");
app.listen(Number(port), host, () => console.log(`running on http://${address}`));

// What `a2a_client.py` is, with the official TypeScript SDK of whichever version is installed beside this file.

import { randomUUID } from "node:crypto";

import * as sdk from "@a2a-js/sdk";
import { ClientFactory } from "@a2a-js/sdk/client";

const [url, token] = process.argv.slice(2);
const options = { serviceParameters: { Authorization: `Bearer ${token}` } };

const oldForms = {
  request: (text, taskId) => ({
    message: { kind: "message", messageId: randomUUID(), role: "user", parts: [{ kind: "text", text }], taskId },
  }),
  content: (event) => event,
  words: (part) => part.text ?? "",
  data: (part) => part.data.value,
  state: (status) => status.state,
};
const newForms = {
  request: (text, taskId) =>
    sdk.SendMessageRequest.fromJSON({
      message: { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }], taskId },
    }),
  content: (event) => event.payload.value,
  words: (part) => (part.content.$case === "text" ? part.content.value : ""),
  data: (part) => part.content.value,
  state: (status) => sdk.TaskState[status.state].replace("TASK_STATE_", "").replace("_", "-").toLowerCase(),
};
const forms = sdk.SendMessageRequest ? newForms : oldForms;
const words = (holder) => holder.parts.map(forms.words).join("");
const client = await new ClientFactory().createFromUrl(url);

async function say(text, taskId, streaming) {
  const request = forms.request(text, taskId);
  if (!streaming) {
    return [await client.sendMessage(request, options)];
  }
  const events = [];
  for await (const event of client.sendMessageStream(request, options)) {
    events.push(forms.content(event));
  }
  return events;
}

for (const streaming of [false, true]) {
  const asked = await say("forecast", undefined, streaming);
  const answered = await say("Oslo", asked[0].id, streaming);
  const task = await client.getTask({ id: asked[0].id, historyLength: 10 }, options);
  const seen = {
    states: [asked, answered].map((events) => forms.state(events.at(-1).status)),
    question: words(asked.at(-1).status.message),
    chunks: answered.map((event) => (event.artifact ? words(event.artifact) : "")).join(""),
    result: forms.data(task.artifacts.find((artifact) => artifact.artifactId === "result").parts[0]),
    history: task.history.map(words),
  };
  console.log(JSON.stringify(seen));
}

// The conversation. The tab keeps each message's link, so a reload shows the answers again.
/* global document */

import { watch } from "./watch.js";

const STATUS_BY_CONNECTION = {
  open: "Working on it…",
  broken: "Reconnecting…",
  lost: "This answer can no longer be read.",
};

const form = document.querySelector("form");
const conversation = JSON.parse(sessionStorage.getItem("conversation")) ?? { id: crypto.randomUUID(), turns: [] };

function addTurn(text) {
  const turn = document.querySelector("template").content.firstElementChild.cloneNode(true);
  setText(turn, ".question", text);
  document.querySelector("main").append(turn);
  return turn;
}

function setText(turn, selector, text) {
  turn.querySelector(selector).textContent = text;
}

function showAnswer(turn, url) {
  watch(url, {
    onText: (text) => setText(turn, ".answer", text.trimEnd()),
    onConnection: (state) => setText(turn, ".status", STATUS_BY_CONNECTION[state]),
    onEnd: (call) => setText(turn, ".status", describeEnd(call)),
  });
}

function describeEnd(call) {
  if (call.state !== "succeeded") {
    return `No answer: ${call.error?.message ?? call.state}`;
  }
  return `Done. The model cost $${call.usage?.usd ?? 0}.`;
}

async function send(text) {
  const response = await fetch("messages", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ id: crypto.randomUUID(), conversation: conversation.id, text }),
  });
  if (!response.ok) {
    throw new Error(await response.text());
  }
  const { url } = await response.json();
  return url;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const text = form.elements.text.value;
  const button = form.querySelector("button");
  const turn = addTurn(text);
  form.reset();
  // Messages take their turns in the order in which the hub gets them, so one is sent at a time.
  button.disabled = true;
  try {
    const url = await send(text);
    conversation.turns.push({ text, url });
    sessionStorage.setItem("conversation", JSON.stringify(conversation));
    showAnswer(turn, url);
  } catch (error) {
    setText(turn, ".status", `Not sent: ${error.message}`);
  } finally {
    button.disabled = false;
  }
});

for (const { text, url } of conversation.turns) {
  showAnswer(addTurn(text), url);
}

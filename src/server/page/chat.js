// The conversation. It lives in this tab alone.

import { answer } from "./api.js";
import { byId, element, number, oncePerFrame } from "./dom.js";
import { clearGaps, noteTokens } from "./gaps.js";
import { noteTimings } from "./status.js";

const log = byId("messages");
let messages = [];
let controller;

/** Makes a change, and follows it unless the reader has scrolled up. */
function keepingToTheEnd(change) {
  const wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  change();
  if (wasAtEnd) log.scrollTop = log.scrollHeight;
}

class Reply {
  #reasoning = new Text();
  #content = new Text();
  // Showing text lays out the whole answer again. Done for each token, it would fall behind and lock the tab.
  #unshown = [];
  #showSoon = oncePerFrame(() => this.#show());
  #fold = element("details", "", element("summary", "", "Reasoning"), element("p", "reasoning", this.#reasoning));
  view = element("article", "assistant", this.#fold, element("p", "content", this.#content));

  constructor() {
    this.#fold.hidden = true;
    this.view.ariaBusy = "true";
  }

  get isEmpty() {
    return this.#reasoning.length + this.#content.length === 0;
  }

  get message() {
    return { role: "assistant", content: this.#content.data, reasoning_content: this.#reasoning.data || undefined };
  }

  add({ choices: [choice], timings }) {
    this.#unshown.push(choice.delta);
    this.#showSoon();
    if (!timings) return;
    const facts = [
      `${number(timings.predicted_n)} tokens`,
      `${number(timings.predicted_per_second, 1)} a second`,
      `the first after ${number(timings.prompt_ms)} ms`,
    ];
    if (choice.finish_reason === "length") facts.push("cut off at the limit");
    this.#show(element("footer", "", facts.join(" · ")));
  }

  fail(error) {
    this.#show(error.name === "AbortError" ? element("footer", "", "Stopped") : element("p", "error", error.message));
  }

  /** Does not wait for a frame, since a hidden tab gets none. */
  finish() {
    this.#show();
    this.view.ariaBusy = "false";
  }

  #show(...remarks) {
    const deltas = this.#unshown.splice(0);
    keepingToTheEnd(() => {
      this.#reasoning.appendData(deltas.map((delta) => delta.reasoning_content ?? "").join(""));
      this.#content.appendData(deltas.map((delta) => delta.content ?? "").join(""));
      this.#fold.hidden = this.#reasoning.length === 0;
      this.view.append(...remarks);
    });
  }
}

/** Returns whether the turn is part of the conversation. One that brought no answer is not. */
export async function send(text) {
  const conversation = messages;
  const question = { role: "user", content: text };
  const reply = new Reply();
  log.append(element("article", "user", text), reply.view);
  log.scrollTop = log.scrollHeight;
  clearGaps();
  controller = new AbortController();
  try {
    for await (const chunk of answer([...conversation, question], controller.signal)) {
      noteTokens(chunk.choices[0].token_ids.length);
      reply.add(chunk);
      if (chunk.timings) noteTimings(chunk.timings);
    }
  } catch (error) {
    reply.fail(error);
  }
  reply.finish();
  if (!reply.isEmpty) conversation.push(question, reply.message);
  return !reply.isEmpty;
}

export function stop() {
  controller?.abort();
}

export function clearChat() {
  stop();
  messages = [];
  log.replaceChildren();
  clearGaps();
}

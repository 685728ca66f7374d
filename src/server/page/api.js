// Requests to the server. Paths are relative, so that the page works below a proxy's prefix.

export class Refusal extends Error {
  constructor({ code, message }) {
    super(message);
    this.status = code;
  }
}

/** The key lasts as long as the tab. */
export const useKey = (key) => sessionStorage.setItem("key", key);
export const hasKey = () => sessionStorage.getItem("key") !== null;

export async function request(path, options = {}) {
  const headers = { "Content-Type": "application/json" };
  if (hasKey()) headers.Authorization = `Bearer ${sessionStorage.getItem("key")}`;
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Refusal(body.error ?? { code: response.status, message: `the server answered ${response.status}` });
}

/** The series of /metrics, by name. */
export async function metrics() {
  const lines = (await (await request("metrics")).text()).split("\n");
  const samples = lines.filter((line) => line && !line.startsWith("#")).map((line) => line.split(" "));
  return Object.fromEntries(samples.map(([name, value]) => [name, Number(value)]));
}

/** Yields the chunks of the answer to `messages`. With `return_token_ids`, a token without text has one too. */
export async function* answer(messages, signal) {
  const body = JSON.stringify({ messages, stream: true, return_token_ids: true });
  const response = await request("v1/chat/completions", { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("the connection was cut");
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Refusal(chunk.error);
      yield chunk;
    }
  }
}

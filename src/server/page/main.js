import { useKey } from "./api.js";
import { clearChat, send, stop } from "./chat.js";
import { byId } from "./dom.js";
import { refreshStatus } from "./status.js";

const REFRESH_MS = 1000;
const prompt = byId("prompt");

function setBusy(isBusy) {
  byId("send").hidden = isBusy;
  byId("stop").hidden = !isBusy;
}

byId("composer").onsubmit = async (event) => {
  event.preventDefault();
  const text = prompt.value;
  if (byId("send").hidden || !text.trim()) return;
  prompt.value = "";
  setBusy(true);
  if (!(await send(text))) prompt.value ||= text;
  setBusy(false);
  refreshStatus();
};

prompt.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("composer").requestSubmit();
};

byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  useKey(byId("key").value.trim());
  event.target.reset();
  refreshStatus();
};

byId("stop").onclick = stop;
byId("new-chat").onclick = clearChat;

async function keepRefreshing() {
  if (!document.hidden) await refreshStatus();
  setTimeout(keepRefreshing, REFRESH_MS);
}

clearChat();
keepRefreshing();

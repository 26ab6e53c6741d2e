// Fetches the page again and changes only what differs in its live parts, so focus and selection stay.
import { localize } from "./times.js";

const RETRY_SECONDS = 5;
const PATIENCE_SECONDS = 20;

const isLike = (old, fresh) => old.nodeName === fresh.nodeName && old.id === fresh.id;

function renew(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  // A focused button must never turn into another one.
  if (old.nodeName === "FORM" && old.getAttribute("action") !== fresh.getAttribute("action")) {
    old.replaceWith(fresh);
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  renewChildren(old, [...fresh.childNodes]);
}

function renewChildren(parent, wanted) {
  wanted.forEach((fresh, at) => {
    const here = parent.childNodes[at] ?? null;
    const old = fresh.id ? [...parent.children].find((each) => isLike(each, fresh)) : here && isLike(here, fresh) && here;
    if (old !== here || !old) parent.insertBefore(old || fresh, here);
    if (old) renew(old, fresh);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function show(page) {
  const focused = document.activeElement;
  const selection = getSelection();
  const parts = [...document.querySelectorAll("[data-live]")];
  const free = parts.filter((part) => selection.isCollapsed || !selection.containsNode(part, true));
  localize(page);
  for (const part of free) renew(part, page.getElementById(part.id) ?? part);
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  document.title = page.title;
  if (free.length === parts.length) document.body.dataset.refresh = page.body.dataset.refresh;
}

async function refresh() {
  const signal = AbortSignal.timeout(PATIENCE_SECONDS * 1000);
  const reply = await fetch(location.href, { headers: { "x-refresh": "1" }, signal });
  if (reply.redirected || reply.status === 404) return location.reload();
  if (!reply.ok) throw new Error(reply.statusText);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!document.querySelector("dialog[open]")) show(page);
}

const pause = (seconds) => new Promise((done) => setTimeout(done, seconds * 1000));
const seen = () => new Promise((done) => document.addEventListener("visibilitychange", done, { once: true }));

export async function keepLive() {
  const stale = document.getElementById("stale");
  while (Number(document.body.dataset.refresh)) {
    await pause(stale.hidden ? document.body.dataset.refresh : RETRY_SECONDS);
    if (document.hidden) await seen();
    stale.hidden = await refresh().then(() => true, () => false);
  }
}

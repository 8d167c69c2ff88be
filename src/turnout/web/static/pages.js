"use strict";
// Pages are rendered on the server. This fetches them again when they change, and patches what is on screen, so that
// scrolling, focus and half-typed text stay as they are.

const root = document.documentElement;
const one = (selector) => document.querySelector(selector);
const commands = {};
const afterPatch = [];

if (localStorage.theme) root.dataset.theme = localStorage.theme;
commands.theme = () => {
  const shown = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  localStorage.theme = root.dataset.theme = shown === "dark" ? "light" : "dark";
};

function patch(old, fresh) {
  // A form that the user has begun to fill in also keeps the hidden fields that say what it began from.
  if (old.isEqualNode(fresh) || old.hasAttribute("data-edited")) return;
  // `style` and `open` are kept, since the user set them by zooming and by unfolding a part.
  const isServers = (name) => name !== "style" && name !== "open";
  for (const name of old.getAttributeNames()) if (isServers(name) && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (!isServers(name) || old.getAttribute(name) === value) continue;
    old.setAttribute(name, value);
    if (name === "value" && old !== document.activeElement) old.value = value;
  }
  if (old.type === "checkbox") old.checked = fresh.checked;
  patchChildren(old, fresh);
}

// An element stays with what it stands for, so that the focus does not pass to another DAG when a row comes or goes.
function identity(element) {
  const name = element.dataset.id ?? element.getAttribute("id") ?? element.getAttribute("name");
  return [element.nodeName, element.matches(".log > *") ? "" : element.classList[0], name].join(" ");
}

function patchChildren(parent, fresh) {
  const spare = new Map();
  for (const child of [...parent.children].reverse()) {
    const key = identity(child);
    spare.has(key) ? spare.get(key).push(child) : spare.set(key, [child]);
  }
  const pairs = [...fresh.childNodes].map((child) => [child instanceof Element && spare.get(identity(child))?.pop(), child]);
  for (const unused of spare.values()) unused.forEach((child) => child.remove());
  let next = parent.firstChild;
  const drop = () => {
    const dropped = next;
    next = next.nextSibling;
    dropped.remove();
  };
  for (const [old, child] of pairs) {
    while (old && !(next instanceof Element)) drop();
    if (old) patch(old, child);
    if (old ? old === next : child instanceof Text && next instanceof Text) {
      if (!old && next.data !== child.data) next.data = child.data;
      next = next.nextSibling;
    } else parent.insertBefore(old || child, next);
  }
  while (next) drop();
}

let loading = null;

// Shows the page at an address. `remember` says how to add it to the history, and is left out for a refresh.
async function show(address, remember) {
  loading?.abort();
  const mine = (loading = new AbortController());
  try {
    const reply = await fetch(address, { signal: mine.signal });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (new URL(reply.url).pathname !== location.pathname) return location.assign(reply.url);
    if (!reply.ok) return remember ? location.assign(address) : warn(reply.status >= 500);
    if (remember) history[remember](null, "", reply.url);
    const log = one("[data-follows]");
    const wasAtEnd = !log || log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    document.title = fresh.title;
    const focused = document.activeElement;
    patch(document.body, fresh.body);
    // An element that has to be moved loses the focus.
    if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
    if (remember) one(".log")?.scrollTo(0, 0);
    if (remember || wasAtEnd) showEndOfLog();
    afterPatch.forEach((hook) => hook(Boolean(remember)));
    listen();
    if (stream?.readyState === EventSource.OPEN) delete root.dataset.offline;
  } catch (error) {
    if (error.name !== "AbortError") warn(true);
  } finally {
    if (loading === mine) loading = null;
  }
}

function showEndOfLog() {
  const log = one("[data-follows]");
  log?.scrollTo(0, log.scrollHeight);
}

let stream = null;
let isBehind = false;
let isCatchingUp = false;

// A browser allows only six connections to a server, so a hidden tab gives up its own.
function listen() {
  const address = !document.hidden && document.body.dataset.events;
  if (stream?.address === address) return;
  stream?.close();
  stream = address ? Object.assign(new EventSource(address), { address }) : null;
  if (!stream) return;
  stream.onmessage = ({ data }) => {
    delete root.dataset.offline;
    if (data !== document.body.dataset.stamp) catchUp();
  };
  // Fetching the page shows why the stream ended: the server is gone, the login has expired, or its time was up.
  stream.onerror = ({ target }) => {
    if (target.readyState === EventSource.CLOSED) warn(true);
    catchUp();
  };
}

let retrying;

// Says that the page may be out of date. After an error reply, a browser never opens a stream again by itself.
function warn(mayPass) {
  root.dataset.offline = "";
  clearTimeout(retrying);
  if (!mayPass || !stream) return;
  retrying = setTimeout(() => {
    if (stream?.readyState === EventSource.CLOSED) stream = null;
    listen();
    catchUp();
  }, 1500);
}

async function catchUp() {
  isBehind = true;
  if (isCatchingUp) return;
  isCatchingUp = true;
  while (isBehind) {
    const began = performance.now();
    if (!loading) {
      isBehind = false;
      await show(location.href);
    }
    // However heavy the page, it keeps the server busy for a fifth of the time at most.
    await new Promise((resume) => setTimeout(resume, Math.max(200, 4 * (performance.now() - began))));
  }
  isCatchingUp = false;
}

function send(form, remember) {
  const address = new URL(location.pathname, location.href);
  address.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  show(address, remember);
}

document.addEventListener("click", (event) => {
  const control = event.target.closest("[data-do], [data-confirm], a[href]");
  if (!control || event.defaultPrevented) return;
  if (control.dataset.do) return commands[control.dataset.do]();
  if (control.dataset.confirm) return confirm(control.dataset.confirm) || event.preventDefault();
  const address = new URL(control.getAttribute("href"), location.href);
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey || "reloads" in control.dataset);
  if (isPlain && address.pathname === location.pathname && !address.hash) {
    event.preventDefault();
    show(address, "pushState");
  }
});

let typing;
document.addEventListener("input", ({ target: { form } }) => {
  if (form?.method === "post") form.dataset.edited = "";
  if (!form || !("instant" in form.dataset)) return;
  clearTimeout(typing);
  typing = setTimeout(() => send(form, "replaceState"), 120);
});

// The second click of a double click is dropped, or it would cancel the loading of the first one's reply.
const DOUBLE_CLICK_MS = 700;
const sentAt = new WeakMap();
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.timeStamp - (sentAt.get(event.target) ?? -Infinity) < DOUBLE_CLICK_MS) return event.preventDefault();
  sentAt.set(event.target, event.timeStamp);
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || one(":popover-open")) return;
  if (event.target.matches("input, textarea, select")) return event.key === "Escape" && event.target.blur();
  const key = event.key === "=" ? "+" : event.key;
  const control = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
  if (!control) return;
  event.preventDefault();
  control.matches("input") ? control.select() : control.click();
  if (control.matches("input")) control.focus();
});

document.addEventListener("visibilitychange", listen);
document.addEventListener("DOMContentLoaded", () => {
  showEndOfLog();
  listen();
});
addEventListener("popstate", () => location.hash || show(location.href, "replaceState"));
addEventListener("pagehide", () => (stream = stream?.close()));
addEventListener("pageshow", listen);

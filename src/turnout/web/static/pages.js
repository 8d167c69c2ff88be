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
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) return old.nodeValue === fresh.nodeValue || (old.nodeValue = fresh.nodeValue);
  if (old.isEqualNode(fresh)) return;
  // `style` and `open` are kept, since the user set them by zooming and by unfolding a part.
  const isServers = (name) => name !== "style" && name !== "open";
  for (const name of old.getAttributeNames()) if (isServers(name) && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (!isServers(name) || old.getAttribute(name) === value) continue;
    old.setAttribute(name, value);
    if (name === "value" && old !== document.activeElement) old.value = value;
  }
  if (old.type === "checkbox") old.checked = fresh.checked;
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, index) => (olds[index] ? patch(olds[index], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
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
    patch(document.body, fresh.body);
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
  if (!form || !("instant" in form.dataset)) return;
  clearTimeout(typing);
  typing = setTimeout(() => send(form, "replaceState"), 120);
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

// Pages are rendered on the server. This fetches them again when they change, and patches what is on screen, so that
// scrolling, focus and half-typed text stay as they are.

const root = document.documentElement;
const one = (selector) => document.querySelector(selector);
const canPatch = typeof Idiomorph !== "undefined";
const isLogin = (address) => new URL(address, location.href).pathname === root.dataset.login;
const commands = {};
const afterPatch = [];

if (localStorage.theme) root.dataset.theme = localStorage.theme;
commands.theme = () => {
  const shown = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  localStorage.theme = root.dataset.theme = shown === "dark" ? "light" : "dark";
};

// idiomorph matches elements by their ids. Rows have a shorter key, and so has all that a reader can type in or scroll.
function giveIds(body) {
  const counts = new Map();
  for (const each of body.querySelectorAll(":is([data-id], [name], details, .flush, .viewport):not([id])")) {
    const key = encodeURIComponent(each.dataset.id ?? each.getAttribute("name") ?? "");
    const id = `${each.parentElement.closest("[id]").getAttribute("id")}/${each.localName}:${key}`;
    counts.set(id, (counts.get(id) ?? 0) + 1);
    each.setAttribute("id", `${id}:${counts.get(id)}`);
  }
  return body;
}

const touched = new WeakSet();
const isAtEnd = (log) => log.scrollHeight - log.scrollTop - log.clientHeight < 40;
const isBeingRead = (log) => !isAtEnd(log) || (!getSelection().isCollapsed && log.contains(getSelection().anchorNode));
// A row that left the list would leave the selection unseen.
const pickedFrom = () => one('.flush:has([name="pick"]:checked)');

// `wasAskedFor` is false for an update that the reader did not cause.
function patch(fresh, wasAskedFor) {
  const [log, focused] = [one(".log"), document.activeElement];
  const holdsLog = !wasAskedFor && log?.hasAttribute("data-follows") && isBeingRead(log);
  const heldList = !wasAskedFor && pickedFrom();
  const isKept = (old) =>
    (old === log && holdsLog) ||
    old === heldList ||
    (touched.has(old) && (!wasAskedFor || old === focused)) ||
    // With a new key, a second click on a form whose reply is slow would do its work again.
    (old.name === "once" && !wasAskedFor) ||
    // It also keeps the hidden fields that say what the user began from.
    old.hasAttribute?.("data-edited");
  Idiomorph.morph(document.body, giveIds(fresh), {
    callbacks: {
      beforeNodeMorphed: (old) => !isKept(old),
      // The user set these, by zooming and by unfolding a part.
      beforeAttributeUpdated: (name) => name !== "style" && name !== "open",
    },
  });
  root.toggleAttribute("data-holds-log", Boolean(holdsLog));
  root.toggleAttribute("data-holds-list", Boolean(heldList));
  // An element that has to be moved loses the focus.
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  if (wasAskedFor) one(".log")?.scrollTo(0, 0);
  if (!holdsLog) showEndOfLog();
  patchedAt = performance.now();
  afterPatch.forEach((hook) => hook(wasAskedFor));
}

let patchedAt = 0;

function lengthOfTime(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${Math.floor(seconds % 60)} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function countTime() {
  for (const each of document.querySelectorAll("time[data-seconds]")) {
    const text = lengthOfTime(Number(each.dataset.seconds) + (performance.now() - patchedAt) / 1000);
    if (each.textContent !== text) each.textContent = text;
  }
}
afterPatch.push(countTime);
setInterval(countTime, 1000);

let loading = null;

// Shows the page at an address. `remember` says how to add it to the history, and is left out for a refresh.
async function show(address, remember) {
  if (!canPatch) return location.assign(address);
  loading?.abort();
  const mine = (loading = new AbortController());
  try {
    const reply = await fetch(address, { signal: mine.signal });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    const hasMoved = new URL(reply.url).pathname !== location.pathname;
    if (hasMoved && one("[data-edited]")) return warn(isLogin(reply.url) ? "logged-out" : "gone", true);
    if (hasMoved) return location.assign(reply.url);
    if (!reply.ok && remember) return location.assign(address);
    if (!reply.ok) return warn(reply.status === 404 ? "gone" : "offline", reply.status >= 500);
    if (remember) history[remember](null, "", reply.url);
    document.title = fresh.title;
    patch(fresh.body, Boolean(remember));
    listen();
    if (stream?.readyState !== EventSource.CLOSED) delete root.dataset.stale;
  } catch (error) {
    if (error.name !== "AbortError") warn("offline", true);
  } finally {
    if (loading === mine) loading = null;
  }
}

// The log of one try stays on screen when the next begins.
function refresh() {
  const address = new URL(location.href);
  if (one("[data-attempt]")) address.searchParams.set("attempt", one("[data-attempt]").dataset.attempt);
  return show(address);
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
  const address = canPatch && !document.hidden && document.body.dataset.events;
  if (stream?.address === address) return;
  stream?.close();
  stream = address ? Object.assign(new EventSource(address), { address }) : null;
  if (!stream) return;
  stream.onmessage = ({ data }) => {
    if (data !== document.body.dataset.stamp || root.dataset.stale) catchUp();
  };
  // Fetching the page shows why the stream ended: the server is gone, the login has expired, or its time was up.
  stream.onerror = ({ target }) => {
    if (target.readyState === EventSource.CLOSED) warn(root.dataset.stale ?? "offline", true);
    catchUp();
  };
}

let retrying;

// Says why the page may be out of date. After an error reply, a browser never opens a stream again by itself.
function warn(cause, mayPass) {
  root.dataset.stale = cause;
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
      await refresh();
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
document.addEventListener("input", ({ target, target: { form } }) => {
  touched.add(target);
  if (form?.method === "post" && !isLogin(form.getAttribute("action"))) form.dataset.edited = "";
  if ("holdsList" in root.dataset && !pickedFrom()) catchUp();
  if (!form || !("instant" in form.dataset)) return;
  clearTimeout(typing);
  typing = setTimeout(() => send(form, "replaceState"), 120);
});

// The second click of a double click is dropped, or it would cancel the loading of the first one's reply.
const DOUBLE_CLICK_MS = 700;
const sentAt = new WeakMap();
let isLeaving = false;

// What has been typed must outlast a login that has ended, and the sending of another form, such as a pause switch.
// A form that is `data-in-place` also keeps the reader's place and focus.
async function sendCarefully(form, submitter) {
  const isOwn = "edited" in form.dataset;
  const body = new URLSearchParams(new FormData(form, submitter));
  const reply = await (isOwn ? fetch(`${root.dataset.login}/check`) : fetch(form.getAttribute("action"), { method: "POST", body }));
  const path = new URL(reply.url).pathname;
  if (isLogin(path)) return warn("logged-out", true);
  // A form that was refused is sent again, for the browser to show why.
  if (!isOwn && reply.ok) return path === location.pathname ? refresh() : location.assign(reply.url);
  isLeaving = true;
  form.requestSubmit(submitter);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || isLeaving) return;
  const isRepeat = event.timeStamp - (sentAt.get(form) ?? -Infinity) < DOUBLE_CLICK_MS;
  if (isRepeat || one("[data-edited]") || "inPlace" in form.dataset) event.preventDefault();
  if (isRepeat) return;
  sentAt.set(form, event.timeStamp);
  if (event.defaultPrevented) sendCarefully(form, event.submitter).catch(() => warn("offline", true));
});
addEventListener("beforeunload", (event) => one("[data-edited]") && !isLeaving && event.preventDefault());

// A log that has been held for its reader goes on when they are back at its end.
const letLogGoOn = () => "holdsLog" in root.dataset && one(".log") && !isBeingRead(one(".log")) && catchUp();
document.addEventListener("scroll", letLogGoOn, true);
document.addEventListener("selectionchange", letLogGoOn);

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
  giveIds(document.body);
  showEndOfLog();
  countTime();
  listen();
  if (!canPatch) root.dataset.stale = "cannot-patch";
});
addEventListener("popstate", () => {
  if (location.hash) return;
  // The box that has the focus shows the earlier address's value too.
  touched.delete(document.activeElement);
  show(location.href, "replaceState");
});
addEventListener("pagehide", () => (stream = stream?.close()));
addEventListener("pageshow", () => {
  isLeaving = false;
  listen();
});

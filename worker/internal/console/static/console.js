// Keeps a page current. It fetches the page's own address again, and changes only what differs,
// so scroll, focus and typed text stay. Every page works without it.
"use strict";

const EVERY = 2000; // Milliseconds between fetches, unless the hub is slow.
const STALE = 15000; // The age at which a page says that it is old.
const GUARD = 1500; // How long a gate that has just appeared takes no click.

const $ = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const live = document.body.hasAttribute("data-live");

let etag, timer, fetching, failure;
let fresh = Date.now();

// Changing the page.

// morph makes a node equal to another. Elements with an id are matched by it, and others by their order.
function morph(node, next) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== next.nodeValue) node.nodeValue = next.nodeValue;
    return;
  }
  if (node.hasAttribute("data-slow")) return;
  const theirs = (name) => name === "open" || name === "inert";
  for (const { name } of [...node.attributes]) {
    if (!next.hasAttribute(name) && !theirs(name)) node.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (node.getAttribute(name) !== value && !theirs(name)) node.setAttribute(name, value);
  }
  if (next.deadline) node.deadline = next.deadline;

  const wanted = new Set([...next.children].map((child) => child.id));
  const byID = new Map();
  const others = [];
  for (const child of [...node.childNodes]) {
    if (!child.id) others.push(child);
    else if (wanted.has(child.id)) byID.set(child.id, child);
    else child.remove();
  }
  const pairs = [...next.childNodes].map((child) => {
    if (child.id) return [byID.get(child.id), child];
    const i = others.findIndex((other) => other.nodeName === child.nodeName);
    return [i < 0 ? null : others.splice(i, 1)[0], child];
  });
  others.forEach((child) => child.remove());
  let place = node.firstChild;
  for (const [own, child] of pairs) {
    if (own && own === place) place = place.nextSibling;
    else node.insertBefore(own ?? child, place);
    if (own) morph(own, child);
  }
}

// prepare adds to the server's markup what only the browser knows.
function prepare(root) {
  for (const time of all("time", root)) {
    const at = new Date(time.dateTime);
    time.title = at.toLocaleString([], { dateStyle: "medium", timeStyle: "long" });
    if (time.hasAttribute("data-local")) time.textContent = at.toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  }
  // A countdown starts from the hub's word, since the two clocks may differ.
  for (const countdown of all("[data-left]", root)) countdown.deadline = Date.now() + 1000 * countdown.dataset.left;
  for (const button of all("[data-copy]", root)) button.hidden = !navigator.clipboard;
  countDown(root);
  return root;
}

function countDown(root) {
  for (const countdown of all("[data-left]", root)) {
    const left = Math.max(0, Math.round((countdown.deadline - Date.now()) / 1000));
    const [hours, minutes, seconds] = [Math.floor(left / 3600), Math.floor(left / 60) % 60, left % 60];
    countdown.textContent = (hours ? `${hours}h ` : "") + (hours || minutes ? `${minutes}m ` : "") + `${seconds}s`;
  }
}

const parse = (html) => prepare(new DOMParser().parseFromString(html, "text/html"));

function show(page) {
  const focused = document.activeElement;
  const gates = all("[data-guard]");
  morph($("main"), page.getElementById("main"));
  document.title = page.title;
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  // A click that was meant for the last gate must not open the next.
  for (const gate of all("[data-guard]").filter((gate) => !gates.includes(gate))) {
    gate.inert = true;
    setTimeout(() => (gate.inert = false), GUARD);
  }
  loadSlowParts();
}

// Fetching.

async function refresh() {
  clearTimeout(timer);
  fetching?.abort();
  const mine = (fetching = new AbortController());
  const began = Date.now();
  const limit = setTimeout(() => mine.abort(), 2 * STALE);
  try {
    const answer = await fetch(location.href, { headers: etag ? { "If-None-Match": etag } : {}, redirect: "manual", signal: mine.signal });
    const html = await answer.text();
    const page = answer.status < 500 && answer.status !== 429 && html && parse(html);
    if (answer.type === "opaqueredirect" || answer.status === 401) {
      failure = "You are signed out.";
    } else if (answer.status === 304 || (page && page.getElementById("main"))) {
      // An error's page may lack the navigation, which is not morphed.
      if (page && page.querySelector(".top") && !document.querySelector(".top")) location.reload();
      else if (page) show(page);
      [etag, fresh, failure] = [answer.headers.get("ETag"), Date.now(), null];
    } else {
      failure = "The hub cannot answer now.";
    }
  } catch {
    if (mine === fetching) failure = "The hub does not answer.";
  }
  clearTimeout(limit);
  if (mine !== fetching) return;
  tellAge();
  if (live && !document.hidden) timer = setTimeout(refresh, Math.min(Math.max(EVERY, 4 * (Date.now() - began)), STALE / 2));
}

function tellAge() {
  const stale = live && !document.hidden && (Boolean(failure) || Date.now() - fresh > STALE);
  const text = `${failure ?? "Waiting for the hub."} This page is as it was at ${new Date(fresh).toLocaleTimeString()}. `;
  if (stale && $("stale").firstChild?.nodeValue !== text) {
    const again = Object.assign(document.createElement("a"), { href: location.pathname + location.search, textContent: "Reload" });
    $("stale").replaceChildren(text, again);
  }
  $("stale").hidden = !stale;
  document.body.classList.toggle("stale", stale);
  if ($("pulse")) Object.assign($("pulse"), { hidden: !live, textContent: stale ? "Stale" : "Live" });
}

// loadSlowParts fetches each part that takes agents or Git, once. Its id changes when it is due again.
function loadSlowParts() {
  for (const link of all("[data-slow] a[data-load]:not([hidden])")) {
    const part = link.closest("[data-slow]");
    link.hidden = true;
    fetch(link.href, { redirect: "error" })
      .then((answer) => answer.text())
      .then((html) => part.replaceChildren(...parse(html).getElementById(part.id).childNodes))
      .catch(() => {
        link.closest(".loading").classList.add("failed");
        part.querySelector("p").textContent = "This part could not be loaded.";
        link.replaceWith(Object.assign(document.createElement("a"), { href: link.href, className: "button", textContent: "Try again" }));
      });
  }
}

// Forms and keys.

// A form that is followed has its fields in the address as they are typed, and the page follows that.
let lastField;
function follow(field) {
  const fields = [...new FormData(field.form)].filter(([, value]) => value !== "");
  const address = location.pathname + (fields.length ? "?" + new URLSearchParams(fields) : "");
  const step = field.form.method === "get" && (field !== lastField || field.matches("select"));
  history[step ? "pushState" : "replaceState"](null, "", address);
  [lastField, etag] = [field, null];
  clearTimeout(timer);
  fetching?.abort();
  fetching = null;
  timer = setTimeout(refresh, 150);
}

document.addEventListener("input", ({ target }) => target.form?.hasAttribute("data-follow") && follow(target));

// Back and Forward between filters show the form as the address has it.
addEventListener("popstate", () => document.querySelector("form[data-follow]") && !location.hash && location.reload());

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (form.sent) event.preventDefault();
  form.sent = true;
  event.submitter?.setAttribute("aria-busy", "true");
  clearTimeout(timer);
  fetching = null;
});

document.addEventListener("click", async ({ target }) => {
  for (const menu of all(".menu[open]")) if (!menu.contains(target)) menu.open = false;
  const button = target.closest("[data-copy]");
  if (!button) return;
  await navigator.clipboard.writeText(button.previousElementSibling.textContent);
  button.firstChild.className = "i check";
  setTimeout(() => (button.firstChild.className = "i copy"), 1500);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    for (const menu of all(".menu[open]")) {
      menu.open = false;
      menu.firstElementChild.focus();
    }
  } else if (event.key === "/" && $("search") && !event.target.matches("input, select") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    $("search").select();
  }
});

// Starting.

// What an action has done is said once, and agents are not asked again with every fetch.
const address = new URL(location.href);
for (const name of ["done", "wait"].filter((name) => address.searchParams.has(name))) {
  address.searchParams.delete(name);
  history.replaceState(null, "", address);
}

document.body.classList.add("scripted");
prepare(document);
loadSlowParts();
tellAge();
setInterval(() => (countDown(document), tellAge()), 1000);
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
if (live) {
  timer = setTimeout(refresh, EVERY);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}

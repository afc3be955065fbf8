const root = document.documentElement;
const theme = document.getElementById("theme");
if (localStorage.theme) root.dataset.theme = localStorage.theme;
theme.hidden = false;
theme.onclick = () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = localStorage.theme = dark ? "light" : "dark";
};

const EXPIRED = "This link has expired. Open the new one that turnkeeper ui printed.";
const NO_ANSWER = "turnkeeper ui does not answer.";

// Only nodes that differ are touched, so focus, scrolling, a selection and a half-typed answer all survive.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  if (old.hasAttribute("data-kept") || old.name === "key") return;
  fresh.toggleAttribute("open", old.hasAttribute("open"));
  for (const {name} of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const {name, value} of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  morphChildren(old, fresh);
}

// A child is paired with the first old one that has the same tag and id, so that a row stays the same row.
function morphChildren(old, fresh) {
  const kind = node => `${node.nodeName}#${node.id ?? ""}`;
  const unpaired = Map.groupBy(old.childNodes, kind);
  const pairs = [...fresh.childNodes].map(node => [unpaired.get(kind(node))?.shift(), node]);
  for (const nodes of unpaired.values()) nodes.forEach(node => node.remove());
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    // Moving an element would take its focus and its scrolling, so text moves out of its way.
    while (kept?.nodeType === Node.ELEMENT_NODE && next && next.nodeType !== Node.ELEMENT_NODE) {
      const text = next;
      next = next.nextSibling;
      text.remove();
    }
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
    if (kept) morph(kept, node);
  }
}

// The page's own style would be refused, as it has another nonce.
const parsePage = text => new DOMParser().parseFromString(text.replace(/<style[^]*?<\/style>/, ""), "text/html");

// Return the page that a request gives, or else why there is none.
async function load(url, options) {
  try {
    const response = await fetch(url, options);
    if (response.status === 403) return {fault: EXPIRED};
    const page = parsePage(await response.text());
    if (response.ok) return {page};
    return {fault: page.getElementById("error")?.textContent ?? page.body.textContent};
  } catch {
    return {fault: NO_ANSWER};
  }
}

let latestUpdate = 0;
async function update() {
  const number = ++latestUpdate;
  const {page, fault} = await load(location.href);
  if (number !== latestUpdate) return;
  const offline = document.getElementById("offline");
  offline.hidden = !fault;
  offline.textContent = fault ? `Not updating. ${fault}` : "";
  if (!page) return;
  document.title = page.title;
  const focused = document.activeElement;
  for (const part of document.querySelectorAll("[data-live]")) {
    if (page.getElementById(part.id)) morph(part, page.getElementById(part.id));
  }
  if (focused !== document.activeElement) focused?.focus({preventScroll: true});
}

async function keepUpdating() {
  if (!document.querySelector("[data-live]")) return;
  if (!document.hidden) await update();
  setTimeout(keepUpdating, 1000);
}
setTimeout(keepUpdating, 1000);

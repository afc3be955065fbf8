const root = document.documentElement;
const theme = document.getElementById("theme");
if (localStorage.theme) root.dataset.theme = localStorage.theme;
theme.hidden = false;
theme.onclick = () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = localStorage.theme = dark ? "light" : "dark";
};

// Only nodes that differ are touched, so focus, scrolling, a selection and a half-typed answer all survive.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE || old.id !== fresh.id
      || old.getAttribute("action") !== fresh.getAttribute("action")) return old.replaceWith(fresh);
  for (const {name} of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const {name, value} of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const kept = new Set([...fresh.children].map(child => child.id));
  for (const child of [...old.children]) if (child.id && !kept.has(child.id)) child.remove();
  const nodes = fresh.querySelector(":scope > [id]") ? "children" : "childNodes";
  const olds = [...old[nodes]], freshes = [...fresh[nodes]];
  freshes.forEach((node, index) => index < olds.length ? morph(olds[index], node) : old.append(node));
  olds.slice(freshes.length).forEach(node => node.remove());
}

async function refresh() {
  const parts = document.querySelectorAll("[data-live]");
  if (!parts.length) return;
  if (!document.hidden) {
    const response = await fetch(location.href).catch(() => null);
    document.getElementById("offline").hidden = Boolean(response?.ok);
    if (response?.ok) {
      const text = await response.text().catch(() => "");
      // Its own style would be refused, as it has another nonce.
      const page = new DOMParser().parseFromString(text.replace(/<style[^]*?<\/style>/, ""), "text/html");
      document.title = page.title || document.title;
      for (const part of parts) if (page.getElementById(part.id)) morph(part, page.getElementById(part.id));
    }
  }
  setTimeout(refresh, 1000);
}
setTimeout(refresh, 1000);

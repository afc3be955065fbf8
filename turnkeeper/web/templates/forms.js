
// Forms are sent without leaving the page, so that what is typed in the others stays.
const sending = new Set();
document.addEventListener("submit", async event => {
  event.preventDefault();
  const form = event.target;
  if (sending.has(form)) return;
  sending.add(form);
  event.submitter?.setAttribute("aria-busy", "true");
  const {page, fault} = await load(form.action, {method: "POST", body: new URLSearchParams(new FormData(form))});
  form.querySelector(".fault").textContent = fault === EXPIRED ? `${EXPIRED} Your text will be there.` : fault ?? "";
  if (fault === EXPIRED) saveDrafts();
  if (page) {
    form.reset();
    form.elements.key.value = crypto.randomUUID();
    form.closest("details")?.removeAttribute("open");
    // A new node, so that it fades afresh.
    document.getElementById("notice").replaceChildren(Object.assign(document.createElement("span"), {
      textContent: page.getElementById("notice").textContent,
    }));
    await update();
  }
  event.submitter?.removeAttribute("aria-busy");
  sending.delete(form);
});

// The first click of a double click can bring another button under the pointer. The second must not press that.
let lastPress = null;
document.addEventListener("click", event => {
  if (!event.detail || !event.target.closest("form button")) return;
  const isRepeat = lastPress && event.timeStamp - lastPress.timeStamp < 600
    && Math.hypot(event.clientX - lastPress.clientX, event.clientY - lastPress.clientY) < 20;
  if (isRepeat) event.preventDefault();
  else lastPress = event;
});

// When a link expires, what was typed is stored until the same page is opened by the new link.
const draftsKey = `drafts ${location.pathname}`;
const textFields = () => [...document.querySelectorAll("form textarea, form input:not([type=hidden])")];
const fieldKey = field => `${field.form.id} ${field.name}`;

function saveDrafts() {
  const typed = textFields().filter(field => field.value !== field.defaultValue);
  localStorage[draftsKey] = JSON.stringify(Object.fromEntries(typed.map(field => [fieldKey(field), field.value])));
}

const drafts = JSON.parse(localStorage[draftsKey] ?? "{}");
localStorage.removeItem(draftsKey);
for (const field of textFields().filter(field => fieldKey(field) in drafts)) {
  field.value = drafts[fieldKey(field)];
  field.closest("details")?.setAttribute("open", "");
}

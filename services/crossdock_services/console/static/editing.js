// The editors work without this. It sends the form in the background, so that what was typed stays, credentials too.
const PAUSE_MILLISECONDS = 400;
const AWAY = "The server did not take this. You may have been signed out: sign in again in another tab, and then retry.";

const form = document.getElementById("editor");
let turn = Promise.resolve();
let newest;
let lastRead = extraction();

function extraction() {
  try {
    return JSON.stringify([JSON.parse(form.elements.text.value).extraction, form.elements.job.value]);
  } catch {
    return null;
  }
}

function renew(page, selector) {
  for (const fresh of page.querySelectorAll(selector)) {
    const old = document.getElementById(fresh.id);
    for (const part of fresh.querySelectorAll("details[id]")) part.open = document.getElementById(part.id)?.open ?? part.open;
    if (old && !old.isEqualNode(fresh)) old.replaceChildren(...fresh.childNodes);
    if (fresh.matches(".error")) {
      document.getElementById(fresh.id.replace(/-error$/, ""))?.setAttribute("aria-invalid", Boolean(old?.textContent));
    }
  }
}

async function send(deed, isAsked) {
  const body = new URLSearchParams(new FormData(form));
  const outcome = document.getElementById("outcome");
  body.set("do", deed);
  try {
    const reply = await fetch(form.getAttribute("action"), { method: "POST", body, headers: { "x-refresh": "1" } });
    if (reply.redirected && !new URL(reply.url).pathname.startsWith("/sign-in")) return location.assign(reply.url);
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!page.getElementById("editor")) throw new Error();
    renew(page, isAsked ? "[data-renew]" : "[data-renew=look]");
  } catch {
    outcome.replaceChildren(Object.assign(document.createElement("p"), { className: "error", textContent: AWAY }));
  }
  if (isAsked && deed !== "preview") outcome.focus();
}

// One at a time, so that a slow answer never replaces a newer one.
function ask(deed, button) {
  const preview = document.getElementById("preview");
  const pressed = form.querySelectorAll("button[name=do]");
  const own = (newest = Symbol());
  if (button) pressed.forEach((each) => (each.disabled = true));
  preview?.setAttribute("aria-busy", "true");
  turn = turn.then(async () => {
    if (!button && newest !== own) return;
    await send(deed(), Boolean(button));
    preview?.removeAttribute("aria-busy");
    if (button) pressed.forEach((each) => (each.disabled = false));
    if (button?.value === "preview") button.focus();
  });
}

function lookWhileTyping() {
  let pause;
  form.addEventListener("input", ({ target }) => {
    if (target.type === "password" || target.name === "ledger") return;
    if (target.matches("#records, #job")) lastRead = extraction();
    clearTimeout(pause);
    // A query that is half typed is not for the source to run.
    pause = setTimeout(() => ask(() => (extraction() === lastRead ? "look" : "check")), PAUSE_MILLISECONDS);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    clearTimeout(pause);
    if (event.submitter.value === "preview") lastRead = extraction();
    ask(() => event.submitter.value, event.submitter);
  });
}

function growAndOrder(rows) {
  rows.querySelectorAll("[data-up]").forEach((button) => (button.hidden = false));
  const spare = rows.removeChild(rows.lastElementChild);
  rows.addEventListener("input", ({ target }) => rows.lastElementChild.contains(target) && rows.append(spare.cloneNode(true)));
  rows.addEventListener("click", ({ target }) => {
    const row = target.closest("[data-up]")?.parentElement;
    if (row?.previousElementSibling) row.after(row.previousElementSibling);
  });
}

function showPlace(text, problem) {
  const [, line, column] = problem.textContent.match(/^\s*Line (\d+), column (\d+)/) ?? [];
  let start = line ? text.value.split("\n", line - 1).join("\n").length + (line > 1) + (column - 1) : 0;
  let length = 0;
  for (const step of problem.dataset.path.split(".")) {
    const found = step ? text.value.indexOf(`"${step}"`, start + length) : -1;
    if (found >= 0) [start, length] = [found, step.length + 2];
  }
  text.focus();
  text.setSelectionRange(start, start + length);
  const lines = (part) => part.split("\n").length;
  text.scrollTop = (text.scrollHeight * lines(text.value.slice(0, start))) / lines(text.value) - text.clientHeight / 2;
}

// Saving loads the page again.
function keepSample(sample) {
  const name = `sample ${form.getAttribute("action")}`;
  addEventListener("pagehide", () => sessionStorage.setItem(name, sample.value));
  if (sample.value || !(sample.value = sessionStorage.getItem(name) ?? "")) return;
  ask(() => "check");
}

if (form?.querySelector("button[name=do]")) {
  form.querySelectorAll("[data-scriptless]").forEach((button) => button.remove());
  form.querySelectorAll(".rows").forEach(growAndOrder);
  form.addEventListener("click", ({ target }) => {
    const problem = target.closest(".bench [data-path]");
    if (problem) showPlace(form.elements.text, problem);
  });
  form.querySelectorAll("#sample").forEach(keepSample);
  lookWhileTyping();
}

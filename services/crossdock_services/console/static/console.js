// Every page works without this. It adds the theme's switch, confirmations, local times and live parts.
import { keepLive } from "./live.js";
import { localize } from "./times.js";

function offerTheme(button) {
  button.hidden = false;
  button.addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const theme = (document.documentElement.dataset.theme || system) === "dark" ? "light" : "dark";
    // Choosing the system's own theme goes back to following the system.
    document.documentElement.dataset.theme = theme === system ? "" : theme;
    localStorage.setItem("theme", document.documentElement.dataset.theme);
  });
}

function askFirst(dialog) {
  let confirmed = null;
  document.addEventListener("submit", (event) => {
    const { target: form, submitter } = event;
    const asker = form.querySelector(":checked[data-confirm]") ?? form;
    const question = submitter?.dataset.confirm ?? asker.dataset.confirm;
    if (!question || confirmed === form) return;
    event.preventDefault();
    dialog.querySelector("p").textContent = question;
    dialog.querySelector("[value=yes]").textContent = submitter?.innerText.split("\n")[0] || "Go ahead";
    dialog.returnValue = "";
    dialog.onclose = () => {
      if (dialog.returnValue !== "yes") return;
      confirmed = form;
      form.requestSubmit(submitter);
      confirmed = null;
    };
    dialog.showModal();
  });
}

// A double click must not start two runs.
function sendOnce() {
  const sent = new WeakMap();
  addEventListener("submit", (event) => {
    if (event.defaultPrevented || event.target.getAttribute("method") !== "post") return;
    if (event.timeStamp - (sent.get(event.target) ?? -Infinity) < 1000) event.preventDefault();
    else sent.set(event.target, event.timeStamp);
  });
}

function offer(selector, act) {
  for (const control of document.querySelectorAll(selector)) {
    control.hidden = false;
    control.addEventListener("click", () => act(control));
  }
}

document.querySelectorAll("#theme").forEach(offerTheme);
askFirst(document.getElementById("confirm"));
sendOnce();
if (history.length > 1) offer("[data-back]", () => history.back());
if (navigator.clipboard) {
  offer("[data-copy]", async (button) => {
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = "Copied";
  });
}
offer("[data-all]", (all) => {
  for (const box of all.form.querySelectorAll(`[name=${all.dataset.all}]`)) box.checked = all.checked;
});
const places = document.querySelector(".side nav");
if (places) places.scrollLeft = (places.querySelector("[aria-current]")?.offsetLeft ?? 0) - places.clientWidth / 3;
localize(document);
keepLive();

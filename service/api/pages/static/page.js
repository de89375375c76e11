// Every page works without this script. It sends forms in place, so that a chosen file is kept,
// shows a download's warnings, follows jobs, and gives times in the reader's zone.
"use strict";

const RETRY_MILLISECONDS = 2000;

// XMLHttpRequest, since fetch cannot report an upload's progress.
function send(method, url, body, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, url);
    request.responseType = "blob";
    request.upload.onprogress = onProgress;
    request.onload = () => resolve(request);
    request.onerror = reject;
    request.send(body);
  });
}

async function pageOf(answer) {
  const page = new DOMParser().parseFromString(await answer.response.text(), "text/html");
  page.querySelectorAll("noscript").forEach((each) => each.remove());
  showLocalTimes(page);
  return page;
}

function showLocalTimes(page) {
  for (const time of page.querySelectorAll("time")) {
    const style = { dateStyle: "medium", timeStyle: "short" };
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, style);
  }
}

function pathOf(url) {
  return new URL(url, location.href).pathname;
}

function say(form, text) {
  form.querySelectorAll("[data-status]").forEach((status) => (status.textContent = text));
}

// A result belongs to the values that gave it.
function dropResult(form) {
  form?.querySelectorAll("[data-result]").forEach((result) => result.remove());
}

async function submitInPlace(form, button) {
  const file = form.querySelector("[type=file]");
  dropResult(form);
  if (file && file.files[0].size > file.dataset.largest) {
    return say(form, "That file is larger than the service takes.");
  }
  const values = new FormData(form, button);
  if ("download" in form.dataset) values.set("despite_warnings", "on");
  const action = form.getAttribute("action");
  form.ariaBusy = "true";
  say(form, "Working…");
  try {
    const answer = await send("POST", action, file ? values : new URLSearchParams(values), (sent) => {
      const percent = Math.floor((100 * sent.loaded) / sent.total);
      say(form, percent < 100 ? `Sending… ${percent}%` : "Working…");
    });
    // The form stays busy until the next page has come, or a second click would send it again.
    if (pathOf(answer.responseURL) !== pathOf(action)) return location.assign(answer.responseURL);
    say(form, "");
    await show(form, answer, values.get("file")?.name);
  } catch {
    say(form, "That could not be sent. The service may be away" + (file ? ", or the file may have changed: choose it again." : "."));
  }
  form.ariaBusy = null;
}

async function show(form, answer, fileName) {
  if (answer.getResponseHeader("content-disposition")) return offerDownload(form, answer, fileName);
  const page = await pageOf(answer);
  const fresh = page.getElementById(form.getAttribute("id"));
  if (fresh) return replaceForm(form, fresh);
  say(form, page.querySelector("main p")?.textContent ?? JSON.parse(await answer.response.text()).detail);
}

function replaceForm(form, fresh) {
  for (const old of form.querySelectorAll("[type=file], details[id][open]")) {
    const twin = fresh.querySelector(`#${old.id}`);
    if (old.open) twin?.setAttribute("open", "");
    else twin.replaceWith(old);
  }
  const outcome = fresh.querySelector("[data-outcome]");
  outcome?.removeAttribute("autofocus");
  form.replaceWith(fresh);
  reveal(outcome);
}

function reveal(outcome) {
  outcome?.focus({ preventScroll: true });
  outcome?.scrollIntoView({ block: outcome.offsetHeight < innerHeight ? "nearest" : "start" });
}

function offerDownload(form, answer, fileName) {
  const template = form.querySelector("template");
  const notice = template.content.firstElementChild.cloneNode(true);
  notice.querySelector("bdi").textContent = fileName;
  const link = notice.querySelector("a");
  link.href = URL.createObjectURL(answer.response);
  link.download = answer.getResponseHeader("content-disposition").split('"')[1];
  for (const warning of JSON.parse(answer.getResponseHeader("x-warnings"))) {
    notice.classList.add("warning");
    notice.querySelector("ul").appendChild(document.createElement("li")).append(warning.message);
  }
  // The fields that a refusal asked about are inside its notice, and must stay.
  const refusal = form.querySelector("[role=alert]");
  refusal?.replaceWith(...refusal.querySelectorAll(".fields"));
  form.querySelectorAll("[aria-invalid]").forEach((control) => (control.ariaInvalid = null));
  template.before(notice);
  reveal(notice);
  link.click();
}

// Loads a part of the page again, for as long as it has `data-follow`: the pause in milliseconds.
async function follow(part) {
  let pause = part.dataset.follow;
  try {
    const answer = await send("GET", location.href);
    if (answer.status >= 500) throw new Error("the service is not ready");
    const fresh = (await pageOf(answer)).getElementById(part.id);
    if (!fresh) return location.replace(answer.responseURL);
    if (!part.querySelector(":focus-visible, :active")) {
      part.replaceWith(fresh);
      part = fresh;
    }
    pause = part.dataset.follow;
  } catch {
    say(part, "The service does not answer. Trying again…");
    pause = RETRY_MILLISECONDS;
  }
  if (pause) setTimeout(follow, pause, part);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  const isInPlace = "inPlace" in form.dataset;
  if (isInPlace || form.ariaBusy) event.preventDefault();
  if (form.ariaBusy) return;
  if (isInPlace) submitInPlace(form, event.submitter);
  else if (form.getAttribute("method") === "post") form.ariaBusy = "true";
});

// The Back button may restore a page as it was left: busy.
addEventListener("pageshow", () => {
  for (const form of document.querySelectorAll("form[aria-busy]")) {
    form.ariaBusy = null;
    say(form, "");
  }
  // It may also restore a target, and tell no one.
  if (document.getElementById("positive_class")?.length === 0) offerClasses();
});

document.addEventListener("input", (event) => dropResult(event.target.form));

document.addEventListener("click", (event) => {
  // For browsers that do not yet open and close a dialog from a button's `command`.
  const button = event.target.closest("[commandfor]");
  if (!button || "commandForElement" in button) return;
  const dialog = document.getElementById(button.getAttribute("commandfor"));
  dialog.open ? dialog.close() : dialog.showModal();
});

// A click on the thresholds chart picks a share. `data-plot` is where its axis starts and ends.
document.querySelector("[data-plot]")?.addEventListener("click", ({ target, offsetX }) => {
  const [left, right] = JSON.parse(target.dataset.plot);
  const percent = (100 * (offsetX / target.clientWidth - left)) / (right - left);
  const field = document.getElementById("decision.top");
  field.value = Math.min(Math.max(Math.round(percent), 1), 99);
  field.form.requestSubmit();
});

// The positive class is one of the chosen target's, if that has two.
function offerClasses() {
  const menu = document.getElementById("positive_class");
  const choices = JSON.parse(document.getElementById("target").selectedOptions[0].dataset.choices ?? "[]");
  menu.replaceChildren(...choices.map(([value, text]) => new Option(text, value)));
  menu.parentElement.hidden = !choices.length;
}

document.addEventListener("change", (event) => event.target.id === "target" && offerClasses());

for (const kind of ["dragover", "drop"]) {
  document.addEventListener(kind, (event) => {
    const input = event.target.closest?.(".drop")?.querySelector("input");
    if (!input) return;
    event.preventDefault();
    if (kind === "dragover" || event.dataTransfer.files.length !== 1) return;
    input.files = event.dataTransfer.files;
    dropResult(input.form);
  });
}

document.querySelectorAll("[data-follow]").forEach((part) => setTimeout(follow, part.dataset.follow, part));
showLocalTimes(document);

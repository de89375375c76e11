// Every page works without this script. It keeps a chosen file when a form is refused, shows a
// download's warnings, moves the progress bar, and gives times in the reader's zone.
"use strict";

const FOLLOW_MILLISECONDS = 300;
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
  return new DOMParser().parseFromString(await answer.response.text(), "text/html");
}

function pathOf(url) {
  return new URL(url, location.href).pathname;
}

async function submitInPlace(form) {
  const say = (text) =>
    form.querySelectorAll("[data-status]").forEach((status) => (status.textContent = text));
  const file = form.querySelector("[type=file]");
  if (file && file.files[0].size > file.dataset.largest) {
    return say("That file is larger than the service takes.");
  }
  const values = new FormData(form);
  if ("download" in form.dataset) values.set("despite_warnings", "on");
  const action = form.getAttribute("action");
  form.ariaBusy = "true";
  say("Working…");
  try {
    const answer = await send("POST", action, file ? values : new URLSearchParams(values), (sent) => {
      const percent = Math.floor((100 * sent.loaded) / sent.total);
      say(percent < 100 ? `Sending… ${percent}%` : "Working…");
    });
    say("");
    if (pathOf(answer.responseURL) !== pathOf(action)) return location.assign(answer.responseURL);
    if (answer.getResponseHeader("content-disposition")) return offerDownload(form, answer);
    const page = await pageOf(answer);
    const fresh = page.getElementById(form.id);
    if (fresh) return replaceForm(form, fresh);
    const reason = page.querySelector("main p")?.textContent;
    say(reason ?? JSON.parse(await answer.response.text()).detail);
  } catch {
    say("That could not be sent. The service may be away, or the file may have changed: choose it again.");
  } finally {
    form.ariaBusy = null;
  }
}

function replaceForm(form, fresh) {
  for (const old of form.querySelectorAll("[type=file], details[id][open]")) {
    const twin = fresh.querySelector(`#${old.id}`);
    if (old.open) twin.open = true;
    else twin.replaceWith(old);
  }
  const outcome = fresh.querySelector("[data-outcome]");
  outcome?.removeAttribute("autofocus");
  form.replaceWith(fresh);
  outcome?.focus();
}

function offerDownload(form, answer) {
  const template = form.querySelector("template");
  const notice = template.content.firstElementChild.cloneNode(true);
  const link = notice.querySelector("a");
  link.href = URL.createObjectURL(answer.response);
  link.download = answer.getResponseHeader("content-disposition").split('"')[1];
  for (const warning of JSON.parse(answer.getResponseHeader("x-warnings"))) {
    notice.classList.add("warning");
    notice.querySelector("ul").appendChild(document.createElement("li")).append(warning.message);
  }
  // The fields that a refusal asked about are inside its notice, and must stay.
  const previous = form.querySelector("[data-outcome]");
  previous?.replaceWith(...previous.querySelectorAll(".fields"));
  template.before(notice);
  notice.focus();
  link.click();
}

async function follow(job) {
  let pause = FOLLOW_MILLISECONDS;
  try {
    const answer = await send("GET", location.pathname);
    const fresh = (await pageOf(answer)).querySelector("[data-follow]");
    if (fresh) {
      job.querySelector("progress").value = fresh.querySelector("progress").value;
      job.querySelector("[data-state]").replaceWith(fresh.querySelector("[data-state]"));
    } else if (answer.status < 500) {
      return location.replace(answer.responseURL);
    } else {
      throw new Error("the service is not ready");
    }
  } catch {
    job.querySelector("[data-state]").textContent = "The service does not answer. Trying again…";
    pause = RETRY_MILLISECONDS;
  }
  setTimeout(follow, pause, job);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!("inPlace" in form.dataset)) return;
  event.preventDefault();
  if (!form.ariaBusy) submitInPlace(form);
});

for (const kind of ["dragover", "drop"]) {
  document.addEventListener(kind, (event) => {
    const input = event.target.closest?.(".drop")?.querySelector("input");
    if (!input) return;
    event.preventDefault();
    if (kind === "drop" && event.dataTransfer.files.length === 1) input.files = event.dataTransfer.files;
  });
}

document.querySelectorAll("[data-follow]").forEach(follow);

for (const time of document.querySelectorAll("time")) {
  const style = { dateStyle: "medium", timeStyle: "short" };
  time.textContent = new Date(time.dateTime).toLocaleString(undefined, style);
}

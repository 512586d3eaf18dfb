// Every input becomes a numbered command. One loop sends them in order and asks for the tab's state, so no input is
// lost or overtaken. Text goes into the page only as text, since it holds users' file names and error messages.

const BUSY_POLL_MS = 100;
const IDLE_POLL_MS = 1000;
const PATIENCE_MS = 15000;
const NAMES = {
  open: "Opening the task",
  roll_out: "Roll out",
  plan: "Plan",
  undo: "Undo",
  clear: "Clear",
  new_task: "New task",
  video: "Make the video",
  use_pictures: "Use these pictures",
};
const UNREACHABLE = "The server does not answer. If lwm play has stopped, run it again. This page keeps trying.";
const GONE = "The server no longer has this episode: it was restarted, or too many tabs were open.";

const $ = (id) => document.getElementById(id);
const leafButtons = [...$("leaves").querySelectorAll("button")];

const commands = []; // command number n is at n - 1
let settings = null;
let state = { done: 0, errors: [] };
let sent = 0; // these four are commands' numbers
let stopAsked = 0;
let stopSent = 0;
let errorsRead = 0;
let leaf = 0;
let frame = 1;
let wake = () => {};

// Input

function ask(kind, name = NAMES[kind], details = {}) {
  if (commands.length === state.done) errorsRead = state.done; // errors stay for as long as the page is busy
  commands.push({ number: commands.length + 1, kind, name, details });
  if (!["place", "use_model", "video"].includes(kind)) leaf = 0;
  render();
  wake();
}

function place(click) {
  const box = $("view").getBoundingClientRect();
  const size = settings.view_size;
  const pixel = (share) => Math.max(0, Math.min(size - 1, Math.floor(share * size)));
  const details = { leaf, x: pixel((click.clientX - box.x) / box.width), y: pixel((click.clientY - box.y) / box.height) };
  const name = `Place the ${leafButtons[leaf].querySelector("span").textContent}`;
  leaf = (leaf + 1) % leafButtons.length;
  ask("place", name, details);
}

function readUpload(file) {
  if (!file) return null;
  if (file.size > settings.max_upload_mb * 2 ** 20) return { name: file.name, content: null };
  return new Promise((resolve) => {
    const reader = new FileReader();
    // A file that has gone since it was chosen is sent empty, so that the server names it.
    reader.onloadend = () => resolve({ name: file.name, content: reader.result?.split(";base64,")[1] ?? "" });
    reader.readAsDataURL(file);
  });
}

function showFrame(wanted) {
  if (Number.isFinite(wanted)) frame = Math.max(1, Math.min(state.frames ?? 1, Math.round(wanted)));
  $("slider").value = frame;
  if (state.frames) setPicture("panel", `version=${state.step_version}&frame=${frame}`);
}

function resetFrame(wanted) {
  showFrame(wanted);
  $("frame").value = frame;
}

$("view").onclick = place;
for (const button of document.querySelectorAll("[data-kind]")) button.onclick = () => ask(button.dataset.kind);
for (const [index, button] of leafButtons.entries()) {
  button.onclick = () => {
    leaf = index;
    render();
  };
}
$("stop").onclick = () => {
  stopAsked = commands.length;
  render();
  wake();
};
$("use-pictures").onclick = () =>
  ask("use_pictures", NAMES.use_pictures, { start: $("start-file").files[0], goal: $("goal-file").files[0] });
$("slider").oninput = () => resetFrame($("slider").valueAsNumber);
$("frame").oninput = () => showFrame($("frame").valueAsNumber);
$("frame").onchange = $("frame").onblur = () => resetFrame(frame);
$("last-frame").onclick = () => resetFrame(state.frames);
$("reload").onclick = () => location.reload();
addEventListener("pagehide", () => settings && navigator.sendBeacon(address("close")));
addEventListener("pageshow", (event) => event.persisted && location.reload()); // its episode was closed on leaving

// Display

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Rewriting what has not changed would end a selection, and make a screen reader repeat it.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function setChildren(node, children) {
  if (children.map((child) => child.outerHTML).join("") !== node.innerHTML) node.replaceChildren(...children);
}

// One load at a time, then the newest: a slider's drag would otherwise have the server draw every frame it passed.
function setPicture(id, query) {
  const image = $(id);
  if (query) image.dataset.wanted = address(`${id}.png?${query}`);
  image.onload = () => setPicture(id);
  image.onerror = () => image.removeAttribute("src"); // the next poll tries again
  if (image.complete && image.getAttribute("src") !== image.dataset.wanted) image.src = image.dataset.wanted;
}

function statusText(running) {
  if (!running) return state.steps ? `Ready, at step ${state.steps.length - 1}.` : "No episode has begun.";
  if (running.kind === "roll_out") return `Rolling out in ${state.world_model}…`;
  if (running.kind !== "plan") return `${running.name}…`;
  if (running.number <= stopAsked) return "Stopping after this iteration…";
  const search = state.search?.number === running.number ? state.search : null;
  const progress = search ? `: ${search.lowest_costs.length} of ${search.iterations} iterations done` : "";
  return `Searching in ${state.world_model}${progress}…`;
}

function searchText(search) {
  if (!search) return "";
  const costs = `Lowest cost in each iteration: ${search.lowest_costs.join(", ")}.`;
  if (search.number > state.done) return `${costs} The small dots are the candidates.`;
  const outcome = search.lowest_costs.length < search.iterations ? "Stopped early" : "Planned";
  return `${outcome} in ${search.world_model}. ${costs} Roll out to try these waypoints.`;
}

function ring({ details }) {
  const node = element("i", "", `leaf-${details.leaf}`);
  node.style.left = `${(100 * (details.x + 0.5)) / settings.view_size}%`;
  node.style.top = `${(100 * (details.y + 0.5)) / settings.view_size}%`;
  return node;
}

function stepRow(step, number) {
  const row = document.createElement("tr");
  const collision = number === 0 ? "" : ({ true: "yes", false: "no" }[step.collision] ?? "unknown");
  for (const text of [number, step.source, step.cost, step.mje ?? "unknown"]) row.append(element("td", text));
  row.append(element("td", collision, step.collision ? "warning" : ""));
  return row;
}

function renderErrors() {
  const lines = { errors: [], "upload-errors": [] };
  for (const error of state.errors.filter((error) => error.number > errorsRead)) {
    const { kind, name } = commands[error.number - 1];
    lines[kind === "use_pictures" ? "upload-errors" : "errors"].push(element("p", `${name} failed: ${error.text}`));
  }
  for (const [id, children] of Object.entries(lines)) setChildren($(id), children);
}

function render() {
  const pending = commands.slice(state.done);
  const waiting = pending.slice(1).map((command) => command.name);
  $("status").ariaBusy = pending.length > 0;
  setText($("status"), statusText(pending[0]));
  setText($("waiting"), waiting.length ? `Waiting: ${waiting.join(", ")}.` : "");
  setText($("search"), searchText(state.search));
  $("stop").disabled = !pending.some((command) => command.kind === "plan" && command.number > stopAsked);
  setChildren($("rings"), pending.filter((command) => command.kind === "place").map(ring));
  renderErrors();
  for (const [index, button] of leafButtons.entries()) {
    button.ariaPressed = index === leaf;
    setText(button.querySelector("small"), state.placed?.[index] ? "placed" : "masked");
  }
  // Only the server says which model is in use: a choice may still be waiting, or may fail.
  for (const button of $("models").querySelectorAll("button")) {
    button.ariaPressed = button.textContent === state.world_model;
  }
  if (!state.steps) return;
  setPicture("view", `version=${state.view_version}`);
  setPicture("goal", `version=${state.step_version}`);
  showFrame(frame);
  setChildren($("steps"), state.steps.map(stepRow));
  $("collision").hidden = !state.steps.at(-1).collision;
  $("video").hidden = !state.video;
}

function showState(newState) {
  const stepChanged = newState.step_version !== state.step_version;
  state = newState;
  if (stepChanged) {
    $("slider").max = $("frame").max = state.frames;
    resetFrame(state.frames);
  }
  render();
}

function showSettings() {
  for (const [choice, name] of settings.world_models.entries()) {
    const button = element("button", name);
    button.onclick = () => ask("use_model", `Switch to ${name}`, { choice });
    $("models").append(button);
  }
  $("step-seconds").textContent = settings.step_seconds;
  $("settings").textContent = `Policy: ${settings.policy}. Cost: ${settings.cost}. Pictures: ${settings.image_size} px.`;
  $("video").href = address("episode.mp4");
}

function showConnection(problem) {
  $("connection").hidden = !problem;
  $("reload").hidden = problem === UNREACHABLE;
  $("episode").inert = Boolean(problem);
  setText($("connection-text"), problem);
  if (!problem) return;
  setText($("status"), "Not connected."); // or it would go on naming a search that died with the server
  $("status").ariaBusy = false;
}

// The server

class Refusal extends Error {}

function address(path) {
  return `tabs/${settings.key}/${path}`;
}

async function request(url, options) {
  const response = await fetch(url, { cache: "no-store", ...options });
  if (response.status === 410) throw new Refusal(GONE);
  if (!response.ok) throw new Refusal(`The server refused a request (${response.status}): ${await response.text()}`);
  return response.json();
}

async function send({ number, kind, details }) {
  if (kind === "use_pictures") details = { start: await readUpload(details.start), goal: await readUpload(details.goal) };
  const body = JSON.stringify({ number, kind, ...details });
  return request(address("commands"), { method: "POST", headers: { "Content-Type": "application/json" }, body });
}

async function exchange() {
  if (!settings) {
    settings = await request("tabs", { method: "POST" });
    showSettings();
  }
  if (stopSent < stopAsked) {
    const last = stopAsked;
    showState(await request(address(`stop?last=${last}`), { method: "POST" }));
    stopSent = last;
  } else if (sent < commands.length) {
    showState(await send(commands[sent]));
    sent += 1;
  } else {
    showState(await request(address("state"), { signal: AbortSignal.timeout(PATIENCE_MS) }));
  }
}

function pause(milliseconds) {
  return new Promise((resolve) => {
    wake = resolve;
    setTimeout(resolve, milliseconds);
  });
}

ask("open");
for (;;) {
  try {
    await exchange();
    showConnection("");
    const unsent = sent < commands.length || stopSent < stopAsked;
    if (!unsent) await pause(state.done < commands.length ? BUSY_POLL_MS : IDLE_POLL_MS);
  } catch (error) {
    showConnection(error instanceof Refusal ? error.message : UNREACHABLE);
    if (error instanceof Refusal) break;
    await pause(IDLE_POLL_MS);
  }
}

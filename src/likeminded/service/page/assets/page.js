// Start here. Each control changes the address, and `show` draws whatever the address says.

import { currentView, goTo } from "./address.js";
import { hideStaleAnswer, showAnswer } from "./answer.js";
import { $, element, onSubmit, problem, setFault } from "./dom.js";
import { showItem } from "./item.js";
import { buildRules, showRules } from "./rules.js";
import { model, readModel, useToken } from "./service.js";
import { buildWho, examples, showWho } from "./who.js";

let asking = new AbortController();
let lastView = null;

/** Read the model's description, and fit the page to it. */
async function describe() {
  await readModel();
  const { users, items } = model.summary;
  const size = `${users.toLocaleString("en")} users and ${items.toLocaleString("en")} items`;
  $("about").replaceChildren(`${size} · model `, element("code", { id: "model-id" }, model.id));
  buildWho();
  buildRules();
}

/** Do some work in place of any that is under way. If it fails, show why in place of the answer. */
async function attempt(work, retry) {
  asking.abort();
  const { signal } = (asking = new AbortController());
  const focused = document.activeElement;
  $("problem").replaceChildren();
  $("problem").ariaBusy = $("answer").ariaBusy = true;
  await work(signal).catch((error) => signal.aborted || fail(error, retry));
  if (signal.aborted) return;
  $("problem").ariaBusy = $("answer").ariaBusy = false;
  // A button may have gone with the click on it. Then the keyboard goes on from what took its place.
  const isLost =
    !focused.checkVisibility() &&
    (document.activeElement === document.body || document.activeElement === focused);
  if (isLost) ($("problem").querySelector("button") ?? $("name")).focus();
}

function fail(error, retry) {
  $("answer").hidden = true;
  if (error.status === 401) {
    setFault("token", $("token").value && "That is not the service's token.");
    $("who").hidden = true;
    $("unlock").hidden = false;
    $("token").select();
    $("token").focus();
  } else {
    $("problem").replaceChildren(problem(error, retry));
    $("problem").scrollIntoView({ block: "nearest" });
  }
}

function show() {
  const view = currentView();
  const isOnlyItem =
    lastView &&
    view.item !== lastView.item &&
    JSON.stringify({ ...view, item: lastView.item }) === JSON.stringify(lastView);
  lastView = view;
  document.title = `${view.user ?? (view.person ? "A newcomer" : "Choose someone")} · likeminded`;
  showItem(view);
  if (isOnlyItem) return;
  showWho(view);
  showRules(view);
  attempt(async (signal) => {
    hideStaleAnswer(view);
    const modelId = (view.user || view.person) && (await showAnswer(view, signal));
    if (!modelId || modelId === model.id) return;
    await describe(); // The service has switched to a new model.
    showWho(currentView());
    showRules(currentView());
  }, show);
}

function route() {
  if ($("who").hidden) return;
  if (location.hash) show();
  else goTo({ user: examples()[0].user_id }, { replace: true });
}

function start() {
  attempt(async () => {
    await describe();
    $("unlock").hidden = true;
    $("who").hidden = false;
    route();
  }, start);
}

addEventListener("popstate", route);
onSubmit("unlock", () => {
  useToken($("token").value.trim());
  start();
});
start();

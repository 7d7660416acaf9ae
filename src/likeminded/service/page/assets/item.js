// The dialog about one item: its related items, and whom to tell about it.

import { currentView, go } from "./address.js";
import { $, element, fill, named } from "./dom.js";
import { bars, itemRow, listOf, userLink } from "./rows.js";
import { ruleFields } from "./rules.js";
import { ask, model, titlesOf } from "./service.js";

let asking = new AbortController();

/** Open the dialog on the view's item, or close it if there is none. */
export async function showItem({ item: id, rules }) {
  asking.abort();
  const { signal } = (asking = new AbortController());
  if (!id || model.isRatings) return $("item").close();
  const { explore, ...applied } = ruleFields(rules);
  $("related-note").textContent = Object.keys(applied).length
    ? "The same for every user, within your rules."
    : "The same for every user.";
  $("item-name").replaceChildren(named(id));
  $("related").replaceChildren();
  $("audience").replaceChildren();
  $("item").showModal();
  $("item-name").focus();
  fill($("related"), () => related(id, applied, signal), signal);
  fill($("audience"), () => audience(id, signal), signal);
  const title = (await titlesOf([id], signal)).get(id);
  if (title && !signal.aborted) $("item-name").replaceChildren(named(title), element("small", {}, id));
}

async function related(id, rules, signal) {
  const { results } = await ask("similar-items", { item_id: id, titles: true, ...rules }, signal);
  return [listOf(results.map((row) => itemRow({ ...row, id: row.other_id })))];
}

async function audience(id, signal) {
  const { results } = await ask("users-for", { item_id: id }, signal);
  return [listOf(bars(results.map((row) => ({ label: userLink(row.user_id), value: row.score }))))];
}

$("close").onclick = () => $("item").close();
$("item").onclose = () => !$("item").open && currentView().item && go({ item: null });

// What the model says of one user or newcomer, given the clicks: items, like-minded users and interests.

import { addClick, currentView, go, removeClick } from "./address.js";
import { $, button, element, named, note, onSubmit, problem } from "./dom.js";
import { actionName, bars, explanation, itemRow, listOf, moveMark, userLink } from "./rows.js";
import { ruleFields, showRuleFault } from "./rules.js";
import { ask, model, titlesOf } from "./service.js";
import { Suggestions } from "./suggestions.js";
import { EVIDENCE } from "./who.js";

const PAGE = 10;
const INTERESTS = 5; // With a ratings model, for each of two parts.
const SLIDE = { duration: 350, easing: "ease-out" };

/** The view last drawn, and the ranks of the items and users shown since its clicks or rules changed. */
let drawn = null;

const isStranger = (basis) => basis === "none" || basis === "unknown";
const isSame = (view, other, ...parts) =>
  parts.every((part) => JSON.stringify(view[part]) === JSON.stringify(other?.[part]));

/** Hide the answer if it is about someone else than the view. */
export function hideStaleAnswer(view) {
  if (!isSame(view, drawn?.view, "user", "person")) $("answer").hidden = true;
}

/**
 * Ask about a view and draw the replies, unless `signal` aborts first. Returns their model's id.
 * A rule's fault and a side panel's failure are shown in place. Any other failure is thrown.
 */
export async function showAnswer(view, signal) {
  const who = whoFields(view);
  const listing = { k: PAGE, offset: view.offset, titles: true, ...(!model.isRatings && { reasons: true }) };
  const asked = (path, fields) =>
    ask(path, { ...who, ...fields }, signal).catch((error) => ({ error, results: [] }));
  const [items, interests, neighbours] = await Promise.all([
    asked("recommend", { ...listing, ...ruleFields(view.rules) }),
    asked("interests", { k: INTERESTS }),
    model.isRatings ? { results: [] } : asked("similar", { k: PAGE }),
  ]);
  const untitled = [
    ...view.clicks.map(({ id }) => id),
    ...interests.results.map(itemOfInterest).filter(Boolean),
  ];
  const titles = await titlesOf(untitled, signal);
  if (signal.aborted) return;
  if (!showRuleFault(items.error) && items.error) throw items.error;

  const earlier = isSame(view, drawn?.view, "user", "person") ? drawn : null;
  const isChange = earlier && !isSame(view, earlier.view, "clicks", "rules");
  const isTurn = earlier && !isChange && view.offset !== earlier.view.offset;
  const markOf = (list, id, rank) =>
    isChange && earlier[list].size ? moveMark(rank, earlier[list].get(id)) : null;
  const basis = [...items.results, ...interests.results, ...neighbours.results][0]?.basis;

  $("answer").hidden = false;
  showSubject(view, basis, (items.error ? interests : items).unmatched);
  showItems(view, items, who, markOf, isChange);
  showClicks(view.clicks, titles);
  showChange(view, isChange && !items.error && earlier.view, titles);
  showNeighbours(neighbours, who, markOf);
  showInterests(interests, basis, titles);
  $("neighbours-card").hidden = isStranger(basis) || model.isRatings;
  $("interests-card").hidden = isStranger(basis);
  if (isTurn) $("items-heading").focus();

  const otherPages = earlier && !isChange ? earlier.items : [];
  const ranks = (rows, column) => rows.map((row) => [row[column], row.rank]);
  if (!items.error || !earlier) {
    drawn = {
      view,
      items: new Map([...otherPages, ...ranks(items.results, "item_id")]),
      neighbours: new Map(isStranger(basis) ? [] : ranks(neighbours.results, "other_id")),
    };
  }
  return items.model_id;
}

/** The fields that say whom a request is about. Clicks go as its `events`, which are never stored. */
function whoFields({ user, person, clicks }) {
  const fields = {
    watched: model.isRatings ? { rating: model.summary.highest } : {},
    disliked: model.dislike,
  };
  const seen = (person?.events ?? []).map((id) => ({ action: "watched", id }));
  const done = [...seen, ...clicks].filter(({ action }) => fields[action]);
  const start = Date.now() - 1000 * done.length; // Only times give an order, so they lie a second apart.
  const events = done.map(({ action, id }, at) => ({
    item_id: id,
    time: new Date(start + 1000 * at),
    ...fields[action],
  }));
  const given = events.length ? { events } : {};
  return user ? { user_id: user, ...given } : { person: { ...person, ...given } };
}

function showSubject({ user, person, clicks }, basis, unmatched = []) {
  const passedOver = unmatched.filter((text) => !text.startsWith("user "));
  const isUnknown = passedOver.length < unmatched.length;
  const nothing = `Nothing ${person && passedOver.length ? "usable " : ""}is known about them`;
  let known = EVIDENCE[basis] ? `Known by ${EVIDENCE[basis]}.` : "";
  if (isStranger(basis))
    known = clicks.length ? `${nothing} but your clicks.` : `${nothing}, so this is what any visitor gets.`;
  $("name").replaceChildren(...(user ? ["User ", named(user)] : ["A newcomer"]));
  $("basis").textContent = known;
  $("unmatched").textContent = [
    isUnknown && "The data has no user with this id.",
    passedOver.length && `Not in the data, and passed over: ${passedOver.join("; ")}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function showItems({ offset, rules }, { results, error }, who, markOf, slide) {
  const rows = results.map((row) => {
    const why = explanation({ ...who, item_id: row.item_id }, row.title ?? row.item_id);
    return itemRow({ ...row, id: row.item_id, why, mark: markOf("items", row.item_id, row.rank) });
  });
  const none = offset
    ? "There are no more items."
    : rules.where
      ? "No item that they have not seen meets the rules."
      : "No item is left to show.";
  replaceItems(error ? note("Mend or clear the rule above to see the list.") : listOf(rows, none), slide);
  $("items-note").textContent = model.isRatings
    ? "By predicted rating. Like one and see the list change. Nothing is stored."
    : "Best first. Watch one and see the list change. Nothing is stored.";
  $("pages").hidden = !offset && results.length < PAGE;
  $("ranks").textContent = results.length ? `${offset + 1} to ${offset + results.length}` : "";
  $("previous").disabled = !offset;
  $("next").disabled = results.length < PAGE;
}

/** Put a new list in place of the old. The focus keeps its place, and with `slide`, rows slide to theirs. */
function replaceItems(list, slide) {
  const rowsNow = () => [...$("items").querySelectorAll("[data-id]")];
  const focused = document.activeElement;
  const place = rowsNow().findIndex((row) => row.contains(focused));
  const tops = new Map(rowsNow().map((row) => [row.dataset.id, row.offsetTop]));
  $("items").replaceChildren(list);
  if (place >= 0) {
    const buttons = [...(rowsNow()[place]?.querySelectorAll("button") ?? [])];
    (buttons.find((one) => one.className === focused.className) ?? $("items-heading")).focus({
      preventScroll: true,
    });
  }
  if (!slide || matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  for (const row of rowsNow()) {
    const top = tops.get(row.dataset.id);
    row.animate(
      top === undefined ? { opacity: [0, 1] } : { translate: [`0 ${top - row.offsetTop}px`, "0 0"] },
      SLIDE,
    );
  }
}

function showClicks(clicks, titles) {
  const rows = clicks.map(({ action, id }) => {
    const name = titles.get(id) ?? id;
    const text = element("span", { className: "text" }, element("span", { className: "label" }, named(name)));
    const remove = button("link", "Undo", () => removeClick(id), { ariaLabel: `Undo: ${name}` });
    return element(
      "li",
      { className: "line" },
      element("span", { className: `mark ${action}` }, actionName(action)),
      text,
      remove,
    );
  });
  $("clicks").replaceChildren(...rows);
  $("any-item-id").labels[0].textContent = `Add any item as ${actionName("watched").toLowerCase()}`;
}

/** Say what was done since the `earlier` view, if there is one, and what that did to the list. */
function showChange({ clicks }, earlier, titles) {
  $("changed").replaceChildren();
  if (!earlier) return;
  const last = clicks.at(-1);
  const isClick = last && !earlier.clicks.some((one) => isSame(one, last, "id", "action"));
  let cause = [isSame({ clicks }, earlier, "clicks") ? "The rules changed" : "Undone"];
  if (isClick) cause = [`${actionName(last.action)} `, named(titles.get(last.id) ?? last.id)];
  const count = (selector) => $("items").querySelectorAll(selector).length;
  const [added, moved] = [count(".mark.new"), count(".mark.up, .mark.down")];
  $("changed").append(
    ...cause,
    added || moved ? `: ${added} new in the list, ${moved} moved.` : ": nothing in the list moved.",
  );
  $("undo").hidden = !isClick;
}

function showNeighbours({ results, error }, who, markOf) {
  const rows = results.map(({ other_id: id, similarity, rank }) => ({
    label: userLink(id),
    value: similarity,
    mark: markOf("neighbours", id, rank),
    why: explanation({ ...who, other_id: id }, id),
  }));
  $("neighbours").replaceChildren(error ? problem(error, () => go({})) : listOf(bars(rows)));
}

function itemOfInterest(row) {
  return row.item_id ?? (model.summary.profile === "item" ? row.tag : null);
}

function showInterests({ results, error }, basis, titles) {
  const rows = results
    .map((row) => ({
      label: titles.get(itemOfInterest(row)) ?? row.tag ?? row.item_id,
      detail: row.part,
      value: row.weight ?? row.lift,
    }))
    .filter(({ label }) => label);
  const source = basis === "recent" ? "Measured from recent events." : "Predicted from similar users.";
  $("interests-note").textContent = model.isRatings
    ? "How far each part of their taste lifts a rating."
    : source;
  $("interests").replaceChildren(error ? problem(error, () => go({})) : listOf(bars(rows)));
}

function watch(id) {
  $("any-item-id").value = "";
  if (id) addClick("watched", id);
}

new Suggestions($("any-item-id"), "items", ({ id }) => watch(id));
onSubmit("any-item", () => watch($("any-item-id").value.trim()));
$("undo").onclick = () => {
  $("dismiss").focus(); // Undo itself is about to go.
  removeClick(currentView().clicks.at(-1)?.id);
};
$("dismiss").onclick = () => {
  $("changed").replaceChildren();
  $("items-heading").focus({ preventScroll: true });
};
$("previous").onclick = () => go({ offset: Math.max(drawn.view.offset - PAGE, 0) });
$("next").onclick = () => go({ offset: drawn.view.offset + PAGE });

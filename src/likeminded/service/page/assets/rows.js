// The lists of items, users and figures, and the explanations that open under their rows.

import { addClick, go, goTo } from "./address.js";
import { button, element, fill, named, note } from "./dom.js";
import { ask, model } from "./service.js";

const MAIN_REASONS = 4;

/** What a click is called. A ratings model learns nothing from a view, so there it is the highest rating. */
export function actionName(action) {
  return action === "disliked" ? "Disliked" : model.isRatings ? "Liked" : "Watched";
}

/** A list of these rows, or a note that there are none. */
export function listOf(rows, ifEmpty = "Nothing to show.") {
  return rows.length ? element("ol", {}, ...rows) : note(ifEmpty);
}

/** Lines with a bar each, scaled to the largest value. `detail`, `mark` and `why` are optional. */
export function bars(rows) {
  const largest = Math.max(...rows.map(({ value }) => Math.abs(value))) || 1;
  return rows.map(({ label, detail, value, mark, why }) => {
    const filled = element("span", { className: value < 0 ? "negative" : "" });
    filled.style.width = `${(100 * Math.abs(value)) / largest}%`;
    const text = element("span", { className: "text" }, element("span", { className: "label" }, label), mark);
    if (detail) text.append(element("small", {}, detail));
    const bar = element("span", { className: "bar" }, filled);
    const line = element("div", { className: "line" }, text, bar, figure(value), why?.toggle);
    return element("li", {}, line, why?.box);
  });
}

/** An item with all that can be done with it. `reason`, `mark` and `why` are optional. */
export function itemRow({ id, title, rank, score, reason, mark, why }) {
  const name = title ?? id;
  const action = (className, label, act) => button(className, label, act, { ariaLabel: `${label}: ${name}` });
  const label = element("span", { className: "label" }, named(name));
  const text = element(
    "div",
    { className: "text" },
    label,
    mark,
    element("small", { className: "reason" }, reason),
  );
  const links = [why?.toggle, !model.isRatings && action("link related", "Related", () => go({ item: id }))];
  const actions = element(
    "div",
    { className: "actions" },
    action("watch", model.isRatings ? "Like" : "Watch", () => addClick("watched", id)),
    model.dislike && action("dislike", "Dislike", () => addClick("disliked", id)),
    ...links,
  );
  const place = element("span", { className: "rank" }, String(rank));
  const row = element(
    "li",
    {},
    element("div", { className: "line item" }, place, text, figure(score), actions),
    why?.box,
  );
  row.dataset.id = id;
  return row;
}

export function userLink(user) {
  return button("link user", named(user), () => goTo({ user }), { title: "Show this user" });
}

/** How a row's rank has changed. `before` is undefined for one that was not listed. */
export function moveMark(rank, before) {
  if (before === rank) return null;
  if (before === undefined) return element("span", { className: "mark new" }, "new");
  const way = rank < before ? "up" : "down";
  return element("span", { className: `mark ${way}` }, `${way} ${Math.abs(rank - before)}`);
}

/** A button, and the box that it opens with the parts of a score. They are asked for when it is opened. */
export function explanation(question, name) {
  const box = element("div", { className: "why", hidden: true });
  const onclick = () => {
    toggle.ariaExpanded = box.hidden;
    box.hidden = !box.hidden;
    if (!box.hidden && box.ariaBusy !== "true" && !box.querySelector("ol")) fill(box, () => parts(question));
  };
  const toggle = button("link explain", "Why?", onclick, { ariaExpanded: false, ariaLabel: `Why? ${name}` });
  return { toggle, box };
}

async function parts(question) {
  if (model.isRatings) {
    const [row] = (await ask("predict", question)).results;
    return [
      listOf(bars(["baseline", "individual", "shared"].map((label) => ({ label, value: row[label] })))),
    ];
  }
  const { results } = await ask("explain", question);
  const main = bars(
    results.map(({ reason, detail, contribution }) => ({ label: reason, detail, value: contribution })),
  );
  const rest = main.splice(MAIN_REASONS);
  const more = element("details", {}, element("summary", {}, `${rest.length} more`), listOf(rest));
  return rest.length ? [listOf(main), more] : [listOf(main)];
}

function figure(value) {
  return element("span", { className: "figure" }, value.toFixed(3).replace("-0.000", "0.000"));
}

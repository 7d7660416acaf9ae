// The two forms that say whom the page is about: a user, or a newcomer.

import { LISTS, currentView, goTo } from "./address.js";
import { $, button, element, named, onSubmit, setFault } from "./dom.js";
import { model, titlesOf } from "./service.js";
import { IdList, Suggestions } from "./suggestions.js";

/** What is known of a user of each basis, from the most to the least. */
export const EVIDENCE = {
  recent: "recent events",
  past: "older events",
  circle: "links or groups",
  attributes: "attributes",
  none: "only an id",
};
const MOST_CATEGORIES = 1000;

const tabs = document.querySelectorAll(".tabs button");
const idLists = new Map([...LISTS].map(([name, kind]) => [name, new IdList($(name), kind)]));
const attributeInputs = () => [...$("attributes").querySelectorAll("input")];
const lastAsked = {}; // By form, so that a change of tab loses nothing.
let filledWith;

/** A user of each basis, starting with the best known. */
export function examples() {
  return Object.keys(EVIDENCE).flatMap((basis) => model.examples.filter((one) => one.basis === basis));
}

/** Give the forms the fields that this model has. */
export function buildWho() {
  $("attributes").replaceChildren(...(model.isRatings ? [] : model.attributes.map(attributeField)));
  $("groups").parentElement.hidden = !model.hasGroups;
  $("examples").replaceChildren("Or try", ...examples().map(exampleChip));
  filledWith = undefined;
}

/** Show the view's form. What has been typed there stays, unless the view is about someone else. */
export function showWho({ form, user, person, clicks }) {
  for (const tab of tabs) {
    tab.ariaPressed = tab.dataset.form === form;
    $(tab.dataset.form).hidden = tab.dataset.form !== form;
  }
  lastAsked[form] = { user, person, clicks };
  setFault("user-id");
  const who = JSON.stringify([form, user, person]);
  if (who === filledWith) return;
  filledWith = who;
  if (form === "user") $("user-id").value = user ?? "";
  else if (person) showPerson(person, who);
}

async function showPerson(person, who) {
  const facts = new Map(Object.entries(person));
  for (const input of attributeInputs()) input.value = facts.get(input.dataset.attribute) ?? "";
  for (const [name, list] of idLists) list.show((facts.get(name) ?? []).map((id) => [id]));
  const titles = await titlesOf(person.events ?? []);
  if (who === filledWith) idLists.get("events").retitle(titles);
}

function exampleChip({ user_id: user, basis }) {
  const chip = button("chip", named(user), () => goTo({ user }));
  chip.append(element("small", {}, `· ${EVIDENCE[basis]}`));
  return chip;
}

function attributeField({ name, categories }, at) {
  const input = element("input", { id: `attribute-${at}`, autocomplete: "off" });
  const field = element("div", { className: "field" }, element("label", { htmlFor: input.id }, name), input);
  input.dataset.attribute = name;
  if (categories) {
    const options = categories.slice(0, MOST_CATEGORIES).map((value) => element("option", { value }));
    field.append(element("datalist", { id: `categories-${at}` }, ...options));
    input.setAttribute("list", `categories-${at}`);
  }
  return field;
}

function described() {
  const attributes = attributeInputs().map((input) => [input.dataset.attribute, input.value.trim()]);
  const lists = [...idLists].map(([name, list]) => [name, list.ids]);
  return Object.fromEntries([...attributes, ...lists].filter(([, given]) => given.length));
}

new Suggestions($("user-id"), "users", ({ id }) => {
  $("user-id").value = id;
  goTo({ user: id });
});
onSubmit("user", () => {
  const user = $("user-id").value.trim();
  if (user) return goTo({ user });
  setFault("user-id", "Type a user's id, or try one of the examples.");
  $("user-id").focus();
});
onSubmit("newcomer", () => goTo({ person: described() }));
for (const tab of tabs) {
  const { form } = tab.dataset;
  tab.onclick = () => form === currentView().form || goTo({ ...lastAsked[form], form });
}

// The form for `where`, `max_per` and `explore`. The service alone judges a rule.

import { RULES, go } from "./address.js";
import { $, button, element, onSubmit, setFault } from "./dom.js";
import { model } from "./service.js";

const FIELDS = ["where", "max_per", "explore"]; // Of a request. `per` is the column of `max_per`.
const KINDS = ["category", "flag", "number", "tags", "date", "text"]; // Of columns, in the order shown.
let filledWith;

/** Give the form this model's columns, and hide the rules that it cannot follow. */
export function buildRules() {
  const columns = model.item_columns.toSorted(
    (one, other) => KINDS.indexOf(one.kind) - KINDS.indexOf(other.kind),
  );
  const example = columns.find((column) => column.example != null);
  const groupings = columns.filter(({ kind }) => kind !== "text" && kind !== "tags");
  $("columns").replaceChildren("Columns", ...columns.map(columnChip));
  $("per").replaceChildren(...groupings.map(({ name }) => element("option", { value: name }, name)));
  $("where").placeholder = example ? `SQL, such as ${condition(example)}` : "A condition in SQL";
  $("max_per").closest(".field").hidden = !groupings.length;
  $("explore").closest(".field").hidden = model.isRatings;
  filledWith = undefined;
}

/** Show the view's rules. What has been typed stays, unless they have changed. */
export function showRules({ rules }) {
  if (JSON.stringify(rules) === filledWith) return;
  filledWith = JSON.stringify(rules);
  for (const name of FIELDS) $(name).value = rules[name];
  if (rules.per) $("per").value = rules.per;
  const { where, max_per: most, per, explore } = rules;
  const inUse = [where, most && `at most ${most} for each ${per}`, explore && `explore ${explore}`];
  $("rules-in-use").replaceChildren(...inUse.filter(Boolean).map((text) => element("code", {}, text)));
}

/** The rules as fields of a request. */
export function ruleFields({ where, max_per: most, per, explore }) {
  return {
    ...(where && { where }),
    ...(most && { max_per: { [per]: asNumber(most) } }),
    ...(explore && !model.isRatings && { explore: asNumber(explore) }),
  };
}

/** Show an error beside its rule, and clear those of the others. Returns whether it is a rule's. */
export function showRuleFault(error) {
  const atFault = FIELDS.find((name) => name === error?.field?.split(".")[0]);
  for (const name of FIELDS) setFault(name, name === atFault ? error.message : "");
  if (!atFault) return false;
  $(atFault).closest(".field").hidden = false; // A link may hold any rule.
  $("rules-box").open = true;
  return true;
}

const asNumber = (text) => (Number.isFinite(Number(text)) ? Number(text) : text);
const quoted = (text, mark) => mark + text.replaceAll(mark, mark + mark) + mark;

/** A condition on a column, to be edited. Without an example of its values, it is only the column's name. */
function condition({ name, kind, example }) {
  const column = /^[a-z_][a-z\d_]*$/.test(name) ? name : quoted(name, '"');
  if (example == null) return `${column} `;
  const value = typeof example === "string" ? quoted(example, "'") : example;
  if (kind === "tags") return `${value} IN ${column}`;
  return `${column} ${kind === "number" || kind === "date" ? ">=" : "="} ${value}`;
}

function columnChip(column) {
  const chip = button("chip", column.name, () => {
    const before = $("where").value.trim();
    const joint = /(^|\(|\b(and|or|not))$/i.test(before) ? "" : " AND";
    $("where").value = `${before}${joint} ${condition(column)}`.trimStart();
    $("where").focus();
  });
  if (column.kind !== column.name) chip.append(element("small", {}, column.kind));
  return chip;
}

function apply() {
  const rules = Object.fromEntries(RULES.map((name) => [name, $(name).value.trim()]));
  go({ rules: { ...rules, per: rules.max_per && rules.per }, offset: 0 });
}

onSubmit("rules", apply);
$("clear-rules").onclick = () => {
  $("rules").reset();
  apply();
};

// Builds elements. Strings always become text nodes, so nothing from a device or a user can become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) =>
  children.flat(3).filter((child) => child != null && child !== false && child !== "");

/** `h("td.number.wide", {title: "x"}, ...children)`; the attributes may be left out. */
const builder =
  (create) =>
  (selector, ...rest) => {
    const [tag, ...classes] = selector.split(".");
    const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
    return fill(create(tag), { class: classes.join(" ") || null, ...attributes }, rest);
  };

export const h = builder((tag) => document.createElement(tag));
export const svg = builder((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

/** Changes only what differs, so that focus, selection and a click under way survive. Listeners do not move. */
export function update(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  wanted.forEach((next, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(next);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (old instanceof Text) old.data === next.data || (old.data = next.data);
    else if (!old.isEqualNode(next)) {
      for (const name of old.getAttributeNames()) next.hasAttribute(name) || old.removeAttribute(name);
      for (const { name, value } of next.attributes)
        old.getAttribute(name) === value || old.setAttribute(name, value);
      update(old, ...next.childNodes);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

export const card = (title, ...children) => h("section.card", h("h2", title), ...children);

export function table(headings, rows, whenEmpty) {
  if (!rows.length) return h("p.quiet", whenEmpty);
  const body = rows.map((cells) =>
    h(
      "tr",
      cells.map((cell) => h("td", [cell])),
    ),
  );
  return h(
    "div.scrolls",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          headings.map((text) => h("th", text)),
        ),
      ),
      h("tbody", body),
    ),
  );
}

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(Boolean).map(([term, value]) => h("div", h("dt", term), h("dd", [value]))),
  );

export const field = (label, input) => h("label.field", h("span", label), input);

/** `submit` gets the form's data and the button that was pressed. What it returns or throws is shown. */
export function form(submit, ...children) {
  const outcome = h("p.outcome", { role: "status" });
  const onsubmit = async (event) => {
    event.preventDefault();
    const button = event.submitter;
    const data = new FormData(event.target);
    button.disabled = true;
    try {
      outcome.textContent = (await submit(data, button)) ?? "";
      outcome.classList.remove("failed");
    } catch (error) {
      outcome.textContent = error.message;
      outcome.classList.add("failed");
    }
    button.disabled = false;
  };
  return h("form", { onsubmit }, ...children, outcome);
}

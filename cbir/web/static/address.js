// Where the user is. The address holds the query and its options, and the history entry how far down the page was.

export const FILTERS = ["within", "after", "before", "where"];

const CARRIED = [...FILTERS, "verified"];
const SETTLING_MS = 200; // browsers limit how often an entry may be rewritten

let noting;

export const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const pick = (object, names) => Object.fromEntries(names.map((name) => [name, object[name]]));

export const encoded = (parts) => String(new URLSearchParams(Object.entries(parts).filter(([, value]) => value)));

const hashOf = (parts) => `#${encoded(parts).replaceAll("%2C", ",")}`;

/** Of another query, with the present filters. */
export const linkTo = (query) => hashOf({ ...query, ...pick(address(), CARRIED) });

/** How many cards were shown, and where the page was scrolled to. */
export const place = () => history.state ?? {};

export const notePlace = (changes) => history.replaceState({ ...place(), ...changes }, "");

export function go(hash) {
  notePlace({ scroll: scrollY });
  location.hash = hash;
}

export const change = (parts) => go(hashOf({ ...address(), ...parts }));

/** As `change`, with no new step for Back to undo. */
export function amend(parts) {
  history.replaceState({ scroll: scrollY }, "", hashOf({ ...address(), ...parts }));
  dispatchEvent(new Event("amend"));
}

/** While a view loads, its height changes under the user, and that is no scrolling of theirs. */
export function noteScrolling(isLoading) {
  addEventListener("scroll", () => {
    clearTimeout(noting);
    if (!isLoading()) noting = setTimeout(() => notePlace({ scroll: scrollY }), SETTLING_MS);
  });
  addEventListener("click", ({ target }) => target.closest("a") && !isLoading() && notePlace({ scroll: scrollY }));
  addEventListener("popstate", () => clearTimeout(noting));
  history.scrollRestoration = "manual";
}

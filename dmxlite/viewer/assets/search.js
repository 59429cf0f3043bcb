// Text matching for every filter.

/** The key by which the engine compares names: trimmed, lower case, NFC. */
const foldText = (text) => text.trim().toLowerCase().normalize("NFC");

/** Return a predicate that tests whether a text, exact or as displayed, contains `query`. */
function createMatcher(query) {
  const key = foldText(query);
  return (text) => !key || foldText(text).includes(key) || foldText(abbreviateEdges(text)).includes(key);
}

/**
 * Return, per comma-separated term of `query`, a mask of the `items` that contain it.
 * A comma belongs to a term if some item contains the term with that comma.
 */
function matchItems(query, items) {
  const [parts, masks] = [query.split(","), []];
  for (let start = 0, end; start < parts.length; start = end) {
    for (end = parts.length; ; end--) {
      const term = parts.slice(start, end).join(",");
      const mask = items.map(createMatcher(term));
      if (end > start + 1 && !mask.includes(true)) continue;
      if (term.trim()) masks.push(mask);
      break;
    }
  }
  return masks;
}

const createNoMatchState = (noun, query) =>
  createEmptyState(query ? `No ${noun} matches “${query}”.` : `No ${noun} matches the filters.`);

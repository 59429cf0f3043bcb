// The open tab and the selections in each tab, stored in the URL's fragment as #tab=Tree&Tree.Target=Age.

const fragment = new URLSearchParams(location.hash.slice(1));

/** The title of the open tab, which scopes the keys of the controls created in it. */
let activeTabTitle;

function writeFragment(key, value) {
  if (value === "") fragment.delete(key);
  else fragment.set(key, value);
  try {
    history.replaceState(null, "", `#${fragment}`);
  } catch (error) {
    // A notebook's sandboxed frame has no URL of its own, and Safari limits the rate of updates.
    if (error.name !== "SecurityError") throw error;
  }
}

/** Return {get, set} for the selection `name` of the open tab. `get` returns null if it is not set. */
function bindSelection(name) {
  const key = `${activeTabTitle}.${name}`;
  return { get: () => fragment.get(key), set: (value) => writeFragment(key, value) };
}

addEventListener("hashchange", () => location.reload());

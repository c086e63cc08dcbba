// An update builds parts of the page anew. This carries the reader's place, selection and focus over to them.

// Return a function that finds an element's successor: the same kind of element, with the same text if there is one.
function successorOf(old) {
  const home = old.closest("[id]");
  if (!home) return () => null;
  const [kind, text] = [old.tagName, old.textContent];
  const place = [...home.querySelectorAll(kind)].indexOf(old);
  return () => {
    if (old.isConnected) return old;
    const alike = [...($(home.id)?.querySelectorAll(kind) ?? [])];
    return alike[place]?.textContent === text ? alike[place] : alike.find((each) => each.textContent === text) ?? alike[place];
  };
}

function keptSelection() {
  const selection = getSelection();
  if (selection.isCollapsed) return () => {};
  const ends = [[selection.anchorNode, selection.anchorOffset], [selection.focusNode, selection.focusOffset]].map(([node, offset]) => {
    const parent = node.nodeType === Node.TEXT_NODE ? node.parentElement : node;
    const [find, child] = [successorOf(parent), [...parent.childNodes].indexOf(node)];
    return () => {
      const now = child < 0 ? find() : find()?.childNodes[child];
      return now && [now, Math.min(offset, now.length ?? now.childNodes.length)];
    };
  });
  return () => {
    const [anchor, focus] = ends.map((find) => find());
    if (anchor && focus) selection.setBaseAndExtent(...anchor, ...focus);
  };
}

function keepingThePlace(rebuild) {
  const landmark = [...document.querySelectorAll("header, section")].find((each) => each.getBoundingClientRect().bottom > 100);
  const top = landmark?.getBoundingClientRect().top;
  const frames = [...document.querySelectorAll(".scroll")].map((frame) => [frame, frame.scrollLeft, frame.scrollTop]);
  const folds = [...document.querySelectorAll("summary")].map((summary) => [successorOf(summary), summary.parentNode.open]);
  const findFocused = successorOf(document.activeElement);
  const restoreSelection = keptSelection();
  rebuild();
  for (const [find, isOpen] of folds) find()?.parentNode.toggleAttribute("open", isOpen);
  for (const [frame, ...corner] of frames) frame.scrollTo(...corner);
  if (findFocused() !== document.activeElement) findFocused()?.focus({ preventScroll: true });
  restoreSelection();
  if (landmark && !landmark.hidden && scrollY) scrollBy(0, landmark.getBoundingClientRect().top - top);
}

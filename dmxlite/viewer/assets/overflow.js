// Marks each scroll container that hides content, so that CSS draws a shadow and the keyboard can scroll it.

let isOverflowUpdatePending = false;

function updateOverflowCues() {
  isOverflowUpdatePending = false;
  const containers = [...document.querySelectorAll("main:not([hidden]), main:not([hidden]) .scroll")];
  // Measure everything before any write, so that layout is computed once.
  const measurements = containers.map((container) => {
    const hiddenPixels = {
      left: container.scrollLeft,
      right: container.scrollWidth - container.clientWidth - container.scrollLeft,
      top: container.scrollTop,
      bottom: container.scrollHeight - container.clientHeight - container.scrollTop,
    };
    return Object.keys(hiddenPixels).filter((side) => hiddenPixels[side] > 1);
  });
  containers.forEach((container, index) => {
    container.dataset.overflow = measurements[index].join(" ");
    if (measurements[index].length) container.tabIndex = 0;
    else container.removeAttribute("tabindex");
  });
}

function scheduleOverflowUpdate() {
  if (!isOverflowUpdatePending) requestAnimationFrame(updateOverflowCues);
  isOverflowUpdatePending = true;
}

new MutationObserver(scheduleOverflowUpdate).observe(document.body, {
  subtree: true,
  childList: true,
  attributeFilter: ["hidden", "open"],
});
addEventListener("resize", scheduleOverflowUpdate);
addEventListener("scroll", scheduleOverflowUpdate, { capture: true });

// The list of runs: ticking runs to compare them, and starting a simulation.
{
  rankscope.each("[data-needs-script]", (element) => (element.hidden = false));

  // Newer runs may push a ticked one off the page, so the ticks are kept here.
  rankscope.each("[data-ticked]", (bar) => {
    const ticked = new Map(), link = bar.querySelector("a");
    const boxes = () => document.querySelectorAll(".runs .tick input");
    const note = (box) => (box.checked ? ticked.set(box.value, box.closest("tr").querySelector("time").dateTime) : ticked.delete(box.value));
    const show = () => {
      for (const box of boxes()) box.checked = ticked.has(box.value);
      // The others are compared with the first, so that is the oldest.
      const ids = [...ticked.keys()].sort((one, other) => Date.parse(ticked.get(one)) - Date.parse(ticked.get(other)));
      bar.hidden = !ids.length;
      link.hidden = ids.length < 2;
      link.href = `${bar.dataset.ticked}?runs=${ids.join(",")}`;
      const status = bar.querySelector("[role=status]"), text = ids.length < 2 ? "Tick another run to compare them" : `${ids.length} runs ticked`;
      if (status.textContent !== text) status.textContent = text;
    };
    document.addEventListener("change", ({ target }) => target.matches(".runs .tick input") && (note(target), show()));
    // Enter in a box saves tabbing past every row to the bar.
    document.addEventListener("keydown", ({ key, target }) => key === "Enter" && target.matches(".runs .tick input") && !link.hidden && link.click());
    document.addEventListener("rankscope:updated", show);
    addEventListener("pageshow", () => (boxes().forEach(note), show())); // the browser restores ticks on going back
    bar.querySelector("button").addEventListener("click", () => {
      document.querySelector(".runs :checked")?.focus({ preventScroll: true });
      ticked.clear();
      show();
    });
  });

  rankscope.each("button[aria-controls=simulate]", (button) => {
    const form = document.getElementById("simulate");
    const setOpen = (isOpen) => {
      form.hidden = !isOpen;
      button.ariaExpanded = isOpen;
      (isOpen ? form.elements.scenario : button).focus();
    };
    button.addEventListener("click", () => setOpen(form.hidden));
    form.addEventListener("keydown", ({ key }) => key === "Escape" && setOpen(false));
  });

  const knobsIn = (text) =>
    Object.fromEntries(
      text.split(/\s+/).filter(Boolean).map((pair) => {
        const [, key, value] = pair.match(/^([^=]+)=(.*)$/) ?? [];
        if (!key) throw new Error(`Knobs: write “${pair}” as KEY=VALUE, with no space around the =.`);
        return [key, value];
      }),
    );

  // Numbers go as they were typed: the server says what is wrong with them.
  rankscope.each("form[data-simulate]", (form) => {
    const alert = form.querySelector("[role=alert]");
    let isSending = false;
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      if (isSending) return;
      isSending = alert.hidden = true;
      try {
        const filled = [...new FormData(form)].map(([key, value]) => [key, value.trim()]).filter(([, value]) => value);
        const { name, workload, set = "", ...simulate } = Object.fromEntries(filled);
        const body = { name: name ?? `${simulate.scenario}, seed ${simulate.seed ?? 0}`, workload, simulate: { ...simulate, set: knobsIn(set) } };
        const { id } = await rankscope.send("POST", form.action, body);
        location.assign(form.dataset.simulate + id);
      } catch (error) {
        alert.textContent = error instanceof TypeError ? "The server does not answer." : error.message.replace(/(^|; )simulate\./g, "$1");
        isSending = alert.hidden = false;
      }
    });
    addEventListener("pageshow", () => (isSending = false));
  });
}

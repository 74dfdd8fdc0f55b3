// Pinning a baseline, and choosing runs to compare.
{
  const showPanelAnew = async () => {
    const response = await fetch(location.href, { headers: { Accept: "text/html" } });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("deltas");
    if (!fresh) return location.reload();
    document.getElementById("deltas").replaceWith(fresh);
    document.dispatchEvent(new Event("rankscope:updated"));
    fresh.querySelector("[data-pin]")?.focus();
  };

  rankscope.each("[data-pin]", (button) => {
    let isSending = false; // a disabled button would lose the focus
    button.addEventListener("click", async () => {
      if (isSending) return;
      isSending = true;
      const { pin, run } = button.dataset;
      try {
        const { summary } = await (run ? rankscope.send("PUT", pin, { run_id: run }) : rankscope.send("DELETE", pin));
        rankscope.say(summary);
        await showPanelAnew();
      } catch (error) {
        rankscope.say(error.message);
      }
      isSending = false;
    });
  });

  rankscope.each("form[data-choose]", (form) => {
    const least = Number(form.dataset.choose), most = Number(form.dataset.most);
    const ticked = new Set(); // in the order of ticking, since the first is the baseline
    const review = () => {
      for (const box of form.querySelectorAll("[type=checkbox]")) box.checked ? ticked.add(box.value) : ticked.delete(box.value);
      const advice = ticked.size < least ? `Tick ${least - ticked.size} more` : ticked.size > most ? `Untick ${ticked.size - most}` : "";
      form.querySelector("button").disabled = Boolean(advice);
      form.querySelector("[role=status]").textContent = advice || `${ticked.size} ticked`;
    };
    form.addEventListener("change", review);
    addEventListener("pageshow", review); // going back restores the ticks
    review();
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      const kept = [...form.querySelectorAll("[type=hidden]")].map((input) => input.value);
      location.assign(`${form.action}?runs=${[...kept, ...ticked].join(",")}`);
    });
  });
}

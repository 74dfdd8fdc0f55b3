// Plays a ring collective. It first sums each chunk around the ring, and then hands each finished chunk around.
// Places count along the ring, and place p finishes chunk p.
{
  const STEP_MS = 900;
  const lessMotion = matchMedia("(prefers-reduced-motion: reduce)");
  const shown = (number) => number.toLocaleString("en");

  const ringOf = (ranks, reducing) => {
    const around = (place) => ((place % ranks) + ranks) % ranks;
    return {
      sent: (place, step) => around(place - step + (reducing ? 0 : 1)),
      before: (place) => around(place - 1),
      // The share of the finished chunk that a place holds after a step.
      held(place, chunk, step) {
        if (step >= reducing && around(place - chunk) <= step - reducing) return 1;
        const hops = around(place - chunk - 1);
        return reducing ? (hops <= step ? hops + 1 : 1) / ranks : 0;
      },
      told: (step) =>
        step <= reducing
          ? `Each rank sends a chunk to the next, which adds its own: a sum of ${shown(step + 1)} of ${shown(ranks)} ranks.`
          : `Each rank passes a finished chunk on, and then has ${shown(step - reducing + 1)} of ${shown(ranks)}.`,
    };
  };

  const fillGrid = (grid, seats) => {
    grid.style.setProperty("--chunks", seats.length);
    return seats.map((seat) => {
      const cells = seats.map(() => document.createElement("i"));
      grid.append(Object.assign(document.createElement("span"), { textContent: seat.dataset.seat }), ...cells);
      return cells;
    });
  };

  rankscope.each("[data-ring]", (player) => {
    const all = (selector) => [...player.querySelectorAll(selector)];
    const [slider, play, caption, grid] = ["input", "[data-play]", "[data-caption]", "[data-holdings]"].map((it) => all(it)[0]);
    const ring = ringOf(Number(player.dataset.ranks), Number(player.dataset.reducing));
    const rows = grid ? fillGrid(grid, all("[data-seat]")) : [];
    const last = Number(slider.max);
    let timer = null;

    const show = (wanted, moves) => {
      slider.value = wanted;
      const step = slider.valueAsNumber;
      const name = `Step ${shown(step)} of ${shown(last)}`;
      slider.setAttribute("aria-valuetext", name);
      caption.replaceChildren(Object.assign(document.createElement("strong"), { textContent: `${name}.` }), ` ${ring.told(step)}`);
      for (const label of all("[data-chunk]")) {
        label.textContent = `#${ring.sent(Number(label.dataset.chunk), step)}`;
        if (moves && label.dataset.from && !lessMotion.matches) {
          label.animate({ translate: [label.dataset.from, "0 0"], opacity: [0, 1] }, { duration: STEP_MS / 2, easing: "ease-out" });
        }
      }
      rows.forEach((cells, place) =>
        cells.forEach((cell, chunk) => {
          cell.style.setProperty("--held", `${100 * ring.held(place, chunk, step)}%`);
          cell.classList.toggle("arrived", chunk === ring.sent(ring.before(place), step));
        }),
      );
    };

    const pause = () => {
      clearInterval(timer);
      timer = null;
      play.textContent = "Play";
      caption.setAttribute("aria-live", "polite");
    };

    play.addEventListener("click", () => {
      if (timer) return pause();
      play.textContent = "Pause";
      caption.setAttribute("aria-live", "off"); // a screen reader could not keep up
      if (slider.valueAsNumber === last) show(1, true);
      timer = setInterval(() => {
        show(slider.valueAsNumber + 1, true);
        if (slider.valueAsNumber === last || !player.isConnected) pause();
      }, STEP_MS);
    });
    for (const button of all("[data-move]")) {
      button.addEventListener("click", () => {
        const by = Number(button.dataset.move);
        pause();
        show(slider.valueAsNumber + by, by > 0 && slider.valueAsNumber < last);
      });
    }
    slider.addEventListener("input", () => {
      pause();
      show(slider.valueAsNumber, false);
    });
    show(1, false);
  });
}

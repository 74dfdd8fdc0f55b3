// Draws each chart once it is near the screen. Plotly is loaded only then, so the answer never waits for it.
{
  let loading;
  const plotly = () =>
    window.Plotly ??
    (loading ??= new Promise((resolve, reject) => {
      const script = Object.assign(document.createElement("script"), { src: rankscope.script.dataset.plotly });
      script.addEventListener("load", () => resolve(window.Plotly));
      script.addEventListener("error", () => reject(new Error("The charts could not be loaded.")));
      document.head.append(script);
    }));

  const themed = (json) => {
    const style = getComputedStyle(document.documentElement);
    const resolve = (key, value) => {
      const variable = /colou?r$/i.test(key) || /^\d+$/.test(key) ? /^var\((--[\w-]+)\)$/.exec(value) : null;
      return (variable && style.getPropertyValue(variable[1]).trim()) || value;
    };
    return JSON.parse(json, (key, value) => (typeof value === "string" ? resolve(key, value) : value));
  };

  const axis = { gridcolor: "var(--line)", linecolor: "var(--line)", zeroline: false, automargin: true, title: { standoff: 8 } };
  const look = JSON.stringify({
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "var(--faint)" },
    colorway: [1, 2, 3, 4, 5].map((number) => `var(--series-${number})`),
    margin: { l: 8, r: 8, t: 8, b: 8 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    hoverlabel: { bgcolor: "var(--panel)", bordercolor: "var(--strong-line)", font: { color: "var(--text)" } },
    xaxis: axis,
    yaxis: axis,
  });

  const draw = async (figure) => {
    const library = await plotly();
    const { traces, layout } = themed(figure.querySelector("script").textContent);
    const options = { displayModeBar: false, responsive: true, showTips: false };
    await library.react(figure.firstElementChild, traces, { template: { layout: themed(look) }, ...layout }, options);
    figure.dataset.drawn = "";
  };

  const nearScreen = new IntersectionObserver(
    (entries) => {
      for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
        nearScreen.unobserve(target);
        draw(target).catch((error) => rankscope.say(error.message));
      }
    },
    { rootMargin: "1500px" },
  );
  rankscope.each("figure.chart", (figure) => nearScreen.observe(figure));
  addEventListener("beforeprint", () => document.querySelectorAll("figure.chart:not([data-drawn])").forEach(draw));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    document.querySelectorAll("figure.chart[data-drawn]").forEach(draw);
  });
}

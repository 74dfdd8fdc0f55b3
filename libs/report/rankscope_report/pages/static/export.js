// On a phone the row of scenarios scrolls, and the present one should be in it.
rankscope.each(".scenarios [aria-current]", (link) => {
  const row = link.parentElement;
  row.scrollLeft = link.offsetLeft - row.offsetLeft - (row.clientWidth - link.offsetWidth) / 2;
});

// The form that goes to a line cannot put that line in the address's fragment.
rankscope.each(".viewer [aria-current]", (line) => location.hash || new URLSearchParams(location.search).has("start") || line.scrollIntoView());

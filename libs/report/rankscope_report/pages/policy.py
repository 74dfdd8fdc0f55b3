"""The Content-Security-Policy of the pages. They quote logs, which anyone could have written."""

from rankscope_report.pages.assets import PLOTLY, SCRIPT, asset

# Plotly writes style attributes and a style element of its own.
_COMMON = "default-src 'none'; img-src data:; base-uri 'none'"
LINKED = f"{_COMMON}; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'; form-action 'self'"
SIGN_IN = f"{_COMMON}; style-src 'unsafe-inline'; form-action 'self'"


def single_file() -> str:
    scripts = " ".join(asset(name).policy_source for name in (SCRIPT, PLOTLY))
    return f"{_COMMON}; script-src {scripts}; style-src 'unsafe-inline'; form-action 'none'"

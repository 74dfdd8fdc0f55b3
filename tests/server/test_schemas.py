"""docs/schemas describes the events and the API. To rewrite it: UPDATE_SCHEMAS=1 pytest tests/server/test_schemas.py"""

import json
import os
import re
from pathlib import Path

import pytest

from rankscope_bundle.sources import find_sources
from rankscope_eventlog import fact_json
from rankscope_ingest.observe import observe
from rankscope_schemas.events import FactsObserved
from tests.labelled import CASES
from tests.stored.surface import MODELS, openapi

FOLDER = Path(__file__).parents[2] / "docs" / "schemas"


def schema_of(model):
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | model.model_json_schema()
    # On the wire, a bulky part may be in a blob instead.
    schema["required"] = [key for key in schema["required"] if key not in getattr(model, "BULKY", ())]
    return schema


@pytest.mark.parametrize("name", [*MODELS, "openapi"])
def test_the_published_schema_is_current(name):
    path, schema = FOLDER / f"{name}.json", schema_of(MODELS[name]) if name in MODELS else openapi()
    if os.environ.get("UPDATE_SCHEMAS"):
        path.write_text(json.dumps(schema, indent=2) + "\n")
    assert json.loads(path.read_text()) == schema, __doc__


def test_no_schema_is_published_for_what_does_not_exist():
    assert {path.stem for path in FOLDER.glob("*.json")} == {*MODELS, "openapi"}


def test_every_fact_of_the_corpus_crosses_the_log_unchanged(tmp_path):
    """Nothing checks a fact's types offline, so a reader's wrong value would fail only on a server."""
    for number, case in enumerate(CASES):
        facts = observe(find_sources([case.write(tmp_path / str(number))])).facts
        sent = FactsObserved(run_id="a", upload="u", facts=facts).model_dump_json()
        assert FactsObserved.model_validate(json.loads(sent)).facts == facts, case.id
        if quickly := fact_json.encode(facts):
            assert json.loads(quickly) == json.loads(sent)["facts"], case.id
            assert fact_json.decode(quickly) == facts, case.id
        else:
            assert re.search('"(NaN|-?Infinity)"', sent), case.id

"""Requests made up from the OpenAPI description. COSFIREDB_FUZZ=2000 gives a long run."""

import os

import hypothesis
import pytest
import schemathesis
from hypothesis import strategies
from schemathesis.checks import not_a_server_error

from cosfiredb_indexer.service import create_app
from tests.service.constants import BEARER, ODD_IDS, TOKEN

EXAMPLES = int(os.environ.get("COSFIREDB_FUZZ", 100))


@pytest.mark.filterwarnings("ignore")
def test_no_request_gives_a_server_error(own_path, listen):
    url = listen(create_app(own_path, token=TOKEN, writable=True))
    schema = schemathesis.openapi.from_url(f"{url}/openapi.json")
    schema.validate()
    modes = schemathesis.GenerationMode
    operations = [one.ok() for one in schema.get_all_operations()]
    cases = [one.as_strategy(generation_mode=mode) for one in operations for mode in modes]
    statuses = set()

    @hypothesis.settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategies.one_of(cases), strategies.sampled_from([None, *ODD_IDS]))
    def attempt(case, stored_id):
        # A made-up id is never found, and would end the request before its other arguments count.
        for given in (case.query, case.body):
            if stored_id and isinstance(given, dict) and "id" in given:
                given["id"] = stored_id
        statuses.add(
            case.call_and_validate(headers=BEARER, checks=[not_a_server_error]).status_code
        )

    attempt()
    assert {200, 400, 422} <= statuses

import pytest
from flask import Flask

from tidings.web.converters import register_converters


@pytest.mark.parametrize(
    ("target", "status"), [("/things/a%2Fb", 200), ("//[%41", 404), ("//elsewhere/things/a%2Fb", 404)]
)
def test_path_segment_is_not_parsed_as_host(target, status):
    app = Flask(__name__)
    register_converters(app)
    app.add_url_rule("/things/<id:id>", view_func=lambda id: id)
    assert app.test_client().get(environ_overrides={"RAW_URI": target}).status_code == status

import gzip
import json
import re
import shutil

from playwright.sync_api import expect

from tests.support.browser import NODE_MODULES
from tests.support.commands import ROOT
from tests.support.installing import run_program
from tests.widget.events import send_messages
from tidings.web.widget import PACKAGE_DIRECTORY

JS_DIRECTORY = ROOT / "clients/js"


def test_the_headless_client_is_under_7_kb_gzipped(service):
    assert len(gzip.compress(service.send_request("GET", "/widget/client.js").content)) < 7000


def test_the_committed_bundles_match_the_sources(tmp_path):
    run_program("node", JS_DIRECTORY / "build.mjs", tmp_path)
    built, committed = (
        {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.js")}
        for directory in (tmp_path, PACKAGE_DIRECTORY)
    )
    stale_names = [name for name in built | committed if built.get(name) != committed.get(name)]
    assert stale_names == [], "run `make widget` and commit the result"


def test_the_build_preserves_string_literals_that_look_like_code(tmp_path):
    literals = ["#fff", "#options", "PAGE_SIZE", "toItem", "a ,\n }", "a: b ; c", "// text", "通知"]
    source_directory = shutil.copytree(JS_DIRECTORY, tmp_path / "js")
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "node_modules").symlink_to(NODE_MODULES)
    with (source_directory / "src/client.js").open("a") as source:
        source.write(f"console.log(JSON.stringify([{', '.join(f'`{text}`' for text in literals)}]));")
    run_program("node", source_directory / "build.mjs", tmp_path / "output")
    assert json.loads(run_program("node", tmp_path / "output/tidings.js")) == literals


def test_the_script_supports_etag_revalidation_and_cors(service):
    first = service.send_request("GET", "/widget/tidings.js")
    conditional = service.send_request(
        "GET", "/widget/tidings.js", headers={"If-None-Match": first.headers["ETag"]}
    )
    assert (first.headers["Cache-Control"], conditional.status_code, conditional.content) == (
        "no-cache",
        304,
        b"",
    )
    assert conditional.headers["Access-Control-Allow-Origin"] == "*"
    uncompressed = service.send_request("GET", "/widget/tidings.js", headers={"Accept-Encoding": "gzip;q=0"})
    assert "Content-Encoding" not in uncompressed.headers
    assert uncompressed.text == first.text
    for path in ("package.json", "index.js", "labels/xx.js", "labels/%2E%2E/index.js"):
        assert service.send_request("GET", f"/widget/{path}").status_code == 404


def test_the_headless_client_loads_without_the_element(host, open_page, inbox, service):
    send_messages(inbox, "Hello")
    host.files["/app.js"] = (
        "text/javascript",
        f"""import {{ TidingsClient }} from "{service.url}/widget/client.js";
        window.client = new TidingsClient({{ server: "{service.url}/", token: "{inbox.token}" }}).start();
        client.subscribe(({{ status, items }}) => document.title = `${{status}} ${{items.map(i => i.body)}}`)""",
    )
    page = open_page(host.add_page(inbox, '<script type="module" src="/app.js"></script>'))
    expect(page).to_have_title("live Hello")
    send_messages(inbox, "Again")
    expect(page).to_have_title("live Again,Hello")
    assert page.evaluate("customElements.get('tidings-inbox')") is None


def test_every_preset_icon_is_defined():
    presets = (ROOT / "app/tidings/catalog/presets").glob("*.toml")
    icon_names = {
        name for preset in presets for name in re.findall(r'^icon = "(.+)"', preset.read_text(), re.M)
    }
    assert icon_names
    assert icon_names <= set(
        re.findall(r'^  "?([\w-]+)"?:', (JS_DIRECTORY / "src/panel/icons.js").read_text(), re.M)
    )

"""Node.js projects that install this repository's packages as their documentation says."""

import subprocess

from tests.support.browser import NODE_MODULES
from tests.support.commands import ROOT, build_environment
from tests.support.pages import Page, run_shell

_TSC_OPTIONS = (
    "--noEmit --strict --module nodenext --target esnext --allowImportingTsExtensions --pretty false"
)


def create_node_project(directory, page_name):
    """Run the page's `npm install` in a new project, which also resolves the repository's dev dependencies."""
    (directory / "node_modules").symlink_to(NODE_MODULES)
    (project := directory / "project").mkdir()
    (project / "package.json").write_text('{"private": true, "type": "module"}')
    script = Page(page_name).get_block("sh", "npm install").replace("/path/to/tidings", str(ROOT))
    run_shell(script, project, build_environment({"npm_config_offline": "true", "npm_config_audit": "false"}))
    return project


def run_tsc(project, *arguments):
    """Return the errors of `tsc --strict`, which are empty if the files compile."""
    argv = [NODE_MODULES / ".bin/tsc", *_TSC_OPTIONS.split(), *arguments]
    result = subprocess.run(argv, cwd=project, capture_output=True, text=True)
    assert bool(result.stdout) == bool(result.returncode), result.stdout + result.stderr
    return result.stdout

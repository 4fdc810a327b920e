"""Checks that the deployment files are consistent, without building an image."""

import re

import yaml

from tests.support.commands import ROOT, read_procfile


def test_docs_show_tested_nginx_file():
    assert (ROOT / "deploy/nginx.conf").read_text() in (ROOT / "docs/deployment.md").read_text()


def test_compose_file_runs_every_procfile_command():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    commands = {name: service["command"] for name, service in services.items() if "build" in service}
    assert commands == read_procfile() | {"web": "tidings web --host 0.0.0.0"}


def test_dockerignore_matches_dockerfile_copies():
    lines = re.findall(r"^COPY ([^-].*) \S+$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    copied = {name for line in lines for name in line.split()}
    assert copied == set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert [name for name in copied if not (ROOT / name).exists()] == []


def test_kubernetes_manifests_run_every_procfile_command_as_the_image_user():
    resources = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
    pods = [resource["spec"]["template"]["spec"] for resource in resources if "template" in resource["spec"]]
    commands = {" ".join(pod["containers"][0]["command"][:2]) for pod in pods}
    assert commands == set((read_procfile() | {"web": "tidings web"}).values())
    for pod in pods:
        assert f"USER {pod['securityContext']['runAsUser']}" in (ROOT / "Dockerfile").read_text()

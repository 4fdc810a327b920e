"""Reads a service's operator pages, metrics and logs."""

import json

import requests
from prometheus_client.parser import text_string_to_metric_families


class Operator:
    def __init__(self, service, url=None):
        self.url = f"{url or service.url}/ops"
        self.login = ("ops", service.env["TIDINGS_OPS_PASSWORD"])

    def send_request(self, method, path, **kwargs):
        return requests.request(method, self.url + path, **{"auth": self.login, "timeout": 30, **kwargs})

    def get_text(self, path, **params):
        response = self.send_request("GET", path, params=params)
        assert response.status_code == 200, response.text
        return response.text

    def get_metric(self, name, **labels):
        """The sum of the samples that have these labels, or None without any."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get_text("/metrics"))
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None


def find_log_lines(service, **fields):
    """The JSON lines in all of its logs that have these fields."""
    complete_text = service.read_logs().rpartition("\n")[0]
    lines = (json.loads(line) for line in complete_text.splitlines() if line.startswith("{"))
    return [line for line in lines if fields.items() <= line.items()]


def publish_by_sql(service, **event):
    """Publish without validation, so that an invalid event is stored. Returns its id after dispatch."""
    [(event_id,)] = service.execute_sql("SELECT tidings.publish(%s::text)", [json.dumps(event)])
    service.wait_for_trace(event_id)
    return event_id

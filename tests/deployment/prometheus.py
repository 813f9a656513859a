"""A real Prometheus, on the configuration and the rules of `deploy/prometheus`."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from ruamel.yaml import YAML

from harness import ROOT, Process, reserved_address, wait_for

CONFIGURATION = ROOT / "deploy/prometheus"


class Prometheus(contextlib.ExitStack):
    """Scrapes each second. `urls` stands in for DNS: it has a URL for each name that the configuration looks up."""

    def __init__(self, urls):
        super().__init__()
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="reach-prometheus-")))
        shutil.copytree(CONFIGURATION, folder, dirs_exist_ok=True)
        config = YAML(typ="safe").load(folder / "prometheus.yml")
        config["global"] |= {"scrape_interval": "1s", "evaluation_interval": "1s"}
        [job] = config["scrape_configs"]
        [discovery] = job.pop("dns_sd_configs")
        job["static_configs"] = [
            {"targets": [urlsplit(urls[name]).netloc], "labels": {"__meta_dns_name": name}}
            for name in discovery["names"]
        ]
        (folder / "prometheus.yml").write_text(json.dumps(config))

        address = self.enter_context(reserved_address())
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
        process = self.enter_context(Process("prometheus", *options, cwd=folder))
        process.wait_for_output("Server is ready")
        self._http = self.enter_context(httpx.Client(base_url=f"http://{address}/api/v1", trust_env=False, timeout=60))
        wait_for(lambda: len(self.query("up == 1")) == len(discovery["names"]), timeout=120, every=0.5)

    def query(self, expression):
        """The labels of each series that has a number now."""
        series = self._get("query", query=expression)["result"]
        return [each["metric"] for each in series if each["value"][1] != "NaN"]

    def rules(self):
        """Each rule, with its `name`, its `health` and its `alerts`, whether pending or firing."""
        return [rule for group in self._get("rules")["groups"] for rule in group["rules"]]

    def _get(self, path, **query):
        answer = self._http.get(path, params=query).json()
        assert answer["status"] == "success", answer
        return answer["data"]

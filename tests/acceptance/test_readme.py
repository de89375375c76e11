import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_readmes_commands_train_and_predict(processes):
    service = processes.serve()
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (commands,) = (block for block in blocks if "curl" in block)
    script = commands.replace("localhost:8000", f"localhost:{service.port}")
    output = subprocess.check_output(["sh", "-e", "-c", script], cwd=ROOT, text=True)

    job, end = json.JSONDecoder().raw_decode(output)
    assert job["status"] == "succeeded"
    assert json.loads(output[end:])["predictions"] == ["Yes"]
    assert service.client.get("/v1/models/churn").json()["metrics"]["oob"]["roc_auc"] > 0.8


def test_every_link_between_the_docs_leads_to_a_file():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []

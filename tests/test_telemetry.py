import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


@pytest.mark.parametrize(
    "program",
    [
        "import howold; howold.load_model('hf:nobody/nothing')",
        "from howold.training.parts.backbones import timm; timm.create_model('hf-hub:nobody/nothing')",
    ],
    ids=["hf", "timm"],
)
def test_the_hub_is_asked_for_the_model_and_told_nothing_else(program, tmp_path):
    pytest.importorskip("timm" if "timm" in program else "transformers")
    requests = []

    class EmptyHub(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, self.headers["User-Agent"]))
            self.send_error(404)

        do_HEAD = do_GET

    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    with HTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        ended = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
        hub.shutdown()
    assert requests, ended.stderr
    for path, user_agent in requests:
        assert "nobody/nothing" in path
        assert "torch/" not in user_agent and "agent/" not in user_agent

"""A loopback server that speaks both providers' APIs, batches included, and plays the faults that it is given."""

import base64
import json
import re
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO

from PIL import Image, ImageStat

HANG_UP = "hang up"


@dataclass
class Response:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0


def error(status, message="no", headers=None, **fields):
    return Response({"error": {"message": message, **fields}}, status, headers or {})


def completion(text, finish="stop", **choice):
    choices = [{"message": {"role": "assistant", "content": text}, "finish_reason": finish, **choice}]
    return {"model": "m-2027", "choices": choices, "usage": {"prompt_tokens": 300, "completion_tokens": 2}}


def message(text, stop="end_turn"):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 200, "output_tokens": 2}
    return {"model": "m-2027", "content": [{"type": "text", "text": text}], "stop_reason": stop, "usage": usage}


def jpegs(body):
    parts = [turn["content"][0] for turn in body["messages"] if turn["role"] == "user"]
    texts = [part["source"]["data"] if "source" in part else part["image_url"]["url"].split(",")[1] for part in parts]
    return [base64.b64decode(text) for text in texts]


def brightness(body):
    """The age that this server sees, which tests can set and which shows a mixed-up answer."""
    return str(round(ImageStat.Stat(Image.open(BytesIO(jpegs(body)[-1])).convert("L")).mean[0] / 2))


class Provider(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, delay=0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.delay, self.says = f"http://127.0.0.1:{self.server_port}", delay, brightness
        self.script = deque()
        """What the next calls get, in place of an answer."""
        self.batch_script = deque()
        """What the next creations of a batch get, after the batch is made."""
        self.batch_answers = None
        """How many requests of a batch are answered before it expires."""
        self.batches_end = True
        self.calls, self.headers, self.times, self.files, self.batches = [], [], [], {}, {}
        self.deleted, self.active, self.most_active, self.lock = [], 0, 0, threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Killed clients are expected."""

    def route(self, method, path, data):
        path = path.split("?")[0].removeprefix("/v1")
        if path in ("/chat/completions", "/messages"):
            return self._call(json.loads(data), message if path == "/messages" else completion)
        if method == "DELETE":
            self.deleted.append(path)
            return Response({"id": path, "deleted": True})
        if path == "/files":
            self.files[name := f"file-{len(self.files)}"] = re.findall(
                rb'^\{"custom_id.*\}(?=\r?$)', data, re.MULTILINE
            )
            return Response({"id": name})
        if path.startswith("/files/"):
            return Response(b"\n".join(self.files[path.split("/")[2]]))
        return self._batch(method, path.removeprefix("/messages").split("/")[2:], data, path.startswith("/messages"))

    def _call(self, body, wrap):
        with self.lock:
            self.calls.append(body)
            self.times.append(time.monotonic())
            self.active += 1
            self.most_active = max(self.most_active, self.active)
            played = self.script.popleft() if self.script else None
        time.sleep(self.delay + getattr(played, "delay", 0))
        with self.lock:
            self.active -= 1
        return Response(played) if isinstance(played, dict) else played or Response(wrap(self.says(body)))

    def _batch(self, method, parts, data, is_anthropic):
        describe = self._anthropic_batch if is_anthropic else self._openai_batch
        if method == "POST":
            asked = json.loads(data)
            requests = asked.get("requests") or list(map(json.loads, self.files[asked["input_file_id"]]))
            self.batches[name := f"batch-{len(self.batches)}"] = asked | {"requests": requests, "time": time.time()}
            return self.batch_script.popleft() if self.batch_script else Response(describe(name))
        if not parts:
            return Response({"data": [describe(name) for name in reversed(self.batches)], "has_more": False})
        if parts[1:] == ["results"]:
            lines = [
                {
                    "custom_id": key,
                    "result": {"type": "succeeded", "message": message(text)} if text else {"type": "expired"},
                }
                for key, text in self._answers(parts[0])
            ]
            return Response("\n".join(map(json.dumps, lines)).encode())
        return Response(describe(parts[0]))

    def _answers(self, name):
        requests = self.batches[name]["requests"]
        count = len(requests) if self.batch_answers is None else self.batch_answers
        texts = [self.says(r.get("body") or r["params"]) if n < count else None for n, r in enumerate(requests)]
        return reversed([(request["custom_id"], text) for request, text in zip(requests, texts, strict=True)])

    def _openai_batch(self, name):
        self.files[f"out-{name}"] = [
            json.dumps({"custom_id": key, "response": {"status_code": 200, "body": completion(text)}}).encode()
            for key, text in self._answers(name)
            if text
        ]
        ended = "completed" if self.batch_answers is None else "expired"
        return {key: self.batches[name][key] for key in ("input_file_id", "metadata")} | {
            "id": name,
            "created_at": int(self.batches[name]["time"]),
            "status": ended if self.batches_end else "in_progress",
            "output_file_id": f"out-{name}",
            "error_file_id": None,
        }

    def _anthropic_batch(self, name):
        return {
            "id": name,
            "created_at": datetime.fromtimestamp(self.batches[name]["time"], UTC).isoformat(),
            "processing_status": "ended" if self.batches_end else "in_progress",
            "request_counts": {"processing": len(self.batches[name]["requests"])},
            "results_url": f"{self.url}/v1/messages/batches/{name}/results",
        }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        response = self.server.route(self.command, self.path, self.rfile.read(int(self.headers["content-length"] or 0)))
        if response == HANG_UP:
            self.close_connection = True
            return
        is_json = not isinstance(response.body, bytes)
        data = json.dumps(response.body).encode() if is_json else response.body
        self.send_response(response.status)
        kind = {"content-type": "application/json" if is_json else "text/plain", "content-length": len(data)}
        for name, value in (kind | response.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_DELETE = do_POST

    def log_message(self, *_):
        pass

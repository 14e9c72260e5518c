"""A loopback server with the chat protocols of OpenAI, Ollama and Anthropic, which misbehaves on request."""

import json
import re
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(text, finish="stop"):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}
    usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
    return 200, {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [choice],
        "usage": usage,
    }


def failure(status, message="it failed"):
    return status, {"error": {"message": message, "type": "error"}}


def topics(prompt):
    """A profile that names each topic of the listed items once."""
    found = sorted(set(re.findall(r"about (\w+)", prompt)))
    return completion(f"This person likes {' and '.join(found) or 'nothing'}.")


class Server(ThreadingHTTPServer):
    """`respond(prompt)` gives a status and a body, or an iterator of bytes to send bit by bit."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = topics
        self.requests = []
        self.headers = []
        self.times = []
        self.model_file = "first.gguf"
        self.under_way = self.most_under_way = 0
        self.lock = threading.Lock()
        self.address = f"http://127.0.0.1:{self.server_port}/v1"
        self.settings = {"model": "openai/test", "api_base": self.address}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def prompts(self):
        return [request["messages"][0]["content"] for request in self.requests]

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients that time out or are killed hang up."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """The list of models, as llama.cpp gives it."""
        self.reply(200, {"data": [{"id": f"models/{self.server.model_file}", "meta": {"size": 100}}]})

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/api/generate"):
            request["messages"] = [{"content": request["prompt"]}]
        if "messages" not in request:
            return self.send_error(404)
        with server.lock:
            server.requests.append(request)
            server.headers.append(self.headers)
            server.times.append(time.monotonic())
            server.under_way += 1
            server.most_under_way = max(server.most_under_way, server.under_way)
        status, body = server.respond(request["messages"][0]["content"])
        with server.lock:
            server.under_way -= 1
        if self.path.endswith(("/api/chat", "/api/generate")) and status == 200:
            body = _in_ollama_s_form(*body["choices"])
        if self.path.endswith("/messages") and status == 200:
            body = _in_anthropic_s_form(*body["choices"])
        return self.reply(status, body)

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After", "0.2" if status == 429 else "0.01")
        self.end_headers()
        for piece in body if isinstance(body, Iterator) else [json.dumps(body).encode()]:
            self.wfile.write(piece)

    def log_message(self, *_):
        pass


def _in_ollama_s_form(choice):
    body = {"model": "m", "message": choice["message"], "response": choice["message"]["content"]}
    body |= {"prompt_eval_count": 7, "eval_count": 3}
    if choice["finish_reason"] == "abort":
        return body | {"done": False}
    return body | {"done": True, "done_reason": choice["finish_reason"]}


def _in_anthropic_s_form(choice):
    return {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [{"type": "text", "text": choice["message"]["content"]}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 7, "output_tokens": 3},
    }

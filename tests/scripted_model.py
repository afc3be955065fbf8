"""A model that follows a script, served on loopback inside a network namespace that has nothing else.

Run as: unshare --net scripted_model.py FOLDER. Each request takes the next line of FOLDER/script.jsonl
and is appended to FOLDER/requests.jsonl. A line is one of:
    {"shell": COMMAND}  {"result": OBJECT}  {"text": TEXT}  {"tool": NAME, "input": OBJECT}
    {"status": CODE, "error": OBJECT, "headers": OBJECT}
"""

import fcntl
import json
import socket
import struct
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8000
INPUT_TOKENS, OUTPUT_TOKENS = 300, 45


def openai_events(step, request, number):
    if "shell" in step:
        arguments = json.dumps({"cmd": step["shell"], "login": False})
        item = {"type": "function_call", "name": "exec_command", "call_id": f"call_{number}", "arguments": arguments}
    else:
        text = step["text"] if "text" in step else json.dumps(step["result"])
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 100},
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    yield "response.created", {"response": {"id": f"resp_{number}"}}
    yield "response.output_item.done", {"output_index": 0, "item": {"id": f"item_{number}", **item}}
    yield "response.completed", {"response": {"id": f"resp_{number}", "usage": usage}}


def anthropic_events(step, request, number):
    tools = [tool["name"] for tool in request.get("tools", [])]
    if "shell" in step:
        call = "Bash" if "Bash" in tools else "bash", {"command": step["shell"], "description": "Work"}
    elif "tool" in step:
        call = step["tool"], step["input"]
    else:
        call = ("StructuredOutput", step["result"]) if "result" in step and "StructuredOutput" in tools else None
    if call:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    else:
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": step["text"] if "text" in step else json.dumps(step["result"])}
    usage = {"input_tokens": INPUT_TOKENS - 100, "cache_read_input_tokens": 100, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request["model"]}
    yield "message_start", {"message": {**message, "content": [], "usage": usage}}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    ending = {"stop_reason": "tool_use" if call else "end_turn"}
    yield "message_delta", {"delta": ending, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield "message_stop", {}


class Model(BaseHTTPRequestHandler):
    lock = threading.Lock()
    served = 0

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        dialect = {"/v1/responses": openai_events, "/v1/messages": anthropic_events}.get(self.path.partition("?")[0])
        if dialect is None:
            self.send_error(404)
            return
        folder = Path(sys.argv[1])
        with self.lock, (folder / "requests.jsonl").open("a") as requests:
            script, number = (folder / "script.jsonl").read_text().splitlines(), Model.served
            Model.served += 1
            ran_out = {"status": 400, "error": {"type": "invalid_request_error", "message": "The script has ended."}}
            step = json.loads(script[number]) if number < len(script) else ran_out
            requests.write(json.dumps({"step": step, "request": request}) + "\n")
        self.send_response(step.get("status", 200))
        for name, value in step.get("headers", {}).items():
            self.send_header(name, str(value))
        self.send_header("Content-Type", "application/json" if "status" in step else "text/event-stream")
        self.end_headers()
        if "status" in step:
            self.wfile.write(json.dumps({"type": "error", "error": step["error"]}).encode())
            return
        for kind, fields in dialect(step, request, number):
            self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def log_message(self, *arguments):
        pass


def main():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    set_interface_flags, up = 0x8914, 0x1
    with socket.socket() as control:
        fcntl.ioctl(control, set_interface_flags, struct.pack("16sH22x", b"lo", up))
    with ThreadingHTTPServer(("127.0.0.1", PORT), Model) as server:
        print("ready", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()

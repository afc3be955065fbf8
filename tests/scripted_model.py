"""A model that follows a script, served on loopback inside a network namespace that has nothing else.

Run as: unshare --net scripted_model.py FOLDER. It speaks the dialects of OpenAI, Anthropic and Google. Each request
takes the next line of FOLDER/script.jsonl, and is appended to FOLDER/requests.jsonl. A line is one of:

    {"shell": COMMAND}  {"result": OBJECT}  {"text": TEXT}  {"tool": NAME, "input": OBJECT}
    {"delegate": [STEP, ...]}                       a subagent takes these steps, and the model waits for it
    {"status": CODE, "error": OBJECT}               the provider refuses the request
    {"stream_error": OBJECT}                        the provider fails in the middle of its answer
    {"hang": true}                                  it never answers

Any line may also have "headers", and "usage" as [input, cached input, output]. With "until_next_line", it answers every
request, retries included, until the script has another line.

It has a real model's habits, which no script need spell out. It leaves out every optional argument of a tool. It looks
around with a command of its own before the first command of a conversation. It takes its time, and waits for a command
that is still running. And it gives every third result, from the first on, only when it is asked again.
"""

import fcntl
import json
import re
import socket
import struct
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import stand_in_registry

PORT = 8000
USAGE = (300, 100, 45)
LOOK_AROUND = "git status --short | head -n 5; (ls -a && git log --oneline -3) 2>&1 | sort"
NO_RESULT = {"text": "I think that is everything."}
THINKING_SECONDS = 0.03
_SUBTASK = re.compile(r"SUBTASK-(\d+)")


def arguments_for(schema, **known):
    """The arguments that a tool requires, and no others."""
    return {name: known.get(name, "Work") for name in schema.get("required", [])}


def text_of(step):
    return step["text"] if "text" in step else json.dumps(step["result"])


def event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


class OpenAI:
    def __init__(self, request):
        self.request, self.messages = request, request["input"]

    def follow_up(self):
        """Wait for the command or the subagent that the last call has left running."""
        last = next(message for message in reversed(self.messages) if message.get("role") != "developer")
        output = str(last.get("output", ""))
        if running := re.search(r"^Process running with session ID (\d+)", output, re.MULTILINE):
            return {"tool": "write_stdin", "input": {"session_id": int(running[1])}}
        if child := re.match(r'\{"agent_id":"([\w-]+)"', output):
            return {"tool": "wait_agent", "namespace": "multi_agent_v1", "input": {"targets": [child[1]]}}
        return None

    def answer(self, step, number, usage):
        yield event("response.created", response={"id": f"resp_{number}"})
        if "stream_error" in step:
            yield event("response.failed", response={"id": f"resp_{number}", "error": step["stream_error"]})
            return
        if "shell" in step:
            step = {"tool": "exec_command", "input": {"cmd": step["shell"]}}
        elif "delegate" in step:
            step = {"tool": "spawn_agent", "namespace": "multi_agent_v1", "input": {"message": step["task"]}}
        if "tool" in step:
            item = {"type": "function_call", "name": step["tool"], "namespace": step.get("namespace")}
            item |= {"call_id": f"call_{number}", "arguments": json.dumps(step["input"])}
        else:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text_of(step)}]}
        counts = {
            "input_tokens": usage[0],
            "input_tokens_details": {"cached_tokens": usage[1]},
            "output_tokens": usage[2],
            "total_tokens": usage[0] + usage[2],
        }
        yield event("response.output_item.done", output_index=0, item={"id": f"item_{number}", **item})
        yield event("response.completed", response={"id": f"resp_{number}", "usage": counts})


class Anthropic:
    def __init__(self, request):
        self.request, self.messages = request, request["messages"]
        self.tools = {tool["name"]: tool.get("input_schema", {}) for tool in request.get("tools", [])}

    def follow_up(self):
        return None

    def call(self, step):
        if "shell" in step:
            name = "Bash" if "Bash" in self.tools else "bash"
            return name, arguments_for(self.tools[name], command=step["shell"])
        if "delegate" in step:
            name = "Agent" if "Agent" in self.tools else "task"
            return name, arguments_for(self.tools[name], prompt=step["task"], subagent_type="general")
        if "tool" in step:
            return step["tool"], step["input"]
        return ("StructuredOutput", step["result"]) if "result" in step and "StructuredOutput" in self.tools else None

    def answer(self, step, number, usage):
        if "stream_error" in step:
            yield event("error", error=step["stream_error"])
            return
        if call := self.call(step):
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": call[0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text_of(step)}
        counts = {"input_tokens": usage[0] - usage[1], "cache_read_input_tokens": usage[1], "output_tokens": 1}
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": self.request["model"]}
        yield event("message_start", message={**message, "content": [], "usage": counts})
        yield event("content_block_start", index=0, content_block=block)
        yield event("content_block_delta", index=0, delta=delta)
        yield event("content_block_stop", index=0)
        ending = {"stop_reason": "tool_use" if call else "end_turn"}
        yield event("message_delta", delta=ending, usage={"output_tokens": usage[2]})
        yield event("message_stop")


class Google:
    def __init__(self, request):
        self.request, self.messages = request, request["contents"]

    def follow_up(self):
        return None

    def answer(self, step, number, usage):
        if "stream_error" in step:
            yield f"data: {json.dumps({'candidates': [step['stream_error']]})}\n\n"
            return
        if "shell" in step:
            step = {"tool": "run_shell_command", "input": {"command": step["shell"]}}
        call = "tool" in step and {"functionCall": {"name": step["tool"], "args": step["input"]}}
        content = {"role": "model", "parts": [call or {"text": text_of(step)}]}
        counts = {
            "promptTokenCount": usage[0],
            "cachedContentTokenCount": usage[1],
            "candidatesTokenCount": usage[2] - 5,
            "thoughtsTokenCount": 5,
            "totalTokenCount": usage[0] + usage[2],
        }
        chunk = {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": counts}
        yield f"data: {json.dumps(chunk)}\n\n"


DIALECTS = {"/v1/responses": OpenAI, "/v1/messages": Anthropic, ":streamGenerateContent": Google}


class Script:
    """Chooses the step for each request."""

    def __init__(self, folder):
        self.folder, self.lock = folder, threading.Lock()
        self.requests = self.position = self.results = 0
        self.has_withheld = False
        # The steps that each subagent has yet to take.
        self.subtasks = []

    def take(self, dialect, path):
        with self.lock, (self.folder / "requests.jsonl").open("a") as requests:
            line, step = self._choose(dialect)
            self.requests += 1
            record = {"line": line, "step": step, "at": time.time(), "path": path, "request": dialect.request}
            requests.write(json.dumps(record) + "\n")
            return step, self.requests

    def _choose(self, dialect):
        """Return a step, and its line in the script if it has one."""
        if step := dialect.follow_up():
            return None, step
        from_user = [message for message in dialect.messages if message.get("role") == "user"]
        if subtask := _SUBTASK.search(json.dumps(from_user[: 2 if isinstance(dialect, OpenAI) else 1])):
            steps = self.subtasks[int(subtask[1])]
            return None, steps.pop(0) if steps else {"text": "The part is done."}
        lines = (self.folder / "script.jsonl").read_text().splitlines()
        if self.position == len(lines) and lines and "until_next_line" in (last := json.loads(lines[-1])):
            return self.position - 1, last
        if self.position == len(lines):
            return None, {"status": 400, "error": {"type": "invalid_request_error", "message": "The script has ended."}}
        step = json.loads(lines[self.position])
        if "shell" in step and LOOK_AROUND not in json.dumps(dialect.messages):
            return None, {"shell": LOOK_AROUND}
        if "result" in step and self.results % 3 == 0 and not self.has_withheld:
            self.has_withheld = True
            return None, NO_RESULT
        if "result" in step:
            self.results, self.has_withheld = self.results + 1, False
        if "delegate" in step:
            step["task"] = f"Do SUBTASK-{len(self.subtasks)}"
            self.subtasks.append(list(step["delegate"]))
        self.position += 1
        return self.position - 1, step


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        dialect = next((kind(request) for ending, kind in DIALECTS.items() if path.endswith(ending)), None)
        if dialect is None:
            self.send_error(404)
            return
        step, number = self.server.script.take(dialect, path)
        time.sleep(THINKING_SECONDS)
        if "hang" in step:
            self.rfile.read()
            return
        self.send_response(step.get("status", 200))
        for name, value in step.get("headers", {}).items():
            self.send_header(name, str(value))
        self.send_header("Content-Type", "application/json" if "status" in step else "text/event-stream")
        self.end_headers()
        if "status" in step:
            self.wfile.write(json.dumps({"type": "error", "error": step["error"]}).encode())
        else:
            self.wfile.write("".join(dialect.answer(step, number, step.get("usage", USAGE))).encode())

    def log_message(self, *arguments):
        pass


def main():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    set_interface_flags, up = 0x8914, 0x1
    with socket.socket() as control:
        fcntl.ioctl(control, set_interface_flags, struct.pack("16sH22x", b"lo", up))
    folder = Path(sys.argv[1])
    stand_in_registry.serve(folder / "packages")
    with ThreadingHTTPServer(("127.0.0.1", PORT), Model) as server:
        server.script = Script(folder)
        print("ready", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()

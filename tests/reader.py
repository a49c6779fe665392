"""Someone who does what a page of the docs says, and checks what it prints."""

import re
import subprocess
from contextlib import contextmanager

import httpx2


class Browser(httpx2.Client):
    """Holds one session, follows the inbox's links and presses its buttons."""

    def __init__(self):
        super().__init__(follow_redirects=True, trust_env=False, timeout=30)

    def sign_in(self, link):
        self._inbox = self._submit(self.get(link))

    def decide(self, verb, **fields):
        """Open the first action in the inbox, where those that wait come first."""
        path = re.search(r'href="(/actions/\w+)"', self._inbox.text)[1]
        self._submit(self.get(self._inbox.url.join(path)), verb=verb, **fields)

    def _submit(self, page, **fields):
        main = page.text.partition("<main")[2]
        hidden = re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', main)
        return self.post(page.raise_for_status().url, data=dict(hidden) | fields).raise_for_status()


@contextmanager
def shell(folder, url):
    """Yields a function that types a `console` block. It approves wherever a link is printed."""
    with subprocess.Popen(
        ["sh", "-e"],
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as terminal:

        def run(command):
            print(command, "echo '$'", sep="\n", file=terminal.stdin, flush=True)
            output = ""
            while (line := terminal.stdout.readline()) != "$\n":
                assert line, f"{command} failed: {output}"
                output += line
            return output

        def type_in(block):
            steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE)
            assert steps
            for command, shown in steps:
                command = command.replace("http://localhost:8750", url)
                output = run(command)
                while output.startswith("unknown") and shown.startswith("completed"):
                    output = run(command)  # a person types slower than the gateway checks
                if command.startswith("draftgate user link"):
                    with Browser() as browser:
                        browser.sign_in(output.strip())
                        browser.decide("approve")
                elif shown:
                    assert re.fullmatch(_pattern(shown), output), f"{command} printed {output}"

        yield type_in


def _pattern(shown):
    """An ellipsis stands for the rest of its line or, alone on one, for any lines."""
    lines = re.sub("(?m)^…\n", "\0", shown)
    return re.escape(lines).replace("…", ".*").replace("\0", r"(?:.*\n)*")


@contextmanager
def serving(folder, command="draftgate"):
    words = [command, "serve", "--port", "0"]
    with subprocess.Popen(words, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = ""
            while not (ready := re.search(r"ready at (\S+)", said)):
                line = server.stderr.readline()
                assert line, said
                said += line
            yield ready[1]
        finally:
            server.terminate()


def save_files(page, folder):
    """Each block that follows "Save this as `NAME`:"."""
    for name, text in re.findall(r"Save this as `(.+?)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        (folder / name).write_text(text)

"""A git repository to try the pack on."""

import subprocess


class Repo:
    def __init__(self, root):
        self.root, self.at = root, {"repo_path": str(root)}
        root.mkdir()
        self.git("init", "-b", "main")
        self.git("config", "user.name", "Tester")
        self.git("config", "user.email", "tester@example.com")

    def git(self, *arguments, check=True):
        done = subprocess.run(["git", *arguments], cwd=self.root, capture_output=True, check=check)
        return done.stdout.decode().strip()

    def write(self, files):
        for name, content in files.items():
            file = self.root / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else content.encode())

    def stage(self, files):
        self.write(files)
        self.git("--literal-pathspecs", "add", "-f", "--", *files)

    def commit(self, files):
        self.stage(files)
        self.git("commit", "-m", "Set up")
        return self.git("rev-parse", "HEAD")

    def branch(self, name, files):
        self.git("checkout", "-b", name)
        commit = self.commit(files)
        self.git("checkout", "main")
        return commit

    def hook(self, name, script, folder=".git/hooks"):
        self.write({f"{folder}/{name}": f"#!/bin/sh\n{script}\n"})
        (self.root / folder / name).chmod(0o755)

    def snapshot(self):
        files = [file for file in self.root.rglob("*") if file.is_file()]
        return {
            file: (file.read_bytes(), file.stat().st_mtime_ns)
            for file in files
            if ".draftgate" not in file.parts
        }

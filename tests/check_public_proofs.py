"""Run the Merkle proofs against the cases in a checkout of github.com/transparency-dev/merkle.

python tests/check_public_proofs.py CHECKOUT
"""

import json
import sys
from base64 import b64decode
from pathlib import Path

from draftgate.audit import merkle


def holds(case):
    def read(name):
        return b64decode(case[name] or "")

    proof = [*map(b64decode, case["proof"] or ())]
    if "leafIdx" in case:
        leaf = case["leafIdx"], read("leafHash")
        return merkle.includes(read("root"), case["treeSize"], *leaf, proof)
    return merkle.extends(read("root2"), case["size2"], read("root1"), case["size1"], proof)


def main(checkout):
    wrong = []
    for kind in ("inclusion", "consistency"):
        files = sorted(Path(checkout, "testdata", kind).rglob("*.json"))
        cases = {file: json.loads(file.read_text()) for file in files}
        failed = [file for file, case in cases.items() if holds(case) is case["wantErr"]]
        print(f"{kind}: {len(cases) - len(failed)} of {len(cases)}", *failed, sep="\n")
        wrong += failed if cases else [kind]
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))

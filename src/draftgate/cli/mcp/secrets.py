"""Moving secret values out of what goes into the config, which people share and commit.

In doubt a value is secret. The gateway hides a secret wherever it appears in a result, so what is
plainly a setting, such as a region or a path, must stay in the config.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

REFERENCE = re.compile(r"(?<!\$)\$\{(\w+)(:-[^}]*)?\}")
OURS = "MCP_"  # the environment comes before the secrets file, so avoid its usual names

_SECRET_NAME = re.compile(
    r"key|token|secret|pass(?!ive)|auth(?!or(?!i))|credential|cookie|signature"
    r"|(\b|_)(pw|pwd|pin|pat|sig)(\b|_)",
    re.IGNORECASE,
)
_PLAIN_NAME = re.compile(
    r"((.*[_-])?(path|dir|file|home|host|port|region|env|level|mode|user|username|version|type)"
    r"|accept|lang|tz)",
    re.IGNORECASE,
)
_SWITCH = re.compile(r"|\d{1,3}|true|false|yes|no|on|off|none", re.IGNORECASE)
_PATH = re.compile(r"(~|\.{0,2})/[^/+=]+(/[^+=]*)?|[A-Z]:\\.*")
_SCHEME = re.compile(r"(Bearer|Basic|Token) +", re.IGNORECASE)
_URL = re.compile(r"[a-z][a-z\d+.:-]*://", re.IGNORECASE)
_RANDOM = r"(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{24,}=*"
_URL_PARTS = {
    "PASSWORD": re.compile(r"(://[^/:@{]*:)(?!\d{1,5}/)([^?]+|[^@]+)(?=@)"),  # but not a port
    "USER": re.compile(rf"(://)({_RANDOM})(?=[:@])"),
    "PATH": re.compile(rf"((?<!/)/)({_RANDOM})(?=[/?]|$)"),
}
_SCRIPT_OPTION = re.compile(r"-[a-z]{0,3}c|/c|-command", re.IGNORECASE)
# A secret among other things: in JSON, a connection string or a script. BARE is one without quotes.
_INSIDE = rf"""(?ix)
    (?P<url> {_URL.pattern} [^\s"']+ ) | {REFERENCE.pattern} |
    (?<![\w.-]) (?P<key> (?P<option>-)? [\w.-]*? (?:{_SECRET_NAME.pattern}) [\w.-]* )
    (?: \\?["']\s*:\s*(?=\\?["']) | \s*=\s* | :\s+ | :(?={_SCHEME.pattern.replace(" ", "[ ]")})
        | (?(option) \s+(?!-) | (?!) ) )
    (?P<quote> \\?["'] )?+
    (?P<value> (?(quote) (?:(?!(?P=quote))\\?.)+ | (?:(?:Bearer|Basic|Token)[ ]+)? BARE ) )
"""
_IN_A_SCRIPT = re.compile(_INSIDE.replace("BARE", r"""(?:\\.|[^\s;&|"'()<>])+"""))
_IN_A_LIST = re.compile(_INSIDE.replace("BARE", r"(?:\{(?:[^}]|\}\})*\}(?!\})|[^;]+)"))
_IN_WORDS = re.compile(_INSIDE.replace("BARE", r"\S+"))


@dataclass
class Secrets:
    taken: Collection[str] = ()
    """The names that other upstreams use."""
    shared: Mapping[str, str] = field(default_factory=dict)
    """What other configs use of the same secrets file."""
    values: dict[str, str] = field(default_factory=dict)

    def keeper(self, upstream: str) -> "Keeper":
        return Keeper(self, upstream)

    def put(self, label: str, value: str) -> str:
        name = re.sub(r"[^A-Z0-9]+", "_", f"{OURS}{label}".upper())
        known = {**self.shared, **self.values}
        while name in self.taken or known.get(name, value) != value:
            name += "_"
        self.values[name] = value
        return f"${{{name}}}"


@dataclass
class Keeper:
    """Each method returns its argument with `${NAME}` in place of each secret."""

    secrets: Secrets
    upstream: str

    def setting(self, key: str, value: str) -> str:
        """The value of a variable or a header."""
        if _SWITCH.fullmatch(value) or _is_path(key, value):
            return value
        if _SECRET_NAME.search(key) and not _PLAIN_NAME.fullmatch(key):
            return self._keep(key, value)
        if _URL.match(value):
            return self.url(value)
        return value if len(value) < 8 or _PLAIN_NAME.fullmatch(key) else self._keep(key, value)

    def url(self, url: str) -> str:
        def parameter(found: re.Match[str]) -> str:
            if re.fullmatch(_RANDOM, found[2]):
                return f"{found[1]}={self._keep(found[1], found[2])}"
            return f"{found[1]}={self._if_named_secret(found[1], found[2])}"

        for label, part in _URL_PARTS.items():
            url = self._keep_matches(part, f"url_{label}", url)
        return re.sub(r"(?<=[?&;])([\w.-]+)=([^&;#]+)", parameter, url)

    def command(self, words: list[str]) -> list[str]:
        return [self._word(before, word) for before, word in zip(["", *words], words, strict=False)]

    def _word(self, before: str, word: str) -> str:
        if _URL.match(word):
            return self.url(word)
        if _SCRIPT_OPTION.fullmatch(before) and re.search(r"\s", word):
            return _IN_A_SCRIPT.sub(self._inside, word)
        is_value = re.fullmatch(r"--?[\w-]+", before) and not word.startswith("-")
        if is_value and (kept := self._if_named_secret(before, word)) != word:
            return kept
        is_list = before not in ("-e", "--env") and re.match(r"\w+=.*[;\s]\w[\w ]*=", word)
        if not is_list and (pair := re.fullmatch(r"([\w-]+)(=|: *)(.+)", word, re.DOTALL)):
            key, separator, value = pair.groups()
            return f"{key}{separator}{self._word('--' + key, value)}"
        return (_IN_A_LIST if ";" in word else _IN_WORDS).sub(self._inside, word)

    def _inside(self, found: re.Match[str]) -> str:
        if found["url"]:
            return self.url(found["url"])
        if not found["key"] or re.fullmatch(r"\$[A-Z\d_]*", found["value"]):  # a variable
            return found[0]
        kept = self._if_named_secret(found["key"], found["value"])
        return found[0].removesuffix(found["value"]) + kept

    def _if_named_secret(self, key: str, value: str) -> str:
        is_secret = _SECRET_NAME.search(key) and not key.lstrip("-").startswith("no-")
        return self.setting(key, value) if is_secret else value

    def _keep_matches(self, part: re.Pattern[str], label: str, text: str) -> str:
        return part.sub(lambda found: found[1] + self._keep(label, found[2]), text)

    def _keep(self, key: str, value: str) -> str:
        if REFERENCE.search(value):
            return value
        scheme = found[0] if (found := _SCHEME.match(value)) else ""
        secret = value.removeprefix(scheme).replace("$${", "${")
        return scheme + self.secrets.put(f"{self.upstream}_{key}", secret)


def _is_path(key: str, value: str) -> bool:
    # A key in Base64 can start with a slash, but it has no dot.
    return bool(_PATH.fullmatch(value)) and ("." in value or not _SECRET_NAME.search(key))

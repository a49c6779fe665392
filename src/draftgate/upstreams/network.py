"""The variables without which a program cannot get out of a company's network."""

from collections.abc import Mapping

_PROXIES = {"ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NPM_CONFIG_HTTPS_PROXY", "NPM_CONFIG_PROXY"}
_NAMES = {
    *_PROXIES,
    *("NO_PROXY", "NODE_USE_ENV_PROXY", "NPM_CONFIG_NOPROXY"),
    *("SSL_CERT_DIR", "SSL_CERT_FILE", "NIX_SSL_CERT_FILE", "GIT_SSL_CAINFO"),
    *("AWS_CA_BUNDLE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "NODE_USE_SYSTEM_CA", "NPM_CONFIG_CAFILE", "DENO_CERT"),
    *("UV_NATIVE_TLS", "UV_SYSTEM_CERTS"),
}


def settings_in(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if name.upper() in _NAMES}


def withheld(environ: Mapping[str, str]) -> list[str]:
    """The proxies with a user or a password, which are the person's and not a server's."""
    return [name for name, value in environ.items() if name.upper() in _PROXIES and "@" in value]


def inherited(environ: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """What a server gets beside its `own`. Some programs would prefer a name in the other case."""
    left_out = {name.upper() for name in (*withheld(environ), *own)}
    return {key: text for key, text in settings_in(environ).items() if key.upper() not in left_out}

"""The servers, the credentials and the TLS that a NATS URL and its options ask for. No message quotes the URL."""

import ssl
from dataclasses import dataclass, field
from typing import NoReturn
from urllib.parse import SplitResult, unquote, urlsplit

from rankscope_eventlog.errors import CannotOpen
from rankscope_eventlog.nats_options import NatsOptions

_FORM = (
    "the NATS URL cannot be used: write nats://USER:PASSWORD@HOST:PORT, nats://TOKEN@HOST:PORT or either with tls://, "
    "and in a password write , / ? # [ ] and % as %2C %2F %3F %23 %5B %5D and %25"
)


@dataclass(frozen=True)
class NatsAccess:
    servers: list[str]  # without credentials: nats-py would send those of a URL with their %XX
    tls: ssl.SSLContext | None  # given one, nats-py says nothing to any server that does not take up TLS
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, url: str, options: NatsOptions) -> "NatsAccess":
        """`url` may list several servers, with commas. The credentials of the first serve for all."""
        first, *others = parts = [_split(server.strip()) for server in url.split(",")]
        # That is also how a password looks when a comma has cut it in two.
        if any(_credentials(other) not in (_credentials(first), (None, None)) for other in others):
            raise CannotOpen(f"{_FORM}; of several servers, the first has the credentials for all")
        servers = [f"{part.scheme}://{part.netloc.rpartition('@')[2]}" for part in parts]
        wants_tls = options.ca or options.cert or options.key or any(part.scheme == "tls" for part in parts)
        tls = _context(options) if wants_tls else None
        user, password = _credentials(first)
        return cls(servers, tls, token=user) if password is None else cls(servers, tls, user, password)


def _split(server: str) -> SplitResult:
    try:
        parts = urlsplit(server if "://" in server else f"nats://{server}")
        has_more = parts.path.strip("/") or parts.query or parts.fragment
        if parts.scheme in ("nats", "tls") and parts.hostname and parts.port != 0 and not has_more:
            return parts
    except ValueError:  # whose message quotes what it took for the port
        pass
    raise CannotOpen(_FORM)


def _credentials(parts: SplitResult) -> tuple[str | None, str | None]:
    return parts.username and unquote(parts.username), parts.password and unquote(parts.password)


def _context(options: NatsOptions) -> ssl.SSLContext:
    def refuse_passphrase() -> NoReturn:  # or OpenSSL would ask the terminal
        raise CannotOpen(f"the key in {options.key or options.cert} has a passphrase: give --nats-key one without")

    try:
        context = ssl.create_default_context(cafile=options.ca)
    except OSError as error:
        raise CannotOpen(f"--nats-ca needs certificates in PEM, and {options.ca} cannot be used: {error}") from error
    if options.key and not options.cert:
        raise CannotOpen("--nats-key needs --nats-cert beside it")
    if options.cert:
        try:
            context.load_cert_chain(options.cert, options.key, refuse_passphrase)
        except OSError as error:
            raise CannotOpen(f"--nats-cert and --nats-key need a certificate and its key in PEM: {error}") from error
    return context

"""From a new socket to the first ReadyForQuery."""
import hashlib
import os

from .results import CASE_SENSITIVITY
from .wire import (CANCEL_REQUEST, GSS_REQUEST, SSL_REQUEST, Reader, SqlError, cstring, int32)

AUTH_DIGEST, AUTH_TOKEN = 13, 14
_SASL_FINAL = 12
_SHA_256 = 0
_REDSHIFT_ONLY = {"client_protocol_version", "driver_version", "driver_discovery_version",
                  "os_version", "plugin_name", "idp_type", "provider_name", "token_type",
                  "identity_namespace", "idc_client_display_name"}
_REDSHIFT_REPORTS = {"client_encoding", "integer_datetimes", "TimeZone", "is_superuser",
                     "session_authorization", "application_name"}


def read_startup(client, server):
    """The startup parameters, or None if the connection only came to cancel."""
    while True:
        reader = Reader(client.read_packet())
        code = reader.int32()
        if code == CANCEL_REQUEST:
            server.cancel(reader.take(8))
            return None
        if code not in (SSL_REQUEST, GSS_REQUEST):
            break
        encrypts = code == SSL_REQUEST and server.tls
        client.sock.sendall(b"S" if encrypts else b"N")
        if encrypts:
            client.sock = server.tls.wrap_socket(client.sock, server_side=True)
    if code != 3 << 16:
        raise SqlError("0A000", f"unsupported frontend protocol {code >> 16}.{code & 0xFFFF}")
    parameters = {}
    while name := reader.cstring():
        parameters[name] = reader.cstring()
    return parameters


def protocol_version(product, parameters):
    asked = parameters.get("client_protocol_version", "0") if product.is_redshift else "0"
    return min(int(asked), CASE_SENSITIVITY)


def backend_parameters(server, parameters):
    dropped = _REDSHIFT_ONLY if server.product.is_redshift else ()
    kept = {name: value for name, value in parameters.items()
            if name not in dropped and not name.startswith("_pq_.")}
    return {**kept, "user": kept.get("user") or server.admin,
            "standin.version": server.product.version,
            "standin.enable_case_sensitive_super_attribute": "off"}


def _challenge(client, request, reply_kind):
    client.send(b"R", request)
    client.flush()
    kind, body = client.read()
    if kind != reply_kind:
        raise SqlError("08P01", f"expected message type {reply_kind[0]}, got {kind[0]}")
    return body


def authenticate(client, server):
    """Redshift's own two methods. The others are PostgreSQL's to ask for; see relay()."""
    if server.auth is None:
        return
    secret = server.password.encode()
    if server.auth == AUTH_TOKEN:
        accepted = _challenge(client, int32(AUTH_TOKEN), b"i").rstrip(b"\0") == secret
    else:
        salt, nonce = os.urandom(16), os.urandom(16)
        request = int32(AUTH_DIGEST) + int32(_SHA_256) + int32(16) + salt + int32(16) + nonce
        reader = Reader(_challenge(client, request, b"d"))
        digest, client_nonce = reader.value(), reader.value()
        salted = hashlib.sha256(secret + salt).digest()
        accepted = digest == hashlib.sha256(salted + nonce + client_nonce).digest()
    if not accepted:
        raise SqlError("28000", "password authentication failed")


def relay(client, backend, request):
    if Reader(request).int32() == _SASL_FINAL:
        client.send(b"R", request)
    else:
        backend.stream.send(b"p", _challenge(client, request, b"p"))


def report(client, product, parameters):
    """Passes on PostgreSQL's ParameterStatus values as the claimed server would give them."""
    for name, value in parameters.items():
        if product.is_redshift and name == "DateStyle":
            name = name.lower()
        elif name == "server_version" or (product.is_redshift and name not in _REDSHIFT_REPORTS):
            continue
        client.send(b"S", cstring(name) + cstring(value))


def welcome(client, product, backend, protocol):
    client.send(b"R", int32(0))
    report(client, product, backend.parameters)
    own = {"server_version": product.server_version, **product.parameters}
    if product.is_redshift:
        own.update(server_protocol_version=str(protocol),
                   session_id=str(Reader(backend.key).int32()))
    for name, value in own.items():
        client.send(b"S", cstring(name) + cstring(value))
    client.send(b"K", backend.key)

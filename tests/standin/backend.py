"""The connection to the real PostgreSQL that does the work. One request at a time."""
import socket
from dataclasses import dataclass, field

from .wire import (CANCEL_REQUEST, PROTOCOL_3_0, Reader, SqlError, Stream, cstring, int16, int32,
                   message)


@dataclass
class Arguments:
    """What a Bind gave a statement: `body` is that message after its two names."""
    types: list
    body: bytes


@dataclass
class Result:
    tag: str = ""
    description: bytes | None = None
    types: list = field(default_factory=list)
    rows: list = field(default_factory=list)  # (type, body) of DataRow and COPY OUT messages

    @property
    def count(self):
        last = self.tag.rpartition(" ")[2]
        return int(last) if last.isdigit() else None


def _connect(host, port):
    if host.startswith("/"):
        sock = socket.socket(socket.AF_UNIX)
        sock.connect(f"{host}/.s.PGSQL.{port}")
    else:
        sock = socket.create_connection((host, port))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


def _parse(sql, types):
    return message(b"P", b"\0" + cstring(sql) + int16(len(types)) + b"".join(map(int32, types)))


class Backend:
    def __init__(self, address):
        self.address = address
        self.stream = Stream(_connect(*address))
        self.parameters = {}
        self.key = b""
        self.status = b"I"
        self.on_aside = lambda kind, body: None  # notices, notifications, parameter changes
        self.on_copy_in = None

    def log_in(self, parameters, on_challenge=None):
        pairs = b"".join(cstring(name) + cstring(value) for name, value in parameters.items())
        self.stream.write(message(b"", int32(PROTOCOL_3_0) + pairs + b"\0"))
        while True:
            self.stream.flush()
            kind, body = self.stream.read()
            reader = Reader(body)
            if kind == b"R" and reader.int32() != 0:
                if not on_challenge:
                    raise SqlError("28000", f"PostgreSQL must trust user {parameters['user']}")
                on_challenge(body)
            elif kind == b"S":
                name = reader.cstring()
                self.parameters[name] = reader.cstring()
            elif kind == b"K":
                self.key = body
            elif kind == b"E":
                raise SqlError.decode(body)
            elif kind == b"Z":
                return

    def run(self, sql, arguments=None):
        if arguments is None:
            return self._ask(message(b"Q", cstring(sql)), after_copy=b"")
        sync = message(b"S")
        return self._ask(_parse(sql, arguments.types) + message(b"B", b"\0\0" + arguments.body)
                         + message(b"D", b"P\0") + message(b"E", b"\0" + int32(0)) + sync,
                         after_copy=sync)

    def describe(self, sql, types):
        return self._ask(_parse(sql, types) + message(b"D", b"S\0") + message(b"S"), after_copy=b"")

    def value(self, sql):
        """The first column of the first row, as text."""
        return self.run(sql).rows[0][1][6:].decode("utf-8", "surrogateescape")

    def _ask(self, request, after_copy):
        self.stream.write(request)
        self.stream.flush()
        result, error = Result(), None
        while True:
            kind, body = self.stream.read()
            if kind in b"DHdc":
                result.rows.append((kind, body))
            elif kind == b"C":
                result.tag = body[:-1].decode()
            elif kind == b"T":
                result.description = body
            elif kind == b"t":
                reader = Reader(body)
                result.types = [reader.int32() for _ in range(reader.int16())]
            elif kind == b"G":
                self.on_copy_in(body)
                self.stream.write(after_copy)
                self.stream.flush()
            elif kind == b"E":
                error = SqlError.decode(body)
                if error.fields["S"] == "FATAL":
                    raise error
            elif kind in b"NAS":
                self.on_aside(kind, body)
            elif kind == b"Z":
                self.status = body
                if error:
                    raise error
                return result

    def cancel(self):
        with _connect(*self.address) as sock:
            sock.sendall(message(b"", int32(CANCEL_REQUEST) + self.key))
            sock.recv(1)

    def close(self):
        self.stream.sock.close()

"""A PostgreSQL client on a bare socket, for the message sequences that no driver would send.

It logs in only where the server trusts it. Text is sent as UTF-8; pass bytes for other encodings.
"""

import socket
import struct
import threading
from typing import NamedTuple

PROTOCOL_3_0 = 196608
CANCEL_REQUEST = 80877102
INT8, INT2, INT4, TEXT, FLOAT8, UNKNOWN, VARCHAR = 20, 21, 23, 25, 701, 705, 1043


def _bytes(text):
    return text if isinstance(text, bytes) else str(text).encode()


def _string(text):
    return _bytes(text) + b"\0"


def _list(code, values):
    return struct.pack(f"!H{len(values)}{code}", len(values), *values)


class Message(NamedTuple):
    kind: str
    body: bytes = b""

    def __bytes__(self):
        return self.kind.encode() + struct.pack("!I", len(self.body) + 4) + self.body

    def fields(self):
        """The fields of an ErrorResponse or NoticeResponse, by their code letter."""
        return {chr(f[0]): f[1:].decode(errors="replace") for f in self.body.split(b"\0") if f}

    def values(self):
        """The values of a DataRow, as bytes or None."""
        values, at = [], 2
        while at < len(self.body):
            (size,) = struct.unpack_from("!i", self.body, at)
            values.append(None if size < 0 else self.body[at + 4:at + 4 + size])
            at += 4 + max(size, 0)
        return values

    def columns(self):
        """(name, type, size, modifier, format) for each column of a RowDescription."""
        columns, at = [], 2
        while at < len(self.body):
            end = self.body.index(0, at)
            columns.append((self.body[at:end], *struct.unpack_from("!6xIhih", self.body, end + 1)))
            at = end + 19
        return columns


def query(sql):
    return Message("Q", _string(sql))


def parse(sql, name="", types=()):
    return Message("P", _string(name) + _string(sql) + _list("I", types))


def bind(*values, statement="", portal="", formats=(), results=()):
    body = _string(portal) + _string(statement) + _list("H", formats)
    body += struct.pack("!H", len(values))
    for value in values:
        data = b"" if value is None else _bytes(value)
        body += struct.pack("!i", -1 if value is None else len(data)) + data
    return Message("B", body + _list("H", results))


def execute(portal="", limit=0):
    return Message("E", _string(portal) + struct.pack("!I", limit))


def describe_statement(name=""):
    return Message("D", b"S" + _string(name))


def describe_portal(name=""):
    return Message("D", b"P" + _string(name))


def close_statement(name=""):
    return Message("C", b"S" + _string(name))


def close_portal(name=""):
    return Message("C", b"P" + _string(name))


def copy_data(data):
    return Message("d", _bytes(data))


def run(sql, *values):
    """What libpq sends for one statement with parameters, but for the Sync."""
    return [parse(sql), bind(*values), describe_portal(), execute()]


SYNC, FLUSH, TERMINATE = Message("S"), Message("H"), Message("X")
COPY_DONE, COPY_FAIL = Message("c"), Message("f", b"the client gave up\0")


def encode(messages):
    return b"".join(map(bytes, messages))


class ServerError(Exception):
    def __init__(self, message):
        self.fields = message.fields()
        self.sqlstate = self.fields.get("C")
        super().__init__(f"{self.sqlstate}: {self.fields.get('M')}")


class Result(NamedTuple):
    rows: list
    tags: list


class Client:
    """One connection to an Endpoint. `received` holds every message read since the login."""

    def __init__(self, endpoint, timeout=20, **settings):
        self.address = endpoint.host, endpoint.port
        self.socket = socket.create_connection(self.address, timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.socket.makefile("rb")
        self.parameters, self.received = {}, []
        self.key = self.status = None
        pairs = {"user": "postgres", "database": endpoint.dbname, **settings}.items()
        body = b"".join(_string(name) + _string(value) for name, value in pairs) + b"\0"
        self.socket.sendall(struct.pack("!II", len(body) + 8, PROTOCOL_3_0) + body)
        self.result()
        self.received.clear()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.stream.close()
        self.socket.close()

    @property
    def pid(self):
        return struct.unpack_from("!I", self.key)[0]

    def send(self, *messages):
        self.socket.sendall(encode(messages))

    def exchange(self, messages, until, piece=None):
        """Sends `messages` in writes of `piece` bytes, and reads as `read_until` does.

        Both go on at once, so that a pipeline deeper than the socket buffers cannot deadlock.
        """
        data = encode(messages)
        piece = piece or len(data) or 1

        def write():
            for at in range(0, len(data), piece):
                self.socket.sendall(data[at:at + piece])

        if len(data) < 16384:
            write()
            return self.read_until(until)
        writer = threading.Thread(target=write)
        writer.start()
        try:
            return self.read_until(until)
        finally:
            writer.join()

    def read(self):
        kind, size = struct.unpack("!cI", self._read_exactly(5))
        message = Message(kind.decode("latin-1"), self._read_exactly(size - 4))
        if message.kind == "S":
            name, value, _ = message.body.decode(errors="replace").split("\0")
            self.parameters[name] = value
        elif message.kind == "K":
            self.key = message.body
        elif message.kind == "Z":
            self.status = message.body.decode()
        self.received.append(message)
        return message

    def _read_exactly(self, size):
        data = self.stream.read(size)
        if len(data) < size:
            raise ConnectionError("the connection was closed")
        return data

    def read_until(self, kinds):
        """Reads until a message of each of `kinds` has come, in that order. Returns all it read."""
        start = len(self.received)
        for kind in kinds:
            while self.read().kind != kind:
                pass
        return self.received[start:]

    def result(self):
        """Reads up to ReadyForQuery. Raises the first error, if there was one."""
        replies = [self.read()]
        while replies[-1].kind != "Z":
            if replies[-1].kind == "E" and replies[-1].fields().get("S") == "FATAL":
                raise ServerError(replies[-1])
            replies.append(self.read())
        for reply in replies:
            if reply.kind == "E":
                raise ServerError(reply)
        rows = [tuple(None if v is None else v.decode(errors="replace") for v in reply.values())
                for reply in replies if reply.kind == "D"]
        return Result(rows, [reply.body[:-1].decode() for reply in replies if reply.kind == "C"])

    def sql(self, sql, extended=False):
        self.send(*([*run(sql), SYNC] if extended else [query(sql)]))
        return self.result()

    def value(self, sql, extended=False):
        ((value,),) = self.sql(sql, extended).rows
        return value

    def cancel(self):
        """Returns once the request has been handled, which the peer shows by closing."""
        with socket.create_connection(self.address, self.socket.gettimeout()) as other:
            other.sendall(struct.pack("!II", len(self.key) + 8, CANCEL_REQUEST) + self.key)
            other.recv(1)

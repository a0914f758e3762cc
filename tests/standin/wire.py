"""Framing of PostgreSQL's protocol 3.0, for both legs."""
import struct

SSL_REQUEST = 80877103
GSS_REQUEST = 80877104
CANCEL_REQUEST = 80877102
PROTOCOL_3_0 = 196608


def int16(value):
    return struct.pack("!H", value & 0xFFFF)


def int32(value):
    return struct.pack("!I", value & 0xFFFFFFFF)


def cstring(text):
    return text.encode("utf-8", "surrogateescape") + b"\0"


def message(kind, body=b""):
    return kind + int32(len(body) + 4) + body


class Reader:
    """A cursor over the body of one message."""

    def __init__(self, body):
        self.body = body
        self.at = 0

    def take(self, count):
        if self.at + count > len(self.body):
            raise SqlError("08P01", "insufficient data left in message")
        self.at += count
        return self.body[self.at - count:self.at]

    def int16(self):
        return int.from_bytes(self.take(2), "big")

    def int32(self):
        return int.from_bytes(self.take(4), "big", signed=True)

    def cstring(self):
        end = self.body.find(b"\0", self.at)
        if end < 0:
            raise SqlError("08P01", "invalid string in message")
        return self.take(end + 1 - self.at)[:-1].decode("utf-8", "surrogateescape")

    def value(self):
        """A counted byte string, or None for NULL."""
        length = self.int32()
        return None if length < 0 else self.take(length)


class SqlError(Exception):
    """An ErrorResponse. Its fields go by the protocol's letters."""

    def __init__(self, sqlstate, text, **fields):
        super().__init__(text)
        self.fields = {"S": "ERROR", "C": sqlstate, "M": text, **fields}

    @classmethod
    def decode(cls, body):
        parts = body.decode("utf-8", "surrogateescape").split("\0")
        fields = {part[0]: part[1:] for part in parts if part}
        return cls(fields["C"], fields["M"], **fields)

    def encode(self):
        fields = b"".join(cstring(letter + text) for letter, text in self.fields.items())
        return message(b"E", fields + b"\0")


class Stream:
    """A socket that carries messages. Output waits for flush(), as a real server's does."""

    def __init__(self, sock):
        self.sock = sock
        self.input = bytearray()
        self.output = bytearray()

    def _take(self, count):
        while len(self.input) < count:
            data = self.sock.recv(1 << 16)
            if not data:
                raise EOFError
            self.input += data
        taken = bytes(self.input[:count])
        del self.input[:count]
        return taken

    def read_packet(self):
        """The body of a message with no type letter, such as the startup packet."""
        length = int.from_bytes(self._take(4), "big", signed=True)
        if length < 4:
            raise EOFError
        return self._take(length - 4)

    def read(self):
        return self._take(1), self.read_packet()

    def send(self, kind, body=b""):
        self.write(message(kind, body))

    def write(self, data):
        self.output += data
        if len(self.output) >= 8192:
            self.flush()

    def flush(self):
        if self.output:
            self.sock.sendall(self.output)
            self.output.clear()

"""Result sets as Redshift sends them at each client_protocol_version."""
import struct

from .wire import Reader, cstring, int16, int32

EXTENDED_METADATA, BINARY_RESULTS, CASE_SENSITIVITY = 1, 2, 3
_NUMERIC = 1700
_UNSIZED_NUMERIC = (38 << 16 | 18) + 4  # Redshift has no numeric without a precision.
_CHARACTER_TYPES = (25, 1042, 1043)
_FIELD = struct.Struct("!IhIhiH")


class Columns:
    """One RowDescription, and the rows that go with it."""

    def __init__(self, description, formats, protocol):
        reader = Reader(description)
        self.fields = [(reader.cstring(), *_FIELD.unpack(reader.take(_FIELD.size))[:5])
                       for _ in range(reader.int16())]
        self.formats = formats if len(formats) > 1 else (formats or [0]) * len(self.fields)
        self.protocol = protocol

    def _modifier(self, type_, modifier):
        unsized = type_ == _NUMERIC and modifier < 0 and self.protocol >= BINARY_RESULTS
        return _UNSIZED_NUMERIC if unsized else modifier

    def describe(self, relations, database):
        by_oid = {relation.oid: relation for relation in relations if relation}
        body = int16(len(self.fields))
        for (name, table, number, type_, size, modifier), format_ in zip(self.fields, self.formats):
            body += cstring(name) + _FIELD.pack(table, number, type_, size,
                                                self._modifier(type_, modifier), format_)
            if self.protocol >= EXTENDED_METADATA:
                body += self._origin(by_oid.get(table), number, type_, database)
        return body

    def _origin(self, relation, number, type_, database):
        column = next((c for c in relation.columns if c[2] == number), None) if relation else None
        names = (relation.schema, relation.name, column[0], database) if column else ("",) * 4
        nullable, identity = (not column[3], column[4]) if column else (True, False)
        case_sensitive = self.protocol >= CASE_SENSITIVITY and type_ in _CHARACTER_TYPES
        flags = nullable | case_sensitive << 1 | identity << 4 | (not column) << 8 | 1 << 12
        return b"".join(map(cstring, names)) + int16(flags)

    def row(self, body):
        """Redshift's binary numeric is a scaled integer of 8 or 16 bytes."""
        if self.protocol < BINARY_RESULTS:
            return body
        reader = Reader(body)
        row = int16(reader.int16())
        for (*_, type_, _, modifier), format_ in zip(self.fields, self.formats):
            value = reader.value()
            if value is not None and format_ and type_ == _NUMERIC:
                value = _scaled(value, *divmod(self._modifier(type_, modifier) - 4, 1 << 16))
            row += int32(-1) if value is None else int32(len(value)) + value
        return row


def _scaled(numeric, precision, scale):
    count, weight, negative, _ = struct.unpack_from("!hhHh", numeric)
    value = 0
    for digit in struct.unpack_from(f"!{count}h", numeric, 8):
        value = value * 10000 + digit
    shift = 4 * (weight + 1 - count) + scale
    value = value * 10 ** shift if shift >= 0 else value // 10 ** -shift
    size = 8 if precision <= 18 else 16
    return (-value if negative else value).to_bytes(size, "big", signed=True)

#include "proxy/wire.h"

#include <arpa/inet.h>

span_t wire_read_bytes(wire_reader_t *reader, size_t count) {
  if (count > reader->rest.len) {
    *reader = (wire_reader_t){.overrun = true};
    return (span_t){};
  }
  span_t bytes = span_slice(reader->rest, 0, count);
  reader->rest = span_after(reader->rest, count);
  return bytes;
}

static uint32_t read_number(wire_reader_t *reader, size_t size) {
  span_t bytes = wire_read_bytes(reader, size);
  uint32_t value = 0;
  for (size_t i = 0; i < bytes.len; i++)
    value = value << 8 | (unsigned char)bytes.base[i];
  return value;
}

char wire_read_byte(wire_reader_t *reader) {
  return (char)read_number(reader, 1);
}

uint16_t wire_read_u16(wire_reader_t *reader) {
  return (uint16_t)read_number(reader, 2);
}

uint32_t wire_read_u32(wire_reader_t *reader) {
  return read_number(reader, 4);
}

span_t wire_read_string(wire_reader_t *reader) {
  size_t len = span_until(reader->rest, '\0').len;
  span_t string = wire_read_bytes(reader, len + 1);
  return reader->overrun ? (span_t){} : span_slice(string, 0, len);
}

span_t wire_read_value(wire_reader_t *reader) {
  uint32_t len = wire_read_u32(reader);
  return wire_read_bytes(reader, len == UINT32_MAX ? 0 : len);
}

span_t wire_take_message(span_t *bytes) {
  if (bytes->len < WIRE_HEADER_SIZE || wire_peek_u32(bytes->base + 1) >= bytes->len)
    return (span_t){};
  span_t message = span_slice(*bytes, 0, 1 + (size_t)wire_peek_u32(bytes->base + 1));
  *bytes = span_after(*bytes, message.len);
  return message;
}

size_t wire_begin(buf_t *out, char type) {
  buf_append_byte(out, type);
  size_t mark = buf_len(out);
  wire_put_u32(out, 0);
  return mark;
}

void wire_end(buf_t *out, size_t mark) {
  if (out->failed)
    return;
  uint32_t len = htonl((uint32_t)(buf_len(out) - mark));
  memcpy((char *)buf_span(out).base + mark, &len, sizeof len);
}

void wire_put_u16(buf_t *out, uint16_t value) {
  value = htons(value);
  buf_append(out, (span_t){(const char *)&value, sizeof value});
}

void wire_put_u32(buf_t *out, uint32_t value) {
  value = htonl(value);
  buf_append(out, (span_t){(const char *)&value, sizeof value});
}

void wire_put_string(buf_t *out, span_t string) {
  buf_append(out, string);
  buf_append_byte(out, '\0');
}

void wire_put_message(buf_t *out, char type, span_t body) {
  size_t mark = wire_begin(out, type);
  buf_append(out, body);
  wire_end(out, mark);
}

static void put_field(buf_t *out, char code, const char *value) {
  buf_append_byte(out, code);
  wire_put_string(out, span_of(value));
}

static void put_response(buf_t *out, char type, const char *severity, const char *sqlstate,
                         const char *message, const char *hint) {
  size_t mark = wire_begin(out, type);
  put_field(out, 'S', severity);
  put_field(out, 'V', severity);
  put_field(out, 'C', sqlstate);
  put_field(out, 'M', message);
  if (hint)
    put_field(out, 'H', hint);
  buf_append_byte(out, '\0');
  wire_end(out, mark);
}

void wire_put_error(buf_t *out, const char *severity, const char *sqlstate, const char *message,
                    const char *hint) {
  put_response(out, 'E', severity, sqlstate, message, hint);
}

void wire_put_notice(buf_t *out, const char *severity, const char *sqlstate, const char *message,
                     const char *hint) {
  put_response(out, 'N', severity, sqlstate, message, hint);
}

span_t wire_error_field(span_t body, char code) {
  wire_reader_t reader = {.rest = body};
  for (char found; (found = wire_read_byte(&reader)) != '\0';) {
    span_t value = wire_read_string(&reader);
    if (found == code)
      return value;
  }
  return (span_t){};
}

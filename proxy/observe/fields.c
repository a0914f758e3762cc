/* Every MERGE writes some twenty fields before its client is answered, so nothing here uses printf.
 */
#include "proxy/observe/fields.h"

void fields_put_key(const fields_t *fields, const char *key) {
  buf_t *out = fields->out;
  if (!fields->is_json)
    buf_append_byte(out, ' ');
  else if (buf_len(out) > 0 && buf_span(out).base[buf_len(out) - 1] == '{')
    buf_append_byte(out, '"');
  else
    buf_append(out, SPAN(",\""));
  buf_append(out, span_of(key));
  buf_append(out, fields->is_json ? SPAN("\":") : SPAN("="));
}

void fields_put_text(const fields_t *fields, span_t text, escape_t style) {
  bool is_quoted = style != ESCAPE_BARE;
  bool is_cut = text.len > FIELDS_LONGEST_TEXT;
  if (is_quoted)
    buf_append_byte(fields->out, '"');
  escape_append(fields->out, is_cut ? span_slice(text, 0, FIELDS_LONGEST_TEXT) : text, style);
  if (is_cut)
    buf_append(fields->out, SPAN("..."));
  if (is_quoted)
    buf_append_byte(fields->out, '"');
}

static void put_digits(buf_t *out, uint64_t number, size_t fewest) {
  char digits[20];
  size_t at = sizeof digits;
  for (; number > 0 || sizeof digits - at < fewest; number /= 10)
    digits[--at] = (char)('0' + number % 10);
  buf_append(out, (span_t){digits + at, sizeof digits - at});
}

void fields_put_milliseconds(const fields_t *fields, uint64_t ns) {
  put_digits(fields->out, ns / 1000000, 1);
  buf_append_byte(fields->out, '.');
  put_digits(fields->out, ns / 1000 % 1000, 3);
}

void fields_add_text(const fields_t *fields, const char *key, span_t text) {
  if (text.len == 0)
    return;
  fields_put_key(fields, key);
  if (fields->is_json)
    fields_put_text(fields, text, ESCAPE_JSON);
  else
    fields_put_text(fields, text, escape_needs_quotes(text) ? ESCAPE_QUOTED : ESCAPE_BARE);
}

void fields_add_count(const fields_t *fields, const char *key, uint64_t count) {
  fields_put_key(fields, key);
  put_digits(fields->out, count, 1);
}

void fields_add_milliseconds(const fields_t *fields, const char *key, uint64_t ns) {
  fields_put_key(fields, key);
  fields_put_milliseconds(fields, ns);
}

void fields_add_client(const fields_t *fields, const client_names_t *client) {
  fields_add_text(fields, "client", client->address);
  fields_add_text(fields, "user", client->user);
  fields_add_text(fields, "database", client->database);
}

/* Ranks a group's rows without the server, where the bytes of their keys leave no doubt. */
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/session/group_values.h"

enum { UUID_BYTES = 16 };

static int hex_digit(char digit) {
  return digit >= '0' && digit <= '9'   ? digit - '0'
         : digit >= 'a' && digit <= 'f' ? digit - 'a' + 10
         : digit >= 'A' && digit <= 'F' ? digit - 'A' + 10
                                        : -1;
}

static bool put_uuid(buf_t *out, value_t value) {
  if (value.format != 0) {
    buf_append(out, value.bytes);
    return value.bytes.len == UUID_BYTES;
  }
  char bytes[UUID_BYTES] = {};
  size_t digits = 0;
  for (const char *at = value.bytes.base; at < value.bytes.base + value.bytes.len; at++) {
    if (*at == '-')
      continue;
    if (hex_digit(*at) < 0 || digits == 2 * sizeof bytes)
      return false;
    bytes[digits / 2] = (char)((unsigned char)bytes[digits / 2] * 16 + hex_digit(*at));
    digits++;
  }
  buf_append(out, (span_t){bytes, sizeof bytes});
  return true;
}

/* Only ASCII will do, since a conversion can make two other characters one; and no trailing blank,
 * which a column drops if it passes the length. */
static bool put_text(buf_t *out, span_t text) {
  for (size_t i = 0; i < text.len; i++)
    if (text.base[i] & 0x80)
      return false;
  wire_put_u32(out, (uint32_t)text.len);
  buf_append(out, text);
  return text.len == 0 || text.base[text.len - 1] != ' ';
}

/* Appends bytes that are the same just if the values are equal. Returns false if it cannot. */
static bool put_form(buf_t *out, plain_kind_t kind, value_t value) {
  buf_append_byte(out, (char)value.is_null);
  if (value.is_null)
    return true;
  if (kind == PLAIN_UUID)
    return value.type == UUID_OID && put_uuid(out, value);
  if (kind == PLAIN_TEXT)
    return (value.type == TEXT_OID || value.type == VARCHAR_OID) && put_text(out, value.bytes);
  int64_t number;
  if (!value_as_integer(value, &number))
    return false;
  buf_append(out, (span_t){(const char *)&number, sizeof number});
  return true;
}

typedef struct {
  const buf_t *forms;
  size_t start, end; /* of its key among them */
  uint16_t number;
} entry_t;

/* The key is followed by each value that is stored in it, which must be the same. */
static bool put_key(buf_t *out, plain_key_t key, const group_row_t *row, bool *can_match) {
  value_t values[MOST_PARAMETERS];
  for (value_reader_t reader = values_of(row); reader.rest.len > 0;) {
    size_t index = reader.index;
    values[index] = value_take(&reader);
  }
  VECTOR_EACH (part, key) {
    uint16_t sought = part->parameters.items[0];
    size_t start = buf_len(out);
    if (!put_form(out, part->kind, values[sought]))
      return false;
    size_t end = buf_len(out);
    *can_match &= part->is_null_safe || !values[sought].is_null;
    VECTOR_EACH (stored, part->parameters) {
      size_t from = buf_len(out);
      if (*stored != sought &&
          !(put_form(out, part->kind, values[*stored]) &&
            span_equal(span_slice(buf_span(out), start, end), span_after(buf_span(out), from))))
        return false;
    }
  }
  return !out->failed;
}

static int compare_keys(const entry_t *one, const entry_t *other) {
  const char *forms = buf_span(one->forms).base;
  size_t len = one->end - one->start;
  size_t other_len = other->end - other->start;
  return len != other_len ? (len < other_len ? -1 : 1)
                          : memcmp(forms + one->start, forms + other->start, len);
}

static int compare_entries(const void *left, const void *right) {
  const entry_t *one = left;
  const entry_t *other = right;
  int order = compare_keys(one, other);
  return order != 0 ? order : one->number - other->number;
}

bool group_rank(group_t *group, plain_key_t key) {
  entry_t entries[MOST_GROUPED_ROWS];
  size_t count = 0;
  buf_t forms = {};
  bool is_plain = key.count > 0;
  for (size_t i = 0; is_plain && i < group->count; i++) {
    bool can_match = true;
    size_t start = buf_len(&forms);
    is_plain = put_key(&forms, key, &group->rows[i], &can_match);
    if (can_match)
      entries[count++] = (entry_t){&forms, start, buf_len(&forms), (uint16_t)i};
  }
  if (is_plain)
    qsort(entries, count, sizeof *entries, compare_entries);
  for (size_t i = 1; is_plain && i < count; i++)
    if (compare_keys(&entries[i - 1], &entries[i]) == 0)
      group->rows[entries[i].number].round = group->rows[entries[i - 1].number].round + 1;
  buf_free(&forms);
  return is_plain;
}

bool group_count_rounds(group_t *group) {
  for (size_t i = 0; i < group->count; i++) {
    if (group->rows[i].round == 0)
      return false;
    group->rounds = MAX(group->rounds, group->rows[i].round);
  }
  return group->rounds <= 1 + group->count / group->least;
}

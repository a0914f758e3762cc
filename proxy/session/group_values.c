/* A group's values go to the server in the format and the type that each had: as so many
 * parameters, or as an array for each of the client's. */
#include "proxy/session/group_values.h"

enum { TEXT_FORMAT, BINARY_FORMAT };

value_t value_take(value_reader_t *reader) {
  const group_row_t *row = reader->row;
  size_t index = reader->index++;
  uint32_t len = wire_peek_u32(reader->rest.base);
  value_t value = {wire_peek_u32(group_types_of(row->prepared).base + index * sizeof(uint32_t)),
                   .is_null = len > INT32_MAX};
  if (row->formats.len > 0) {
    const char *code = row->formats.base + (row->formats.len > sizeof(uint16_t) ? 2 * index : 0);
    value.format = (uint16_t)((unsigned char)code[0] << 8 | (unsigned char)code[1]);
  }
  value.bytes = (span_t){reader->rest.base + sizeof len, value.is_null ? 0 : len};
  reader->rest = span_after(reader->rest, sizeof len + value.bytes.len);
  return value;
}

static value_t value_at(value_reader_t *reader, size_t index) {
  while (reader->index < index)
    value_take(reader);
  return value_take(reader);
}

static size_t width_of(uint32_t integer_type) {
  return integer_type == INT2_OID ? 2 : integer_type == INT4_OID ? 4 : 8;
}

static bool read_digits(span_t text, int64_t *number) {
  enum { MOST_DIGITS = 18 };
  bool is_negative = span_starts_with(text, "-");
  text = span_after(text, is_negative);
  *number = 0;
  for (size_t i = 0; i < text.len; i++) {
    if (text.base[i] < '0' || text.base[i] > '9' || i == MOST_DIGITS)
      return false;
    *number = *number * 10 + (text.base[i] - '0');
  }
  *number = is_negative ? -*number : *number;
  return text.len > 0;
}

bool value_as_integer(value_t value, int64_t *number) {
  if (!type_is_integer(value.type))
    return false;
  if (value.format == TEXT_FORMAT)
    return read_digits(value.bytes, number);
  if (value.bytes.len != width_of(value.type))
    return false;
  uint64_t bits = value.bytes.base[0] & 0x80 ? UINT64_MAX : 0;
  for (size_t i = 0; i < value.bytes.len; i++)
    bits = bits << 8 | (unsigned char)value.bytes.base[i];
  *number = (int64_t)bits;
  return true;
}

/* A NULL is given the type of the other values, which it could otherwise change. */
static void find_types_for_nulls(const group_t *group, uint32_t *types) {
  for (const group_row_t *row = group->rows; row < group->rows + group->count; row++)
    for (value_reader_t reader = values_of(row); reader.rest.len > 0;) {
      value_t value = value_take(&reader);
      if (!value.is_null || row == group->rows)
        types[reader.index - 1] = value.type;
    }
}

static void put_value(buf_t *out, value_t value) {
  wire_put_u32(out, value.is_null ? UINT32_MAX : (uint32_t)value.bytes.len);
  buf_append(out, value.bytes);
}

static void join_values(arguments_t *arguments, buf_t *values) {
  buf_append(&arguments->parameters, buf_span(values));
  arguments->parameters.failed |= values->failed;
  buf_free(values);
}

void group_bind(arguments_t *arguments, const group_t *group, const rows_t *rows,
                const uint16_t *numbers, size_t count) {
  uint32_t null_types[MOST_PARAMETERS] = {};
  find_types_for_nulls(group, null_types);
  buf_t values = {};
  wire_put_u16(&arguments->parameters, (uint16_t)(count * rows->parameters.count));
  wire_put_u16(&values, (uint16_t)(count * rows->parameters.count));
  for (size_t n = 0; n < count; n++) {
    value_reader_t reader = values_of(&group->rows[numbers[n]]);
    VECTOR_EACH (index, rows->parameters) {
      value_t value = value_at(&reader, *index);
      wire_put_u32(&arguments->types, value.is_null ? null_types[*index] : value.type);
      wire_put_u16(&arguments->parameters, value.format);
      put_value(&values, value);
    }
  }
  join_values(arguments, &values);
}

/* 0 for a type that is not among the common built-in ones. */
static uint32_t array_of(uint32_t type) {
  static const struct {
    uint32_t element, array;
  } types[] = {
      {16, 1000},   {17, 1001},   {20, 1016},   {21, 1005},   /* bool, bytea, int8, int2 */
      {23, 1007},   {25, 1009},   {114, 199},   {700, 1021},  /* int4, text, json, float4 */
      {701, 1022},  {1042, 1014}, {1043, 1015}, {1082, 1182}, /* float8, bpchar, varchar, date */
      {1083, 1183}, {1114, 1115}, {1184, 1185}, {1186, 1187}, /* times, and interval */
      {1700, 1231}, {2950, 2951}, {3802, 3807},               /* numeric, uuid, jsonb */
  };
  for (size_t i = 0; i < COUNT_OF(types); i++)
    if (types[i].element == type)
      return types[i].array;
  return 0;
}

/* In some encodings a backslash may be the end of a character. */
static bool fits_quotes(span_t text, encoding_t encoding) {
  bool is_safe = encoding == ENCODING_UTF8 || encoding == ENCODING_SINGLE_BYTE;
  for (size_t i = 0; !is_safe && i < text.len; i++)
    if (text.base[i] & 0x80)
      return false;
  return true;
}

/* Gives `model` the type and the format of the array's elements. Returns false if the values have
 * no one form. Binary integers take the widest of their types, as they would in VALUES. */
static bool find_model(const value_t *values, size_t count, encoding_t encoding, value_t *model) {
  *model = values[0];
  for (const value_t *value = values; value < values + count; value++) {
    if (value->is_null)
      continue;
    if (model->is_null)
      *model = *value;
    bool is_binary = value->format == BINARY_FORMAT;
    if (value->format != model->format || value->format > BINARY_FORMAT)
      return false;
    if (is_binary && type_is_integer(model->type) && value_as_integer(*value, &(int64_t){}))
      model->type = width_of(value->type) > width_of(model->type) ? value->type : model->type;
    else if (value->type != model->type ||
             (is_binary ? type_is_integer(value->type) : !fits_quotes(value->bytes, encoding)))
      return false;
  }
  return model->format <= BINARY_FORMAT && array_of(model->type) != 0;
}

/* With array_nulls off, the word NULL in an array's text is taken for a value. Most types reject
 * that, and the group fails. Strings would not, so they go in binary, which has the same bytes.
 * Returns false for bytea, which has no such way out. */
static bool keep_nulls(value_t *values, size_t count) {
  bool has_null = false;
  bool has_bytes_as_text = false;
  for (value_t *value = values; value < values + count; value++) {
    if (value->format == TEXT_FORMAT &&
        (value->type == TEXT_OID || value->type == VARCHAR_OID || value->type == BPCHAR_OID))
      value->format = BINARY_FORMAT;
    has_null |= value->is_null;
    has_bytes_as_text |= value->type == BYTEA_OID && value->format == TEXT_FORMAT;
  }
  return !has_null || !has_bytes_as_text;
}

static void put_quoted(buf_t *out, span_t text) {
  buf_append_byte(out, '"');
  size_t start = 0;
  for (size_t i = 0; i < text.len; i++)
    if (text.base[i] == '"' || text.base[i] == '\\') {
      buf_append(out, span_slice(text, start, i));
      buf_append_byte(out, '\\');
      start = i;
    }
  buf_append(out, span_after(text, start));
  buf_append_byte(out, '"');
}

static void put_text_array(buf_t *out, const value_t *values, size_t count) {
  for (size_t i = 0; i < count; i++) {
    buf_append_byte(out, i == 0 ? '{' : ',');
    if (values[i].is_null)
      buf_append(out, SPAN("NULL"));
    else
      put_quoted(out, values[i].bytes);
  }
  buf_append_byte(out, '}');
}

static void put_binary_array(buf_t *out, const value_t *values, size_t count, uint32_t type) {
  enum { DIMENSIONS = 1, MAY_HAVE_NULLS = 1, LOWER_BOUND = 1 };
  const uint32_t header[] = {DIMENSIONS, MAY_HAVE_NULLS, type, (uint32_t)count, LOWER_BOUND};
  for (size_t i = 0; i < COUNT_OF(header); i++)
    wire_put_u32(out, header[i]);
  for (const value_t *value = values; value < values + count; value++) {
    if (value->type == type || value->is_null) {
      put_value(out, *value);
      continue;
    }
    wire_put_u32(out, (uint32_t)width_of(type));
    for (size_t width = value->bytes.len; width < width_of(type); width++)
      buf_append_byte(out, value->bytes.base[0] & 0x80 ? (char)0xFF : 0);
    buf_append(out, value->bytes);
  }
}

static bool add_array(arguments_t *arguments, buf_t *out, value_t *values, size_t count,
                      encoding_t encoding) {
  value_t model;
  if (!keep_nulls(values, count) || !find_model(values, count, encoding, &model))
    return false;
  buf_t array = {};
  if (model.format == BINARY_FORMAT)
    put_binary_array(&array, values, count, model.type);
  else
    put_text_array(&array, values, count);
  wire_put_u32(&arguments->types, array_of(model.type));
  wire_put_u16(&arguments->parameters, model.format);
  put_value(out, (value_t){.bytes = buf_span(&array)});
  out->failed |= array.failed;
  buf_free(&array);
  return true;
}

bool group_bind_arrays(arguments_t *arguments, const group_t *group, const rows_t *rows,
                       encoding_t encoding, const uint16_t *numbers, size_t count) {
  value_reader_t readers[MOST_GROUPED_ROWS];
  value_t column[MOST_GROUPED_ROWS];
  char as_sent[MOST_GROUPED_ROWS][sizeof(uint16_t)];
  if (count == 0)
    return false;
  for (size_t n = 0; n < count; n++) {
    readers[n] = values_of(&group->rows[numbers[n]]);
    as_sent[n][0] = (char)(numbers[n] >> 8);
    as_sent[n][1] = (char)numbers[n];
    column[n] = (value_t){INT2_OID, BINARY_FORMAT, .bytes = {as_sent[n], sizeof as_sent[n]}};
  }
  uint16_t arrays = (uint16_t)(1 + rows->parameters.count);
  buf_t values = {};
  wire_put_u16(&arguments->parameters, arrays);
  wire_put_u16(&values, arrays);
  bool is_bound = add_array(arguments, &values, column, count, encoding);
  for (size_t i = 0; is_bound && i < rows->parameters.count; i++) {
    for (size_t n = 0; n < count; n++)
      column[n] = value_at(&readers[n], rows->parameters.items[i]);
    is_bound = add_array(arguments, &values, column, count, encoding);
  }
  join_values(arguments, &values);
  if (!is_bound)
    group_free_arguments(arguments);
  return is_bound;
}

void group_free_arguments(arguments_t *arguments) {
  buf_free(&arguments->types);
  buf_free(&arguments->parameters);
}

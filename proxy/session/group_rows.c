/* Finds the executions of a group among the client's messages. */
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/session/group_values.h"
#include "proxy/session/parameters.h"

enum { UNKNOWN_OID = 705 };
/* Redshift takes no more parameters, and is slow to plan a long UNION. */
enum { MOST_VALUES = INT16_MAX, MOST_UNITED_ROWS = 256, MOST_BYTES = 1024 * 1024 };

span_t group_types_of(const prepared_t *prepared) {
  span_t description = buf_span(&prepared->parameter_types);
  return span_after(description, MIN(description.len, sizeof(uint16_t)));
}

static size_t count_parameters(const prepared_t *prepared) {
  return group_types_of(prepared).len / sizeof(uint32_t);
}

typedef struct {
  const session_t *session;
  const prepared_t *model;   /* what the portal last ran */
  const batch_plan_t *study; /* may be NULL */
  span_t rest;
  bool has_run_out;
  /* For each parameter, the type of its first value. A loosely typed NULL does not count. */
  uint32_t types[MOST_PARAMETERS];
} gatherer_t;

/* Takes the next message if it is whole and of this type. */
static bool take(gatherer_t *gatherer, char type, span_t *body) {
  span_t rest = gatherer->rest;
  if (rest.len > 0 && rest.base[0] != type)
    return false;
  span_t message = wire_take_message(&rest);
  gatherer->has_run_out = message.len == 0;
  if (message.len == 0)
    return false;
  gatherer->rest = rest;
  *body = span_after(message, WIRE_HEADER_SIZE);
  return true;
}

/* Only the unnamed statement can be parsed again, and it must come out the same. */
static bool parses_again(const gatherer_t *gatherer, span_t body) {
  const prepared_t *unnamed = registry_find(&gatherer->session->registry, SPAN(""));
  return unnamed &&
         span_equal(span_after(buf_span(&unnamed->submission->message), WIRE_HEADER_SIZE), body);
}

static bool is_like_model(const gatherer_t *gatherer, const prepared_t *prepared, span_t name) {
  const prepared_t *model = gatherer->model;
  if (prepared == model)
    return true;
  return prepared && prepared->planned && !prepared->is_from_sql &&
         span_equal(prepared->submission->fields.text, model->submission->fields.text) &&
         (!gatherer->study || name.len == 0 || prepared->first_columns == model->first_columns);
}

static bool read_parameters(const gatherer_t *gatherer, span_t parameters, group_row_t *row) {
  wire_reader_t reader = {.rest = parameters};
  uint16_t format_count = wire_read_u16(&reader);
  row->formats = wire_read_bytes(&reader, format_count * sizeof(uint16_t));
  uint16_t count = wire_read_u16(&reader);
  row->values = reader.rest;
  return count > 0 && count <= MOST_PARAMETERS && (format_count <= 1 || format_count == count) &&
         (!gatherer->study || (count == count_parameters(row->prepared) &&
                               count == gatherer->study->merged.parameters.count));
}

/* In binary, a count is followed by the weight in base 10,000, the sign and the scale. */
static bool has_few_digits(span_t number, uint16_t format) {
  if (format != 0) {
    wire_reader_t reader = {.rest = number};
    wire_read_u16(&reader);
    int16_t weight = (int16_t)wire_read_u16(&reader);
    return weight < UNITED_WHOLE_DIGITS / 4 && wire_read_u16(&reader) < 0x8000 &&
           wire_read_u16(&reader) <= UNITED_SCALE;
  }
  for (size_t i = 0; i < number.len; i++)
    if (number.base[i] > '9')
      return false; /* It has an exponent, or is a word. */
  size_t whole = span_until(number, '.').len;
  return whole <= UNITED_WHOLE_DIGITS && number.len - whole <= 1 + UNITED_SCALE;
}

/* The cast of a numeric in a UNION also changes its scale. */
static bool can_carry(const batch_plan_t *study, size_t index, value_t value) {
  bool is_cast = study->merged.is_cast[index];
  if (value.type == 0 || value.type == UNKNOWN_OID)
    return false;
  if (study->merged.is_values_list || (!is_cast && value.type != NUMERIC_OID))
    return true;
  return study->is_loosely_typed[index] &&
         (value.is_null ||
          (is_cast && value.type == NUMERIC_OID && has_few_digits(value.bytes, value.format)));
}

/* An upsert casts its values. Only when it runs alone is the server asked whether an INSERT would
 * take their types. */
static bool has_tried_types(const gatherer_t *gatherer, const prepared_t *prepared) {
  return !gatherer->session->grouping->study->plan.is_upsert || prepared->has_been_used ||
         span_equal(group_types_of(prepared), group_types_of(gatherer->model));
}

static bool types_fit(gatherer_t *gatherer, const group_row_t *row) {
  const sql_fields_t *parsed = &row->prepared->submission->fields;
  if (gatherer->study->types_by_memory && parsed->name.len == 0 &&
      !span_equal(parsed->parameter_types, group_types_of(row->prepared)))
    return false;
  if ((gatherer->study->has_fixed_types &&
       !span_equal(gatherer->study->types, group_types_of(row->prepared))) ||
      !has_tried_types(gatherer, row->prepared))
    return false;
  for (value_reader_t reader = values_of(row); reader.rest.len > 0;) {
    size_t index = reader.index;
    bool is_loose = gatherer->study->is_loosely_typed[index];
    uint32_t *first = &gatherer->types[index];
    value_t value = value_take(&reader);
    bool counts = !value.is_null || !is_loose;
    if (counts && !*first)
      *first = value.type;
    bool are_integers = is_loose && type_is_integer(value.type) && type_is_integer(*first);
    if (!can_carry(gatherer->study, index, value) ||
        (counts && value.type != *first && !are_integers))
      return false;
  }
  return true;
}

static bool read_bind(gatherer_t *gatherer, span_t body, group_row_t *row) {
  const session_t *session = gatherer->session;
  bind_t bind = parameters_read_bind(body);
  if (!bind.is_whole || bind.portal.len > 0 || (row->has_parse && bind.statement.len > 0) ||
      sql_digest(bind.result_formats) != session->grouping->result_formats)
    return false;
  row->prepared = registry_find(&session->registry, bind.statement);
  return is_like_model(gatherer, row->prepared, bind.statement) &&
         read_parameters(gatherer, bind.parameters, row) &&
         (!gatherer->study || types_fit(gatherer, row));
}

/* A limit on the rows of RETURNING could suspend the portal. */
static bool is_whole_execute(const gatherer_t *gatherer, span_t body) {
  const prepared_t *model = gatherer->model;
  return span_equal(body, SPAN("\0\0\0\0\0")) ||
         (body.len == 1 + sizeof(uint32_t) && body.base[0] == '\0' &&
          !reply_shows_rows(prepared_reply(model, model->planned)));
}

static bool read_row(gatherer_t *gatherer, group_row_t *row) {
  span_t body;
  row->has_parse = take(gatherer, 'P', &body);
  if ((row->has_parse && !parses_again(gatherer, body)) || !take(gatherer, 'B', &body) ||
      !read_bind(gatherer, body, row))
    return false;
  row->has_describe = take(gatherer, 'D', &body);
  return (!row->has_describe || span_equal(body, SPAN("P\0"))) && take(gatherer, 'E', &body) &&
         is_whole_execute(gatherer, body);
}

extent_t group_gather(const session_t *session, span_t bytes, size_t most, group_row_t *rows) {
  const planned_t *study = session->grouping->study;
  gatherer_t gatherer = {session, registry_find_portal(&session->registry, SPAN(""))->prepared,
                         study ? study->plan.batch : nullptr,
                         .rest = span_slice(bytes, 0, MIN(bytes.len, MOST_BYTES))};
  if (study) {
    const rows_t *merged = &gatherer.study->merged;
    most = MIN(most, MOST_VALUES / merged->parameters.count);
    most = merged->is_values_list ? most : MIN(most, MOST_UNITED_ROWS);
  }
  extent_t found = {};
  for (group_row_t row = {}; found.count < most && read_row(&gatherer, &row); found.count++) {
    found.bytes = (size_t)(gatherer.rest.base - bytes.base);
    if (rows)
      rows[found.count] = row;
  }
  found.may_grow = gatherer.has_run_out;
  return found;
}

void group_free(group_t *group) {
  if (!group)
    return;
  for (size_t i = 0; i < group->count; i++)
    buf_free(&group->rows[i].returned);
  buf_free(&group->messages);
  buf_free(&group->description);
  free(group->rows);
  free(group);
}

group_t *group_new(const session_t *session, span_t bytes, size_t count, size_t least) {
  group_t *group = calloc(1, sizeof *group);
  if (!group || !(group->rows = calloc(count, sizeof *group->rows)) ||
      !buf_try_reserve(&group->messages, bytes.len)) {
    group_free(group);
    return nullptr;
  }
  buf_append(&group->messages, bytes);
  bytes = buf_span(&group->messages);
  group->count = group_gather(session, bytes, count, group->rows).count;
  group->least = least;
  for (size_t i = 0; i < group->count; i++)
    group->rows[i].round = 1;
  group->is_ranked = group_rank(group, session->grouping->study->plan.batch->plain_key);
  group->next_round = 1;
  group->result_formats =
      parameters_read_bind(span_after(wire_take_message(&bytes), WIRE_HEADER_SIZE)).result_formats;
  const prepared_t *first = group->rows[0].prepared;
  group->gives_rows = reply_shows_rows(prepared_reply(first, first->planned));
  group->limits_waits = first->planned->plan.kind == PLAN_POSTGRES;
  return group;
}

#include "rewrite/sql/code.h"

#include <assert.h>
#include <stdarg.h>
#include <stdlib.h>

#include "rewrite/sql/node.h"

/* Sizes stop growing here, since shared parts could multiply them without end. */
#define LARGEST_SIZE (SIZE_MAX / 4)

const struct code code_end;

codes_t codes_until_end(code_t *items) {
  codes_t codes = {.items = items};
  while (items[codes.count] != &code_end)
    codes.count++;
  return codes;
}

static struct code *new_code(const writer_t *w, code_kind_t kind, span_t text) {
  struct code *code = POOL_NEW(w->pool, struct code, 1);
  *code = (struct code){.kind = kind, .serial = w->serial, .size = text.len, .text = text};
  return code;
}

size_t sql_size(code_t code) {
  return code ? code->size : 0;
}

static void grow(struct code *code, size_t size) {
  code->size = code->size + size < LARGEST_SIZE ? code->size + size : LARGEST_SIZE;
}

code_t code_branch(const writer_t *w, code_kind_t kind, span_t text, codes_t parts) {
  code_t *kept = POOL_NEW(w->pool, code_t, parts.count);
  struct code *code = new_code(w, kind, text);
  code->parts = kept;
  code->size = 0;
  VECTOR_EACH (part, parts) {
    if (!*part)
      continue;
    kept[code->part_count++] = *part;
    grow(code, (*part)->size + (kind == CODE_LIST ? text.len + 2 : 1));
  }
  return code->part_count > 0 ? code : nullptr;
}

static code_t client_text(const writer_t *w, range_t range, size_t start, size_t end) {
  if (start == end)
    return nullptr;
  struct code *code = new_code(w, CODE_CLIENT, span_slice(w->tokens->text, start, end));
  code->range = range;
  return code;
}

static size_t end_of(const writer_t *w, range_t range) {
  return w->tokens->list.items[range.to - 1].end;
}

static code_t number(const writer_t *w, int value) {
  return new_code(w, CODE_TEXT, span_of(pool_printf(w->pool, "%d", value)));
}

static code_t take_argument(const writer_t *w, char directive, va_list *args) {
  switch (directive) {
  case 'C':
    return va_arg(*args, code_t);
  case 'Q':
    return code_branch(w, CODE_SUBQUERY, (span_t){}, CODES(va_arg(*args, code_t)));
  case 's':
    return new_code(w, CODE_TEXT, span_of(va_arg(*args, const char *)));
  case 'S':
    return new_code(w, CODE_TEXT, va_arg(*args, span_t));
  case 'd':
    return number(w, va_arg(*args, int));
  case 'I':
    return new_code(w, CODE_NAME, va_arg(*args, span_t));
  case 'L':
    return new_code(w, CODE_STRING, va_arg(*args, span_t));
  case 'V':
    return sql_splice(w, va_arg(*args, range_t), (edits_t){});
  case 'T':
    return w->target_item;
  case 't':
    return w->target_name;
  default:
    assert(directive == 'u');
    return w->source_name;
  }
}

code_t sql(const writer_t *w, const char *template, ...) {
  struct code *code = new_code(w, CODE_TEMPLATE, span_of(template));
  for (const char *at = template; (at = strchr(at, '%')); at += 2)
    code->part_count++;
  code_t *parts = POOL_NEW(w->pool, code_t, code->part_count);
  code->parts = parts;

  va_list args;
  va_start(args, template);
  for (const char *at = template; (at = strpbrk(at, "%@#~")); at++) {
    if (*at == '%')
      grow(code, sql_size(*parts++ = take_argument(w, *++at, &args)));
    else
      grow(code, *at == '~' ? strlen("pg_catalog") : strlen("mp_"));
  }
  va_end(args);
  return code->size > 0 ? code : nullptr;
}

code_t sql_generated_name(const writer_t *w, span_t ending) {
  return new_code(w, CODE_GENERATED_NAME, ending);
}

void sql_add(const writer_t *w, codes_t *list, code_t code) {
  if (code)
    VECTOR_PUSH(w->pool, *list, code);
}

code_t sql_joined(const writer_t *w, const char *joint, codes_t items) {
  return code_branch(w, CODE_LIST, span_of(joint), items);
}

code_t sql_list(const writer_t *w, codes_t items) {
  return sql_joined(w, ",", items);
}

code_t sql_all(const writer_t *w, codes_t tests) {
  return sql_joined(w, "AND", tests);
}

code_t sql_any(const writer_t *w, codes_t tests) {
  return sql_joined(w, "OR", tests);
}

code_t sql_strings(const writer_t *w, const span_t *names, size_t count) {
  map_t seen = {};
  codes_t strings = {};
  for (size_t i = 0; i < count; i++)
    if (map_add(&seen, w->pool, names[i], nullptr))
      sql_add(w, &strings, sql(w, "%L", names[i]));
  return sql_list(w, strings);
}

code_t sql_in_place_of(const writer_t *w, range_t range, code_t code) {
  if (!code || range_is_empty(range))
    return code;
  struct code *stand_in = (struct code *)code_branch(w, CODE_STAND_IN, (span_t){}, CODES(code));
  stand_in->range = range;
  return stand_in;
}

/* By place; of those that start together the longest first, and then the earliest. */
static int compare_edits(const void *left, const void *right) {
  const edit_t *a = *(const edit_t *const *)left;
  const edit_t *b = *(const edit_t *const *)right;
  if (a->range.from != b->range.from)
    return a->range.from < b->range.from ? -1 : 1;
  if (a->range.to != b->range.to)
    return a->range.to > b->range.to ? -1 : 1;
  return a < b ? -1 : a > b;
}

/* A word or a quoted name that touches an edit must not run together with it. */
static code_t gap_before(const writer_t *w, uint32_t at, uint32_t neighbour) {
  const token_t *list = w->tokens->list.items;
  bool touches = list[at - 1].end == list[at].start && list[neighbour].kind != TOKEN_SYMBOL;
  return touches ? new_code(w, CODE_TEXT, SPAN(" ")) : nullptr;
}

code_t sql_splice(const writer_t *w, range_t range, edits_t edits) {
  if (range_is_empty(range))
    return nullptr;
  size_t done = token_offset(w->tokens, range.from);
  if (edits.count == 0)
    return client_text(w, range, done, end_of(w, range));
  const edit_t **sorted = POOL_NEW(w->pool, const edit_t *, edits.count);
  for (size_t i = 0; i < edits.count; i++)
    sorted[i] = &edits.items[i];
  qsort(sorted, edits.count, sizeof *sorted, compare_edits);

  codes_t parts = {};
  uint32_t next = range.from;
  for (size_t i = 0; i < edits.count; i++) {
    range_t edited = sorted[i]->range;
    if (edited.from < next || edited.to > range.to || range_is_empty(edited))
      continue;
    size_t start = token_offset(w->tokens, edited.from);
    sql_add(w, &parts, client_text(w, (range_t){next, edited.from}, done, start));
    if (edited.from > range.from)
      sql_add(w, &parts, gap_before(w, edited.from, edited.from - 1));
    sql_add(w, &parts, sorted[i]->code);
    if (edited.to < range.to)
      sql_add(w, &parts, gap_before(w, edited.to, edited.to));
    next = edited.to;
    done = end_of(w, edited);
  }
  sql_add(w, &parts, client_text(w, (range_t){next, range.to}, done, end_of(w, range)));
  return code_branch(w, CODE_SEQUENCE, (span_t){}, parts);
}

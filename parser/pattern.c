#include "parser/pattern.h"

#include <ctype.h>

/* So many digits always fit 64 bits. */
enum { MOST_DIGITS = 18 };

static char byte_at(span_t text, size_t at) {
  return at < text.len ? text.base[at] : '\0';
}

static size_t skip_digits(span_t text, size_t at) {
  while (isdigit((unsigned char)byte_at(text, at)))
    at++;
  return at;
}

/* Only the plain spellings: 12, -12 and 1.5. Before a cast, a minus is an operator. */
static bool read_number(span_t text, hole_t *hole) {
  bool is_negative = !hole->is_cast && byte_at(text, hole->start) == '-';
  size_t first = hole->start + is_negative;
  hole->end = skip_digits(text, first);
  if (hole->end == first || hole->end - first > MOST_DIGITS)
    return false;
  int64_t value = 0;
  for (size_t at = first; at < hole->end; at++)
    value = value * 10 + (text.base[at] - '0');
  hole->type = value - is_negative <= INT32_MAX ? HOLE_INT4 : HOLE_INT8;
  if (byte_at(text, hole->end) == '.') {
    hole->end = skip_digits(text, hole->end + 1);
    hole->type = HOLE_NUMERIC;
  }
  return true;
}

static bool read_word_or_string(const lexical_rules_t *rules, span_t text, hole_t *hole) {
  lexeme_t lexeme = skim_next(rules, text, hole->start);
  span_t literal = span_slice(text, lexeme.start, lexeme.end);
  bool is_bool = span_is_nocase(literal, "true") || span_is_nocase(literal, "false");
  hole->end = lexeme.end;
  hole->type = is_bool ? HOLE_BOOL : HOLE_UNTYPED;
  if (lexeme.kind != LEXEME_STRING)
    return is_bool || span_is_nocase(literal, "null");
  return !lexeme.unterminated && (literal.base[0] == '\'' || span_starts_with(literal, "E'"));
}

/* Fills a hole whose start is set. What stands on either side cannot run into the literal. */
static bool read_literal(const lexical_rules_t *rules, span_t text, hole_t *hole) {
  if (!read_number(text, hole) && !read_word_or_string(rules, text, hole))
    return false;
  return hole->end < text.len && strchr(" \t\r\n,(", text.base[hole->start - 1]) &&
         strchr(" \t\r\n,):", text.base[hole->end]);
}

static bool is_inside_cast(const tokens_t *tokens, uint32_t at) {
  uint32_t opener = at < tokens->list.count ? tokens->list.items[at].opener : NO_TOKEN;
  return opener != NO_TOKEN && token_is(tokens, opener - 1, "cast");
}

bool token_is_cast(const tokens_t *tokens, uint32_t at) {
  return token_is(tokens, at + 1, "::") ||
         (token_is(tokens, at - 1, "(") && token_is(tokens, at + 1, "as") &&
          is_inside_cast(tokens, at));
}

bool token_may_start_type(const tokens_t *tokens, uint32_t at) {
  return token_is_name(tokens, at) &&
         (token_is(tokens, at - 1, "::") ||
          (token_is(tokens, at - 1, "as") && is_inside_cast(tokens, at)) ||
          token_kind(tokens, token_name_end(tokens, at)) == TOKEN_STRING);
}

/* The fields of an interval's type decide how its literal is read, but not how a parameter is. */
static void add_hole(pattern_t *pattern, pool_t *pool, const tokens_t *tokens, range_t value) {
  uint32_t at = value.from + (token_is(tokens, value.from, "cast") ? 2 : 0);
  if (at >= value.to || RANGE_HAS(tokens, value, "interval"))
    return;
  hole_t hole = {token_offset(tokens, at), .is_cast = token_is_cast(tokens, at)};
  uint32_t last = hole.is_cast ? at : value.to - 1;
  if (read_literal(&tokens->rules, tokens->text, &hole) && hole.end == tokens->list.items[last].end)
    VECTOR_PUSH(pool, pattern->holes, hole);
}

/* GROUP BY and ORDER BY may repeat an output, which must then be the same text. */
static bool is_only_outputs(const node_t *query) {
  VECTOR_EACH (child, query->children)
    if ((*child)->kind != NODE_OUTPUT)
      return false;
  return query->kind == NODE_SELECT && !query->is_grouped;
}

static bool has_parameter(const tokens_t *tokens) {
  VECTOR_EACH (token, tokens->list)
    if (token->kind == TOKEN_PARAMETER)
      return true;
  return false;
}

pattern_t pattern_of(const script_t *model, pool_t *pool) {
  const statement_t *statement = &model->statements.items[0];
  const tokens_t *tokens = statement->tokens;
  const node_t *source = statement->outline->merge->source.tree;
  pattern_t pattern = {.model = model};
  if (source->kind != NODE_DERIVED_TABLE || has_parameter(tokens))
    return pattern;
  const node_t *query = node_child(source, 0);
  if (query->kind == NODE_VALUES) {
    ranges_t rows = node_rows(query, tokens, pool);
    VECTOR_EACH (row, rows) {
      ranges_t values = range_split(tokens, pool, *row);
      VECTOR_EACH (value, values)
        add_hole(&pattern, pool, tokens, *value);
    }
  } else if (is_only_outputs(query)) {
    VECTOR_EACH (output, query->children)
      add_hole(&pattern, pool, tokens, node_child(*output, 0)->range);
  }
  return pattern;
}

/* A NULL that is cast is the same whatever type it had before. */
static bool fills(const hole_t *hole, const hole_t *literal, span_t text) {
  return literal->type == hole->type ||
         (hole->is_cast && span_is_nocase(span_slice(text, literal->start, literal->end), "null"));
}

bool pattern_match(const pattern_t *pattern, const lexical_rules_t *rules, span_t text,
                   pool_t *pool, holes_t *found) {
  span_t model = pattern->model->text;
  size_t in_model = 0;
  size_t at = 0;
  VECTOR_EACH (hole, pattern->holes) {
    size_t len = hole->start - in_model;
    if (len > text.len - at || memcmp(text.base + at, model.base + in_model, len) != 0)
      return false;
    hole_t literal = {at + len, .is_cast = hole->is_cast};
    /* psycopg2 puts a space before a minus or an E. */
    literal.start += byte_at(text, literal.start) == ' ';
    if (!read_literal(rules, text, &literal) || !fills(hole, &literal, text))
      return false;
    if (pool)
      VECTOR_PUSH(pool, *found, literal);
    in_model = hole->end;
    at = literal.end;
  }
  return span_equal(span_after(text, at), span_after(model, in_model));
}

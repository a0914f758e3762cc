#include "tests/unit/rewrite/mock_catalog.h"

#include <stdlib.h>

#include "rewrite/plans/warehouse/append_only.h"

enum { MOST_ROUNDS = 32 };

#define BOUNDARY "mergeproxy boundary"
#define APPEND_ONLY_VIEW                                                                           \
  "SELECT id, a, b FROM (SELECT id, a, b, row_number() OVER (PARTITION BY id ORDER BY 1) "         \
  "AS " APPEND_ONLY_RANK " FROM public.the_log) " APPEND_ONLY_MARK APPEND_ONLY_LAYOUT              \
  " WHERE " APPEND_ONLY_RANK " = 1 AND NOT " APPEND_ONLY_DELETED ";"

static const char *const column_names[] = {"id", "a", "b", APPEND_ONLY_VERSION,
                                           APPEND_ONLY_DELETED};

static void add(mock_rows_t *rows, const char *cell) {
  rows->cells[rows->count++] = cell;
}

static void add_flags(mock_rows_t *rows, size_t count, uint32_t bits) {
  for (size_t i = 0; i < count; i++)
    add(rows, bits >> i & 1 ? "t" : "f");
}

/* Valid until the next call. */
static const char *trigger_traits(uint32_t bits) {
  static char letters[9];
  for (int i = 0; i < 8; i++)
    letters[i] = (char)(bits >> i & 1 ? 'a' + i : ' ');
  return letters;
}

static void add_table(mock_rows_t *rows, const mock_catalog_t *catalog, span_t question) {
  enum { ALL_RIGHTS = (1 << (IS_OWNED + 1)) - 1, FLAGS = HAS_TRIGGERS };
  static const char *const relkinds[] = {"r", "v", "v", "f", "S"};
  bool is_log = span_contains(question, "the_log");
  mock_kind_t kind = is_log ? MOCK_TABLE : catalog->kind;
  if (kind == MOCK_MISSING)
    return;
  add(rows, relkinds[kind]);
  add(rows, "public");
  add(rows, is_log ? "the_log" : "t");
  add(rows, kind == MOCK_APPEND_ONLY ? APPEND_ONLY_VIEW : kind == MOCK_VIEW ? "SELECT 1" : "");
  add(rows, "");
  bool is_postgres = span_contains(question, "relhasrules");
  add_flags(rows, is_postgres ? FLAGS : MAY_LOCK_ROWS, ALL_RIGHTS ^ catalog->table_quirks);
  if (is_postgres)
    add(rows, trigger_traits(catalog->table_quirks >> FLAGS));
  rows->width = rows->count;
}

static void add_columns(mock_rows_t *rows, const mock_catalog_t *catalog, span_t question) {
  enum { NOT_NULL = 1, UNIQUE = 3 << 5 };
  static const char *const types[2][3] = {{"integer", "text", "integer"},
                                          {"integer", "json", "numeric"}};
  bool is_redshift = span_contains(question, "attisdistkey");
  bool is_external = span_contains(question, "svv_external_columns");
  if (catalog->kind == MOCK_MISSING && !(is_external && catalog->finds_names))
    return;
  size_t count = span_contains(question, "the_log") ? 5 : 3;
  for (size_t i = 0; i < count; i++) {
    add(rows, column_names[i]);
    add(rows, types[catalog->has_odd_types][i % 3]);
    add(rows, types[catalog->has_odd_types][i % 3]);
    if (is_external)
      continue;
    add(rows, i != 2 ? "" : catalog->has_odd_types ? "nextval('n')" : "7");
    add_flags(rows, is_redshift ? 2 : 10,
              (i == 0 ? NOT_NULL | UNIQUE : 0) ^ catalog->column_quirks[i % 3]);
    if (!is_redshift)
      add(rows, "signature");
  }
  rows->width = rows->count / count;
}

static void add_constraints(mock_rows_t *rows, const mock_catalog_t *catalog) {
  static const char *const known[][5] = {{"key", "t_pkey", "t_pkey", "id", ""},
                                         {"key", "t_a", "", "lower(a)", "(b > 0)"},
                                         {"check", "", "t_check", "(b <> id)", ""}};
  rows->width = COUNT_OF(known[0]);
  for (size_t i = 0; i < (catalog->has_odd_types ? COUNT_OF(known) : 1) * rows->width; i++)
    add(rows, known[i / rows->width][i % rows->width]);
}

mock_rows_t mock_catalog_rows(const mock_catalog_t *catalog, span_t question) {
  mock_rows_t rows = {.width = 1};
  if (span_contains(question, "mergeproxy, table */"))
    add_table(&rows, catalog, question);
  else if (span_contains(question, "mergeproxy, columns") ||
           span_contains(question, "mergeproxy, external columns"))
    add_columns(&rows, catalog, question);
  else if (span_contains(question, "mergeproxy, constraints"))
    add_constraints(&rows, catalog);
  else if (span_contains(question, "mergeproxy, may it be kept"))
    add(&rows, "0"); /* the process id of a server that has announced none */
  else if (span_contains(question, "version()"))
    add(&rows, catalog->banner ? catalog->banner : "PostgreSQL");
  else if (catalog->finds_names && span_contains(question, "mergeproxy, functions */"))
    rows = (mock_rows_t){{"f", "t", "t"}, 3, 3};
  else if (catalog->finds_names)
    add(&rows, "f");
  return rows;
}

mock_rows_t mock_catalog_column_names(span_t question) {
  mock_rows_t names = {};
  for (size_t i = 0; i < 3; i++)
    add(&names, column_names[i]);
  if (span_contains(question, BOUNDARY)) {
    add(&names, BOUNDARY);
    add(&names, "id");
  }
  return names;
}

void mock_catalog_answer(const mock_catalog_t *catalog, const plan_t *plan,
                         catalog_cache_t *answers) {
  VECTOR_EACH (question, plan->questions) {
    mock_rows_t rows = {};
    if (question->kind == ASK_ROWS)
      rows = mock_catalog_rows(catalog, sql_span(&question->sql));
    else if (question->kind == ASK_COLUMNS)
      rows = mock_catalog_column_names(sql_span(&question->sql));
    answer_t *answer = answer_new(question);
    if (!answer)
      abort();
    for (size_t i = 0; i < rows.count; i++)
      answer_add_cell(answer, span_of(rows.cells[i]));
    if (!cache_add(answers, answer))
      abort();
    answer_release(answer);
  }
}

bool mock_catalog_plan(const mock_catalog_t *catalog, plan_t *plan, plan_request_t request) {
  catalog_cache_t answers = {};
  request.answers = &answers;
  bool is_planned;
  for (int round = 0; (is_planned = plan_make(plan, &request)) && plan->questions.count; round++) {
    if (round == MOST_ROUNDS)
      abort();
    mock_catalog_answer(catalog, plan, &answers);
    plan_free(plan);
  }
  cache_trim(&answers, 0);
  return is_planned;
}

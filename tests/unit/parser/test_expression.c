#include "parser/expression.h"
#include "parser/mention.h"
#include "parser/script.h"
#include "tests/unit/unit.h"

static pool_t pool;
static script_t script;
static const tokens_t *tokens;
static const merge_t *merge;

static int end(void **state) {
  (void)state;
  script_free(&script);
  pool_free(&pool);
  return 0;
}

/* Parses it as the join condition of a MERGE. */
static range_t parse(const char *expression) {
  script_free(&script);
  script = (script_t){
      .text = span_of(pool_printf(
          &pool, "MERGE INTO x.t USING u AS s ON %s WHEN MATCHED THEN DELETE", expression))};
  assert_true(script_parse(&script, false));
  tokens = script.statements.items[0].tokens;
  merge = script.statements.items[0].outline->merge;
  return merge->on;
}

static bool holds(bool (*test)(const tokens_t *, range_t), const char *expression) {
  range_t range = parse(expression);
  return test(tokens, range);
}

static const char *join(const char *list, range_t range) {
  return pool_printf(&pool, "%s%s%.*s", list, *list ? "|" : "",
                     SPAN_ARGS(range_text(tokens, range)));
}

static const char *terms_of(const char *expression) {
  range_t range = parse(expression);
  ranges_t terms = expression_terms(tokens, &pool, range);
  const char *list = "";
  VECTOR_EACH (term, terms)
    list = join(list, *term);
  return list;
}

static mentions_t find_mentions(const char *expression) {
  range_t range = parse(expression);
  mentions_t found = {0};
  mentions_find(&found, tokens, &pool, merge, range, PLACE_VALUE);
  return found;
}

static const char *mentions_of(const char *expression) {
  mentions_t found = find_mentions(expression);
  const char *list = "";
  VECTOR_EACH (mention, found)
    list = join(list, mention->range);
  return list;
}

TEST(terms_are_cut_at_the_ands_that_join_them) {
  assert_string_equal(terms_of("a AND (b AND (c))"), "a|b|c");
  assert_string_equal(terms_of("a BETWEEN 1 AND 2 AND b"), "a BETWEEN 1 AND 2|b");
  assert_string_equal(terms_of("CASE WHEN a AND b THEN c END AND d"),
                      "CASE WHEN a AND b THEN c END|d");
  assert_string_equal(terms_of("a AND b OR c"), "a AND b OR c");
}

TEST(an_equality_is_nothing_more) {
  range_t left;
  range_t right;
  range_t range = parse("(t.a) = s.a + 1");
  assert_true(expression_is_equality(tokens, range, &left, &right));
  assert_string_equal(join(join("", left), right), "t.a|s.a + 1");
  range = parse("t.a = ANY (s.a)");
  assert_false(expression_is_equality(tokens, range, &left, &right));
}

TEST(untyped_values_are_recognised) {
  assert_true(holds(expression_is_untyped, "(('a'))"));
  assert_true(holds(expression_is_untyped, "$1"));
  assert_true(holds(expression_is_untyped, "NULL"));
  assert_false(holds(expression_is_untyped, "'a'::text"));
  assert_false(holds(expression_is_untyped, "x'1f'"));
}

TEST(only_known_functions_may_be_evaluated_twice) {
  assert_true(holds(expression_is_repeatable, "lower(a)::varchar(3) IN ('a', 'b')"));
  assert_false(holds(expression_is_repeatable, "random() > 0"));
  assert_false(holds(expression_is_repeatable, "mine.lower(a)"));
  assert_false(holds(expression_is_repeatable, "a IN (SELECT 1)"));
}

TEST(only_comparisons_cannot_fail) {
  assert_true(holds(expression_cannot_fail, "t.a >= '1'::int AND s.b IS NULL"));
  assert_false(holds(expression_cannot_fail, "t.a / s.b = 1"));
  assert_false(holds(expression_cannot_fail, "t.a::int = 1"));
}

TEST(mentions_know_their_relation) {
  const mention_t *all = find_mentions("x.T.a = s.\"B\" + c + f(s.*) + ROW(s.*)").items;
  assert_true(all[0].kind == MENTION_COLUMN && all[0].relation == RELATION_OF_TARGET);
  assert_true(all[1].relation == 0 && span_is(all[1].column, "B"));
  assert_int_equal(all[2].kind, MENTION_BARE);
  assert_int_equal(all[3].kind, MENTION_ROW);
  assert_int_equal(all[4].kind, MENTION_COLUMNS);
}

TEST(syntax_is_no_mention) {
  assert_string_equal(mentions_of("extract(year FROM a AT TIME ZONE b)::double precision"), "a|b");
  assert_string_equal(mentions_of("f(n => date '2000-01-01') NOT BETWEEN a AND b"), "a|b");
  assert_string_equal(mentions_of("u.a = y.t.a"), "");
}

TEST(a_subquery_hides_the_names_that_it_declares) {
  assert_string_equal(mentions_of("(SELECT s.a + t.a FROM v s) = s.b"), "t.a|s.b");
  assert_string_equal(mentions_of("(SELECT s.a FROM s UNION SELECT s.b)"), "s.b");
  assert_string_equal(mentions_of("(SELECT 1 FROM s, (SELECT s.a) p, LATERAL (SELECT s.b) q)"),
                      "s.a");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_teardown(terms_are_cut_at_the_ands_that_join_them, end),
      cmocka_unit_test_teardown(an_equality_is_nothing_more, end),
      cmocka_unit_test_teardown(untyped_values_are_recognised, end),
      cmocka_unit_test_teardown(only_known_functions_may_be_evaluated_twice, end),
      cmocka_unit_test_teardown(only_comparisons_cannot_fail, end),
      cmocka_unit_test_teardown(mentions_know_their_relation, end),
      cmocka_unit_test_teardown(syntax_is_no_mention, end),
      cmocka_unit_test_teardown(a_subquery_hides_the_names_that_it_declares, end),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "proxy/commands/steps.h"

#include "parser/words.h"
#include "rewrite/sql/dollar.h"

typedef struct {
  sql_t out;
  joint_t joint;
  bool is_in_statement; /* one that still lacks its semicolon */
} joiner_t;

bool steps_need_autocommit(const plan_t *plan) {
  VECTOR_EACH (step, plan->steps)
    if (step->stands_alone)
      return true;
  return false;
}

static void start_statement(joiner_t *joiner, const char *summary) {
  sql_t *out = &joiner->out;
  if (joiner->is_in_statement)
    sql_put(out, joiner->joint == JOINED_BY_PSQL ? SPAN("\\;\n") : SPAN(";\n"));
  joiner->is_in_statement = true;
  if (summary)
    sql_put(out, span_of(pool_printf(out->pool, "-- %s\n", summary)));
}

/* EXECUTE takes any statement, and discards its rows. */
static void add(joiner_t *joiner, const char *summary, span_t sql) {
  sql_t *out = &joiner->out;
  start_statement(joiner, summary);
  if (joiner->joint != JOINED_BY_DO) {
    sql_put(out, sql);
    return;
  }
  sql_put(out, SPAN("EXECUTE "));
  sql_put_dollar_quoted(out, SPAN("$sql$"), sql);
}

/* A savepoint needs a transaction block, and must not outlive a failure in one of the script's. */
static void add_step(joiner_t *joiner, const step_t *step) {
  if (step->nesting && joiner->joint == JOINED_BY_DO) {
    start_statement(joiner, step->summary);
    joiner->is_in_statement = step->nesting == NESTING_ENDS;
    sql_put(&joiner->out, joiner->is_in_statement ? SPAN(NESTED_BLOCK_END) : SPAN("BEGIN\n"));
  } else if (joiner->joint == JOINED_BY_OWN_TRANSACTION ||
             !(step->nesting || WORD_IN(sql_span(&step->sql), "BEGIN", "COMMIT"))) {
    add(joiner, step->summary, sql_span(&step->sql));
  }
}

/* The PostgreSQL plan has this test inside it. */
static void add_check(joiner_t *joiner, const plan_t *plan) {
  if (plan->kind == PLAN_POSTGRES || plan->outdated.text.count == 0)
    return;
  add(joiner, "Fail if the tables have changed. Then convert the script again.",
      span_of(
          pool_printf(joiner->out.pool,
                      "SELECT CAST(CASE WHEN %.*s\n  THEN 'the tables of this MERGE have changed'"
                      " ELSE '0' END AS integer) AS outdated",
                      SPAN_ARGS(sql_span(&plan->outdated)))));
}

/* NULL if the MERGE has no RETURNING. */
static const step_t *find_rows(const plan_t *plan) {
  VECTOR_EACH (step, plan->steps)
    if (step->reply == REPLY_RETURNING)
      return step;
  return nullptr;
}

bool steps_give_rows(const plan_t *plan) {
  return find_rows(plan) != nullptr;
}

bool steps_write_after_rows(const plan_t *plan) {
  const step_t *rows = find_rows(plan);
  VECTOR_EACH (step, plan->steps)
    if (rows && step > rows && step->reply != REPLY_QUIET)
      return true;
  return false;
}

static span_t as_do_block(pool_t *pool, span_t statements) {
  sql_t block = {.pool = pool};
  sql_put(&block, SPAN("DO "));
  sql_put_dollar_quoted(&block, SPAN("$merge$"),
                        span_of(pool_printf(pool, " BEGIN\n%.*s;\nEND ", SPAN_ARGS(statements))));
  return sql_span(&block);
}

/* Rows cannot leave a DO block. So it leaves the stage, from which they are read again. If it
 * fails, even in making them, there is no stage, and the statements after it can do nothing. */
span_t steps_join(pool_t *pool, const plan_t *plan, joint_t joint) {
  joiner_t joiner = {.out.pool = pool, .joint = joint};
  const step_t *rows = joint == JOINED_BY_DO ? find_rows(plan) : nullptr;
  VECTOR_EACH (step, plan->steps) {
    if (step == plan->steps.items + plan->lock_count)
      add_check(&joiner, plan);
    if (!rows || step <= rows || step->nesting)
      add_step(&joiner, step);
  }
  if (joint != JOINED_BY_DO)
    return sql_span(&joiner.out);
  joiner_t outer = {{.pool = pool}, JOINED_BY_OPEN_TRANSACTION, .is_in_statement = true};
  sql_put(&outer.out, as_do_block(pool, sql_span(&joiner.out)));
  VECTOR_EACH (step, plan->steps)
    if (rows && step >= rows)
      add_step(&outer, step);
  return sql_span(&outer.out);
}

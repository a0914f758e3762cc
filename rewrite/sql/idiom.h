/* Ways to make plain SQL do what it has no words for. The fence is select_t's `is_fenced`. */
#ifndef REWRITE_SQL_IDIOM_H
#define REWRITE_SQL_IDIOM_H

#include "rewrite/sql/query.h"
#include "rewrite/sql/raised.h"

/* The number of rows, as a value. `where` may be empty. */
code_t sql_count(const writer_t *w, code_t from, code_t where);

/* A test that there is such a row. `where` may be empty. */
code_t sql_exists(const writer_t *w, code_t from, code_t where);

/* A test that is true, but only once the entry of WITH has run to its end. */
code_t sql_run_after(const writer_t *w, code_t entry);

/* `value` if the test is true, and NULL if not. The server evaluates the value for no other row,
 * and its planner can neither move the test nor estimate it. */
code_t sql_only_if(const writer_t *w, code_t test, code_t value);

/* A test that is true, or else raises the error because `fault` is true. It casts the error's
 * message to a number, and the server quotes that message in its complaint. */
code_t sql_raise_if(const writer_t *w, code_t fault, raised_t error);

/* The same, with a text that is evaluated only then. It may be empty, or give NULL. */
code_t sql_raise_in_detail_if(const writer_t *w, code_t fault, raised_t error, code_t detail);

/* A value that divides by zero if `fault` is true, for servers that do not quote a bad number. The
 * step says which error that stands for. */
code_t sql_divide_by_zero_if(const writer_t *w, code_t fault);

/* A test that `value` is among the results of the query. The server takes unnest() to be small, so
 * it always hashes the set, whatever it estimates. */
code_t sql_is_in_hashed(const writer_t *w, code_t value, code_t query);

/* The rows, in which each value has the name and the collation of the same item from a table. That
 * adds no row of its own. */
code_t sql_collated_like(const writer_t *w, code_t items, code_t table, code_t rows);

/* One value of a query of one row, in parentheses, that has at least `width` columns. */
code_t sql_nth_column(const writer_t *w, code_t row, int position, int width);

/* The comment that opens a statement, by which an operator knows it on the server. `target` is as
 * the client wrote it, and may be empty. */
code_t sql_label(const writer_t *w, span_t target, const char *step);

/* The type that holds any string. */
const char *sql_text_type(const writer_t *w);

#endif

/* Generated SQL as a tree. A code_t never changes, so it can stand in several places, and is turned
 * into text only by print.h. NULL is the empty code, and every function here takes it.
 *
 * The client's own text is a leaf, so its literals, comments and dialect reach the server as they
 * were. query.h builds statements from these parts. */
#ifndef REWRITE_SQL_CODE_H
#define REWRITE_SQL_CODE_H

#include "base/map.h"
#include "parser/token.h"
#include "rewrite/dialect.h"

typedef const struct code *code_t;
typedef VECTOR(code_t) codes_t;

/* Those in scope where a MERGE stands in a routine. */
typedef struct {
  map_t by_name;
  bool are_settled; /* a bare name among them is no column */
} routine_variables_t;

/* What code is built with. */
typedef struct {
  pool_t *pool;
  const tokens_t *tokens;
  const capabilities_t *can;
  const routine_variables_t *variables; /* may be NULL */
  int serial;                           /* 0 for the statement's first MERGE, and so on */
  code_t target_item, target_name, source_name;
} writer_t;

/* In a template, which must outlive the code:
 *
 *   %C  a code_t              %V  a range_t of the client's tokens, exactly as written
 *   %Q  a code_t that is a query, in parentheses
 *   %s  a C string            %T  the target, as an item of FROM
 *   %S  a span                %t  the name that the target goes by
 *   %d  an int                %u  the name that the source's rows go by
 *   %I  a span, as a name     %L  a span, as a string
 *
 *   @x  the generated name x
 *   #x  the same, for an entry of WITH: told apart among the MERGEs of one statement
 *   ~f  the built-in f, safe from the client's search_path
 *
 * A line break goes on at the indentation in force. Printing recurses, so join many parts with a
 * list, not by nesting templates. */
code_t sql(const writer_t *w, const char *template, ...);

/* A generated name that ends in any text, quoted and cut to a length that every server takes. */
code_t sql_generated_name(const writer_t *w, span_t ending);

/* Appends to a list, unless the code is empty. */
void sql_add(const writer_t *w, codes_t *list, code_t code);

/* These leave out empty items, and are empty if none is left. sql_all and sql_any add no
 * parentheses. */
code_t sql_list(const writer_t *w, codes_t items);                      /* with commas */
code_t sql_all(const writer_t *w, codes_t tests);                       /* with AND */
code_t sql_any(const writer_t *w, codes_t tests);                       /* with OR */
code_t sql_joined(const writer_t *w, const char *joint, codes_t items); /* as in "+"; may be "" */

/* The names as a list of strings, each once. */
code_t sql_strings(const writer_t *w, const span_t *names, size_t count);

/* A list that lasts to the end of the block, and must not be added to. */
#define CODES(...) codes_until_end((code_t[]){__VA_ARGS__, &code_end})
extern const struct code code_end;
codes_t codes_until_end(code_t *items);

#define SQL_LIST(w, ...) sql_list((w), CODES(__VA_ARGS__))
#define SQL_ALL(w, ...) sql_all((w), CODES(__VA_ARGS__))
#define SQL_ANY(w, ...) sql_any((w), CODES(__VA_ARGS__))

/* What stands for some of the client's tokens. */
typedef struct {
  range_t range;
  code_t code;
} edit_t;

typedef VECTOR(edit_t) edits_t;

/* The client's text with the edits made. They may be in any order; one that lies inside another,
 * or has the range of an earlier one, is left out. */
code_t sql_splice(const writer_t *w, range_t range, edits_t edits);

/* The same code, but an error in it points at the client's tokens. */
code_t sql_in_place_of(const writer_t *w, range_t range, code_t code);

/* About how many bytes it prints as. */
size_t sql_size(code_t code);

#endif

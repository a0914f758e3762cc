/* The door to facts about the server, for one attempt at a plan.
 *
 * A fact that is missing becomes a question, and its reader returns NULL or false. So a plan first
 * reads all that it needs, and returns if catalog_is_waiting: its questions share one round trip.
 *
 * A remembered fact can be out of date in any way. The door records each that a plan goes by, and
 * recheck.h turns that record into a test for the plan to make before it writes. */
#ifndef REWRITE_CATALOG_CATALOG_H
#define REWRITE_CATALOG_CATALOG_H

#include "base/map.h"
#include "rewrite/catalog/cache.h"
#include "rewrite/catalog/gains.h"
#include "rewrite/sql/print.h"

typedef enum {
  FACTS_REMEMBERED, /* perhaps out of date; but a current answer is taken if there is one */
  FACTS_CURRENT,    /* read for this statement */
} freshness_t;

/* Set the first four members, and zero the rest. */
typedef struct {
  attempt_t *attempt;
  const writer_t *w;
  const parameter_types_t *parameters;
  const catalog_cache_t *cache; /* NULL if there is no server to ask */

  bool is_for_routine; /* see PURPOSE_ROUTINE */
  gains_t gains;
  codes_t analyses;      /* for one: the statements that would have been described as a check */
  codes_t changes;       /* tests that the answer to a plan's own question has changed */
  bool distrusts_memory; /* every fact is read as FACTS_CURRENT */
  bool waits_for_tables; /* a question about one first waits out any ALTER TABLE */
  const map_t *revealed; /* if set, the cache seems to have only these keys: see phases.c */
  span_t target;         /* for the labels of questions */
  questions_t questions;
  map_t asked; /* the keys of those */
  bool uses_memory, uses_current, needs_server;
  map_t taken_prefixes;

  VECTOR(struct table_record *) tables; /* see table.h */
  map_t functions;                      /* see function.h */
  cells_t trusted_functions;
  unsigned volatile_comparisons; /* see comparison.h */
} catalog_t;

typedef struct {
  const char *kind; /* such as "columns" */
  span_t name;      /* all else that the answer depends on */
  freshness_t freshness;
} fact_t;

/* Returns false if the fact is missing; the caller then asks for it. */
bool catalog_recall(catalog_t *catalog, fact_t fact, cells_t *cells);

/* Adds the question. `is_harmless` is as in question_t. Refuses the MERGE if there is no server. */
void catalog_ask(catalog_t *catalog, fact_t fact, question_kind_t kind, code_t query,
                 bool is_harmless);

/* Both in one, for a fact that is known by the text of its question. `cells` may be NULL. */
bool catalog_query(catalog_t *catalog, question_kind_t kind, freshness_t freshness, code_t query,
                   cells_t *cells);

static inline bool catalog_is_waiting(const catalog_t *catalog) {
  return catalog->questions.count > 0;
}

/* For a routine, which has to ask again each time it runs: adds a test of the question's answer to
 * `changes`. Call it before the question itself. Returns false if an answer has yet to come. */
bool catalog_watch(catalog_t *catalog, code_t query);

/* Notes text that is the user's, such as a column's name, which no generated name may be like. */
void catalog_avoid_prefix_of(catalog_t *catalog, span_t name);

/* The prefix for generated names: the usual one, unless the user has it. */
span_t catalog_prefix(catalog_t *catalog);

/* A test that a catalog's row has a newer version. A catalog is read through the statement's
 * snapshot, which may be as old as the transaction. */
code_t catalog_row_is_superseded(const writer_t *w, const char *alias, const char *catalog);

#endif

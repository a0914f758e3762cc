/* The text of a Query or a Parse, cut into statements. Only those that the proxy may have to act on
 * are scanned into tokens. */
#ifndef PARSER_SCRIPT_H
#define PARSER_SCRIPT_H

#include "parser/routine.h"
#include "parser/statement.h"

enum { MAX_SCRIPT_BYTES = 64 * 1024 * 1024 };

typedef enum {
  STATEMENT_OTHER,
  STATEMENT_MERGE,   /* holds one, at any depth */
  STATEMENT_ROUTINE, /* a DO or a CREATE FUNCTION whose body does */
  STATEMENT_VERSION, /* may ask for the server's version */
  STATEMENT_BEGIN,
  STATEMENT_COMMIT, /* or END, or PREPARE TRANSACTION */
  STATEMENT_ROLLBACK,
  STATEMENT_IN_BLOCK, /* needs a transaction block and leaves one: savepoints, AND CHAIN */
  STATEMENT_PREPARE,  /* of something that is no MERGE */
  STATEMENT_EXECUTE,
  STATEMENT_DEALLOCATE,
} statement_kind_t;

typedef enum { HINT_ABSENT, HINT_WRITE, HINT_SKIP } unchanged_hint_t;

/* From comments that start with "mergeproxy:". */
typedef struct {
  unchanged_hint_t unchanged;
  bool explain, report;
} hints_t;

typedef struct {
  statement_kind_t kind;
  size_t start, end;  /* with the comments before it, without the semicolon */
  bool may_alter;     /* it may change a table's definition, or what a name means */
  bool is_explained;  /* EXPLAIN EXECUTE */
  bool fills_table;   /* CREATE TABLE ... AS EXECUTE */
  span_t prepared;    /* the name in PREPARE, EXECUTE or DEALLOCATE */
  size_t after_name;  /* where EXECUTE's arguments start */
  tokens_t *tokens;   /* for STATEMENT_MERGE and STATEMENT_VERSION */
  outline_t *outline; /* for STATEMENT_MERGE */
  const node_t *tree; /* for STATEMENT_VERSION, unless it is a SHOW of this setting: */
  span_t shown;
  const routine_t *routine; /* for STATEMENT_ROUTINE */
  hints_t hints;
} statement_t;

typedef struct {
  attempt_t attempt; /* owns everything but the text */
  span_t text;
  lexical_rules_t rules;
  VECTOR(statement_t) statements; /* empty ones are left out */
  bool has_merge;
} script_t;

/* Fills a script whose text and rules are set. The text must outlive it. Returns false, with
 * script->attempt.error set, if a MERGE in it is faulty. Call script_free either way. */
bool script_parse(script_t *script, bool finds_versions);
void script_free(script_t *script);

/* The first statement without a MERGE that libpg_query's grammar rejects, or NULL. Another version
 * of PostgreSQL may still take it. */
const statement_t *script_find_suspect(const script_t *script);

/* Takes the first word of a statement or of a command tag. Errs towards yes. */
bool command_may_alter(span_t word);
/* Whether the SQL may be a SET of search_path or the role in disguise: a call of set_config. */
bool text_may_set_names(span_t text);
/* Whether the word is COMMIT, ROLLBACK, or another name for either. */
bool command_may_end_block(span_t word);

#endif

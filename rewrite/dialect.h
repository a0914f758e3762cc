/* What each server can do. No other part of the rewriter looks at a server's kind or version. */
#ifndef REWRITE_DIALECT_H
#define REWRITE_DIALECT_H

#include <limits.h>

#include "rewrite/options.h"
#include "rewrite/profile.h"

enum { ALWAYS = 0, NEVER = INT_MAX };

/* Each row gives the first PostgreSQL that has it, the first PostgreSQL kernel of a Greenplum, and
 * the first build of Redshift. Redshift's builds overlap between patches, so its numbers are one
 * above the highest of the patch before. */
/* clang-format off */
#define CAPABILITIES(X)                                                                            \
  /* Its own MERGE. */                                                                             \
  X(merge,                   150000, 150000, NEVER)  /* as PostgreSQL 15 has it */                 \
  X(merge_unnamed_source,    160000, 160000, NEVER)                                                \
  X(merge_in_full,           170000, 170000, NEVER)  /* BY SOURCE, RETURNING, views, inside WITH */\
  X(merge_old_and_new,       180000, 180000, NEVER)                                                \
  X(merge_two_clauses,       NEVER,  NEVER,  57923)  /* or REMOVE DUPLICATES */                    \
  X(merge_subquery_source,   NEVER,  NEVER,  73590)                                                \
  /* Syntax. */                                                                                    \
  X(qualified_builtins,      ALWAYS, ALWAYS, NEVER)  /* pg_catalog.count(*) */                     \
  X(unbounded_text,          ALWAYS, ALWAYS, NEVER)  /* else text is varchar(256) */               \
  X(values_lists,            ALWAYS, ALWAYS, NEVER)                                                \
  X(row_values,              ALWAYS, ALWAYS, NEVER)                                                \
  X(deep_correlation,        ALWAYS, ALWAYS, NEVER)  /* across two levels, or in an outer ON */    \
  X(typed_output_literals,   100000, 100000, NEVER)  /* else they are unusable outside */          \
  X(keyword_labels,          140000, 140000, ALWAYS) /* without AS */                              \
  /* Catalogs. */                                                                                  \
  X(full_catalog,            ALWAYS, ALWAYS, NEVER)  /* triggers, rules, indexes, functions */     \
  X(system_columns,          ALWAYS, ALWAYS, NEVER)                                                \
  X(domains,                 ALWAYS, ALWAYS, NEVER)                                                \
  X(column_rights,           80400,  80400,  NEVER)                                                \
  X(deferrable_keys,         90000,  90000,  NEVER)                                                \
  X(collations,              90100,  90100,  NEVER)  /* and exclusion constraints */               \
  X(safe_name_lookup,        90400,  90400,  NEVER)  /* to_regclass */                             \
  X(row_security,            90500,  90500,  NEVER)                                                \
  X(identity_catalog,        100000, 100000, NEVER)                                                \
  X(generated_columns,       120000, 120000, NEVER)                                                \
  X(loose_collations,        120000, 120000, NEVER)  /* under which unlike strings are equal */    \
  X(padded_equality,         NEVER,  NEVER,  ALWAYS) /* trailing blanks, and perhaps case */       \
  X(masking,                 NEVER,  NEVER,  ALWAYS) /* which a user cannot see */                 \
  X(external_catalog,        NEVER,  NEVER,  ALWAYS) /* of tables that are not in pg_class */      \
  X(distribution_keys,       NEVER,  NEVER,  ALWAYS) /* DISTKEY and attisdistkey */                \
  X(segments,                NEVER,  90400,  NEVER)  /* gp_segment_id, and its catalogs */         \
  /* Running a plan. */                                                                            \
  X(writable_with,           90500,  NEVER,  NEVER)  /* several entries, and all else it needs */  \
  X(full_plpgsql,            ALWAYS, ALWAYS, NEVER)  /* subtransactions, cursors, ERRCODE */       \
  X(savepoints,              ALWAYS, ALWAYS, NEVER)                                                \
  X(implicit_blocks,         110000, 110000, ALWAYS) /* else SAVEPOINT in a string is fatal */     \
  X(late_begin,              ALWAYS, NEVER,  NEVER)  /* after a write in the same transaction */   \
  X(lock_modes,              ALWAYS, ALWAYS, NEVER)                                                \
  X(on_commit_drop,          ALWAYS, ALWAYS, NEVER)                                                \
  X(lock_after_reading,      ALWAYS, ALWAYS, NEVER)  /* else a read fixes the snapshot */          \
  X(parameters_in_ctas,      ALWAYS, ALWAYS, NEVER)                                                \
  X(guesses_table_size,      ALWAYS, ALWAYS, NEVER)  /* else a new table needs ANALYZE */          \
  X(lazy_subqueries,         ALWAYS, NEVER,  NEVER)  /* a false one spares the scans beside it */  \
  X(cheap_fences,            ALWAYS, ALWAYS, NEVER)                                                \
  X(full_join_on_constants,  90600,  90600,  ALWAYS) /* else it folds them, and lacks an equality */\
  X(optional_settings,       90600,  90600,  NEVER)  /* current_setting(name, true) */             \
  X(triggers_once,           100000, 100000, ALWAYS) /* else for each entry of WITH */             \
  X(strict_set_functions,    100000, 100000, NEVER)  /* refused in UPDATE's values */              \
  X(policy_before_recheck,   100000, 100000, NEVER)  /* else a policy follows a changed row */     \
  X(lock_through_views,      110000, 110000, NEVER)                                                \
  X(jit,                     110000, NEVER,  NEVER)                                                \
  X(inlined_with,            120000, 120000, NEVER)  /* an entry that is read once */              \
  X(probe_by_ctid,           120000, NEVER,  NEVER)  /* in a join; and hash a tid */               \
  X(prune_writes,            120000, NEVER,  NEVER)  /* by a constant, when they are planned */    \
  X(prune_writes_per_row,    140000, NEVER,  NEVER)                                                \
  X(set_rows_in_families,    140000, 140000, NEVER)  /* SET (a, b) = (SELECT ...) with children */
/* clang-format on */

typedef enum {
  PLANS_NOTHING,
  PLANS_ONE_STATEMENT, /* the PostgreSQL plan */
  PLANS_STAGED,        /* the warehouse plan */
} plans_t;

typedef struct {
#define DECLARE(name, postgres, greenplum, redshift) bool name;
  CAPABILITIES(DECLARE)
#undef DECLARE
  bool recheck_with;       /* else a subquery finds WITH empty when a changed row is judged again */
  bool recheck_subqueries; /* else it can crash on an uncorrelated one that it first runs then */

  plans_t plans;
  /* Forms that Redshift lacks are respelt, even where the server has them. */
  bool speaks_redshift;
  const char *server_name;
} capabilities_t;

/* `chosen` is the setting. A server that is taken for another keeps its catalogs and its locks. */
capabilities_t dialect_capabilities(const profile_t *server, dialect_t chosen);

lexical_rules_t dialect_lexical_rules(const profile_t *server);

/* Whether it may be a fork that passes for PostgreSQL until version() is read. */
bool dialect_needs_banner(const profile_t *server);

#endif

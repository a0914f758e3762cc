/* The client's MERGE, restated over many rows of parameters. */
#include "rewrite/batch/study.h"

/* `relation` has a column for each of them. */
static edits_t edit_parameters(const writer_t *w, range_t range, code_t relation) {
  edits_t edits = {};
  for (uint32_t at = range.from; at < range.to; at++)
    if (token_kind(w->tokens, at) == TOKEN_PARAMETER)
      VECTOR_PUSH(w->pool, edits,
                  (edit_t){range_of(at),
                           sql(w, "(%C.@p%d)", relation, (int)token_parameter(w->tokens, at))});
  return edits;
}

code_t grouped_text(const study_t *study, range_t range) {
  return sql_splice(study->w, range, edit_parameters(study->w, range, sql(study->w, "%u")));
}

static code_t name_of(const study_t *study, const output_t *output) {
  return output->name.len > 0 ? sql(study->w, "%I", output->name)
                              : sql(study->w, "@c%d", (int)(output - study->outputs.items));
}

code_t grouped_rows(const study_t *study, const rows_t *rows, const bool *is_wanted) {
  const writer_t *w = study->w;
  codes_t items = {};
  VECTOR_EACH (output, study->outputs) {
    range_t range = output->value->range;
    if (!is_wanted || is_wanted[output - study->outputs.items])
      sql_add(w, &items,
              sql(w, "%C AS %C", sql_splice(w, range, edit_parameters(w, range, sql(w, "@batch"))),
                  name_of(study, output)));
  }
  sql_add(w, &items, sql(w, "@batch.@n"));
  VECTOR_EACH (index, rows->parameters)
    sql_add(w, &items, sql(w, "@batch.@p%d", *index + 1));
  return SELECT(w, .items = sql_list(w, items), .from = sql(w, "%S", rows->sample));
}

/* A star in RETURNING must not show the columns that were added. */
static void edit_stars(const study_t *study, edits_t *edits) {
  const writer_t *w = study->w;
  VECTOR_EACH (item, study->merge->returning)
    VECTOR_EACH (reference, (*item)->references) {
      if (reference->kind != REFERENCE_STAR || relation_is_target(reference->relation))
        continue;
      codes_t columns = {};
      VECTOR_EACH (output, study->outputs)
        sql_add(w, &columns, sql(w, "%u.%C", name_of(study, output)));
      sql_add(w, &columns, reference->relation == RELATION_UNKNOWN ? sql(w, "%t.*") : nullptr);
      VECTOR_PUSH(w->pool, *edits, (edit_t){reference->range, sql_list(w, columns)});
    }
}

code_t grouped_merge(const study_t *study, rows_t *rows) {
  const writer_t *w = study->w;
  const merge_syntax_t *syntax = study->merge->syntax;
  /* Even a parameter that is not used must be a valid value of its type. */
  bool *all = POOL_NEW(w->pool, bool, study->parameter_count);
  memset(all, true, study->parameter_count * sizeof *all);
  *rows = rows_make(study->planner, all, study->parameter_count);

  edits_t edits = edit_parameters(w, syntax->all, sql(w, "%u"));
  VECTOR_PUSH(
      w->pool, edits,
      (edit_t){syntax->source.range, sql(w, "%Q AS %u", grouped_rows(study, rows, nullptr))});
  edit_stars(study, &edits);
  return sql(w, "%C%s CAST(%u.@n AS %s), merge_action()", sql_splice(w, syntax->all, edits),
             syntax->returning.count > 0 ? "," : " RETURNING",
             w->can->unbounded_text ? "text" : "varchar(10)");
}

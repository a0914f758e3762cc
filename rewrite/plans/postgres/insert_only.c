/* The shape for a MERGE that changes no target row: an INSERT of what the join leaves unmatched. */
#include "rewrite/plans/postgres/late.h"
#include "rewrite/plans/postgres/rows.h"
#include "rewrite/plans/postgres/write.h"

#define NUMBER "~row_number() OVER () AS @id"

static code_t late_rows(shape_t *shape) {
  const writer_t *w = shape->w;
  late_add_nulls(shape);
  code_t unmatched =
      rows_unmatched(shape, sql(w, "%Q AS %u", rows_of_source(shape, nullptr, false)), false);
  return SELECT(w, .items = sql(w, shape->returns ? "*, " NUMBER : "*"),
                .from = late_copy(shape, sql(w, "%Q AS %u", unmatched),
                                  rows_verdict(shape, NOT_MATCHED), nullptr, false));
}

static code_t plain_rows(shape_t *shape) {
  const writer_t *w = shape->w;
  bool is_sorted = late_keeps_order(shape);
  code_t rows = rows_unmatched(
      shape, sql(w, "%Q AS %u", late_source(shape, is_sorted ? sql(w, NUMBER) : nullptr, false)),
      true);
  return shape->returns && !is_sorted ? sql(w, "SELECT *, " NUMBER " FROM %Q AS %u", rows) : rows;
}

void shape_build_insert_only(shape_t *shape) {
  const writer_t *w = shape->w;
  code_t rows = shape->is_late ? late_rows(shape) : plain_rows(shape);
  code_t from = sql(w, "%Q AS %u", rows);
  if (shape->is_late || shape->returns_source) {
    shape->source_rows = sql(w, "#unmatched");
    shape_add(shape, shape->source_rows, "The source rows that match nothing.", rows);
    from = sql(w, "#unmatched AS %u");
  }
  write_add_inserts(shape, (insert_rows_t){from, .are_judged = shape->is_late});
}

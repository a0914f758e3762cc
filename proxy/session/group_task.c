/* Runs a group: has its rows ranked, merges them round by round, and answers the client. */
#include "base/budget.h"
#include "proxy/session/group_internal.h"
#include "proxy/session/parameters.h"
#include "rewrite/plans/postgres/jit.h"

#define SAVEPOINT "SAVEPOINT mergeproxy_group"
#define SHOW_TIMEOUT_SQL "SELECT pg_catalog.current_setting('statement_timeout')"
/* A group locks rows in an order of its own, which could deadlock with a client that has sorted its
 * batch to prevent just that. So it gives way instead of waiting. */
#define LIMIT_WAITS_SQL                                                                            \
  SHOW_TIMEOUT_SQL ", pg_catalog.set_config('mergeproxy.lock_timeout',"                            \
                   " pg_catalog.current_setting('lock_timeout'), true),"                           \
                   " pg_catalog.set_config('lock_timeout', '10', true)"
#define RESTORE_WAITS_SQL                                                                          \
  "SELECT pg_catalog.set_config('lock_timeout',"                                                   \
  " pg_catalog.current_setting('mergeproxy.lock_timeout'), true)"

/* The names of the steps whose rows are read. */
#define RANK "rank"
#define CENSUS "census"

static const batch_plan_t *batch_of(const session_t *session) {
  return session->grouping->study->plan.batch;
}

static span_t step_of(const session_t *session, batch_step_t step) {
  return batch_step(&session->grouping->study->plan, step);
}

static bool is_direct(const session_t *session) {
  return step_of(session, BATCH_DIRECT).len > 0;
}

static handling_t handling_for(const task_t *task, const char *step, effect_t effect) {
  handling_t handling = *QUIETLY(.effect = effect, .merge = task_label(task));
  handling.planned = task->planned;
  handling.merge.step = step;
  return handling;
}

static void send_chore(session_t *session, const task_t *task, const char *sql, effect_t effect) {
  handling_t handling = handling_for(task, "group", effect);
  send_sql(session, span_of(sql), &handling);
}

/* Sends the statement for the rows of one round; for all if that is 0. */
static void send_over_rows(session_t *session, const rows_t *rows, uint16_t round,
                           own_statement_t statement, const handling_t *handling) {
  const group_t *group = session->task->group;
  uint16_t numbers[MOST_GROUPED_ROWS];
  size_t count = 0;
  for (size_t i = 0; i < group->count; i++)
    if (round == 0 || group->rows[i].round == round)
      numbers[count++] = (uint16_t)i;
  buf_t sql = {};
  arguments_t arguments = {};
  if (is_direct(session) &&
      group_bind_arrays(&arguments, group, rows, session->server.encoding, numbers, count))
    rows_fill_from_arrays(&sql, rows, statement.sql);
  else if (rows_fill(&sql, rows, statement.sql, numbers, count))
    group_bind(&arguments, group, rows, numbers, count);
  if (sql.failed || arguments.types.failed || arguments.parameters.failed)
    session_fail_for_memory(session);
  statement.sql = buf_span(&sql);
  statement.types = buf_span(&arguments.types);
  statement.parameters = buf_span(&arguments.parameters);
  send_statement(session, statement, handling);
  buf_free(&sql);
  group_free_arguments(&arguments);
}

/* Sends the step for all of the rows, if the study has it. */
static void send_survey(session_t *session, const task_t *task, batch_step_t step,
                        const char *name) {
  handling_t handling = handling_for(task, name, EFFECT_SERVES_GROUP);
  if (step_of(session, step).len > 0)
    send_over_rows(session, &batch_of(session)->ranked, 0,
                   (own_statement_t){.sql = step_of(session, step)}, &handling);
}

static void set_savepoint(session_t *session, const task_t *task) {
  group_t *group = task->group;
  if (!batch_of(session)->has_savepoints)
    return;
  if (transaction_block(&session->transaction) == BLOCK_NONE)
    send_begin(session);
  send_chore(session, task, SAVEPOINT, EFFECT_NONE);
  group->guarded_from = expect_next_number(&session->expected);
  send_chore(session, task, group->limits_waits ? LIMIT_WAITS_SQL : SHOW_TIMEOUT_SQL,
             EFFECT_SHOWS_TIMEOUT);
}

static void release_savepoint(session_t *session, const task_t *task) {
  group_t *group = task->group;
  if (group->guarded_from == 0)
    return;
  if (group->limits_waits)
    send_chore(session, task, RESTORE_WAITS_SQL, EFFECT_NONE);
  send_chore(session, task, "RELEASE " SAVEPOINT, EFFECT_NONE);
}

static void open_group(session_t *session, task_t *task) {
  group_t *group = task->group;
  set_savepoint(session, task);
  if (session->grouping->is_unchecked) {
    handling_t handling = handling_for(task, "group", EFFECT_NONE);
    send_sql(session, step_of(session, BATCH_RECHECK), &handling);
  }
  handling_t handling = handling_for(task, RANK, EFFECT_SERVES_GROUP);
  if (group->gives_rows)
    send_describe(session, 'P', SPAN(""), &handling);
  if (!group->is_ranked)
    send_survey(session, task, BATCH_RANKING, RANK);
  send_survey(session, task, BATCH_CENSUS, CENSUS);
  group->stage = GROUP_RANKING;
}

/* The added cells are text, whose bytes are the same in either format. */
static buf_t result_formats_of(const group_t *group) {
  buf_t formats = {};
  wire_reader_t reader = {.rest = group->result_formats};
  uint16_t count = group->gives_rows ? wire_read_u16(&reader) : 0;
  wire_put_u16(&formats, count > 1 ? count + BATCH_ADDED_CELLS : count);
  buf_append(&formats, count > 0 ? reader.rest : SPAN(""));
  for (int i = 0; count > 1 && i < BATCH_ADDED_CELLS; i++)
    wire_put_u16(&formats, 0);
  return formats;
}

static void send_round(session_t *session, task_t *task, uint16_t round) {
  plan_t *plan = &task->planned->plan;
  buf_t formats = result_formats_of(task->group);
  if (formats.failed)
    session_fail_for_memory(session);
  task_note_plan(session, task);
  if (plan->pauses_jit)
    send_chore(session, task, JIT_PAUSE_SQL, EFFECT_NONE);
  VECTOR_EACH (step, plan->steps) {
    bool gives_rows = step->reply == REPLY_RETURNING;
    handling_t handling =
        handling_for(task, "group", gives_rows ? EFFECT_SERVES_GROUP : EFFECT_NONE);
    step->sql.origins.count = 0; /* They point into a text that the client has never seen. */
    handling.sql = &step->sql;
    handling.guards = step->guards;
    send_over_rows(session, &batch_of(session)->merged, round,
                   (own_statement_t){.sql = sql_span(&step->sql),
                                     .result_formats = gives_rows ? buf_span(&formats) : SPAN("")},
                   &handling);
  }
  buf_free(&formats);
  for (size_t i = 0; i < task->group->count; i++)
    task->group->rows[i].found_before = task->group->rows[i].found;
  send_survey(session, task, BATCH_CENSUS, CENSUS);
}

static void send_direct_round(session_t *session, task_t *task, uint16_t round) {
  handling_t handling = handling_for(task, "group", EFFECT_SERVES_GROUP);
  send_over_rows(session, &batch_of(session)->merged, round,
                 (own_statement_t){.sql = step_of(session, BATCH_DIRECT)}, &handling);
}

/* Whether the latest round has changed the census by its own writes alone. */
static bool keys_stay(const group_t *group) {
  for (const group_row_t *row = group->rows; row < group->rows + group->count; row++)
    if (row->can_match && row->round == group->next_round - 1 &&
        row->found + row->deleted != row->found_before + row->inserted)
      return false;
  return true;
}

/* A plan of several steps is made from what it finds, such as the stage of the round before. */
static void send_rounds(session_t *session, task_t *task) {
  group_t *group = task->group;
  bool is_reusable = task->planned->plan.kind == PLAN_POSTGRES;
  if (is_reusable && !is_direct(session) && !session->grouping->plan)
    session->grouping->plan = planned_share(task->planned);
  do
    (is_direct(session) ? send_direct_round : send_round)(session, task, group->next_round++);
  while (is_reusable && group->next_round <= group->rounds);
  group->stage = group->next_round > group->rounds ? GROUP_MERGED : GROUP_MERGING;
  if (group->stage == GROUP_MERGING) {
    planned_release(task->planned);
    task->planned = nullptr;
    task->view.epoch = 0;
  } else if (!group->gives_rows) {
    release_savepoint(session, task);
  }
}

static void take_survey(group_t *group, span_t body, bool is_census) {
  wire_reader_t reader = {.rest = body};
  wire_read_u16(&reader);
  uint64_t number = trailing_number(wire_read_value(&reader));
  uint64_t value = trailing_number(wire_read_value(&reader));
  if (number >= group->count)
    return;
  group_row_t *row = &group->rows[number];
  if (is_census) {
    row->can_match = true;
    row->found = value;
  } else {
    row->round = value <= group->count ? (uint16_t)value : 0;
  }
}

/* Reads the arrays of BATCH_DIRECT, such as {0,7,2}. */
static void take_arrays(group_t *group, const message_t *message) {
  wire_reader_t reader = {.rest = message_body(message)};
  wire_read_u16(&reader);
  for (verb_t verb = VERB_INSERT; verb <= VERB_DELETE; verb++)
    for (span_t rest = span_until(wire_read_value(&reader), '}'); rest.len > 1;) {
      span_t item = span_until(span_after(rest, 1), ',');
      rest = span_after(rest, 1 + item.len);
      group_row_t *row = &group->rows[trailing_number(item) % group->count];
      ++*(verb == VERB_INSERT   ? &row->inserted
          : verb == VERB_UPDATE ? &row->updated
                                : &row->deleted);
    }
  group->lacks_room |= reader.overrun;
}

static void keep_cells(group_t *group, group_row_t *row, uint16_t count, span_t cells) {
  group->lacks_room |=
      !buf_try_reserve(&row->returned, WIRE_HEADER_SIZE + sizeof count + cells.len) ||
      budget_is_spent();
  if (group->lacks_room)
    return;
  size_t mark = wire_begin(&row->returned, 'D');
  wire_put_u16(&row->returned, count);
  buf_append(&row->returned, cells);
  wire_end(&row->returned, mark);
}

static void take_merged_row(group_t *group, const message_t *message) {
  wire_reader_t reader = {.rest = message_body(message)};
  uint16_t count = (uint16_t)(wire_read_u16(&reader) - BATCH_ADDED_CELLS);
  span_t cells = reader.rest;
  for (uint16_t i = 0; i < count && !reader.overrun; i++)
    wire_read_value(&reader);
  cells.len -= reader.rest.len;
  uint64_t number = trailing_number(wire_read_value(&reader));
  span_t action = wire_read_value(&reader);
  if (reader.overrun || number >= group->count) {
    group->lacks_room = true; /* It was too long to be read. */
    return;
  }
  group_row_t *row = &group->rows[number];
  row->inserted += span_is(action, "INSERT");
  row->deleted += span_is(action, "DELETE");
  row->updated += !span_is(action, "INSERT") && !span_is(action, "DELETE");
  if (group->gives_rows)
    keep_cells(group, row, count, cells);
}

void group_see_reply(session_t *session, const message_t *message, const handling_t *handling) {
  group_t *group = session->task->group;
  if (!handling || handling->effect != EFFECT_SERVES_GROUP)
    return;
  if (message->type == 'T')
    buf_append(&group->description, message->bytes);
  if (message->type != 'D')
    return;
  span_t step = span_of(handling->merge.step);
  if (SPAN_IN(step, RANK, CENSUS))
    take_survey(group, message_body(message), span_is(step, CENSUS));
  else if (is_direct(session))
    take_arrays(group, message);
  else
    take_merged_row(group, message);
}

/* The failure may have left the proxy's own portal open. The last Sync says where that leaves the
 * transaction. */
static void roll_back(session_t *session, const task_t *task) {
  send_close(session, 'P', SPAN(OWN_NAME), QUIETLY());
  send_chore(session, task, "ROLLBACK TO " SAVEPOINT, EFFECT_NONE);
  send_chore(session, task, "RELEASE " SAVEPOINT, EFFECT_NONE);
  send_own_sync(session);
  task->group->stage = GROUP_FAILED;
}

/* The next group is at most half as large. */
static void count_failure(grouping_t *grouping, const group_t *group) {
  while ((size_t)MOST_GROUPED_ROWS >> grouping->failures > group->count / 2)
    grouping->failures++;
}

/* A group may pass a statement_timeout that each of its rows would keep to. */
static bool is_cancellation(const session_t *session, const task_t *task, span_t sqlstate) {
  uint64_t timeout = task->runner.timeout_ms;
  return span_is(sqlstate, QUERY_CANCELED) &&
         (task->is_cancelled || timeout == 0 ||
          (session->hooks->now() - task->started) / NS_PER_MS < timeout);
}

bool group_takes_back(session_t *session, span_t error) {
  task_t *task = session->task;
  group_t *group = task ? task->group : nullptr;
  span_t sqlstate = wire_error_field(error, 'C');
  if (!group || group->guarded_from == 0 || session->expected.popped < group->guarded_from ||
      group->stage == GROUP_FAILED || is_cancellation(session, task, sqlstate))
    return false;
  bool is_stale =
      raised_recognise(sqlstate, wire_error_field(error, 'M'), RAISED_NONE) == RAISED_STALE_FACTS;
  group->finds_study_stale = is_stale && session->grouping->is_unchecked;
  if (!group->finds_study_stale)
    count_failure(session->grouping, group);
  /* No row is to blame for these. */
  if (is_stale && !group->finds_study_stale) {
    facts_forget(&session->facts);
    session->grouping->singles = SIZE_MAX;
  } else if (span_starts_with(sqlstate, "42") || span_starts_with(sqlstate, "0A") ||
             span_starts_with(sqlstate, "XX")) {
    group_decline(session, session->grouping->study->submission);
  }
  send_own_sync(session);
  roll_back(session, task);
  return true;
}

static void answer_row(session_t *session, const task_t *task, group_row_t *row) {
  const group_t *group = task->group;
  stream_t *stream = &session->from_server;
  stream_insert(stream, session, row->has_parse ? SPAN("1\0\0\0\0042\0\0\0\4") : SPAN("2\0\0\0\4"));
  if (row->has_describe)
    stream_insert(stream, session,
                  group->gives_rows ? buf_span(&group->description) : SPAN("n\0\0\0\4"));
  send_to_client(session, &row->returned);

  reporter_t *reporter = &session->reporter;
  reporter->rows = row->inserted + row->updated + row->deleted;
  reporter->inserted = row->inserted;
  reporter->updated = row->updated;
  reporter->deleted = row->deleted;
  reporter->has_counts = !batch_of(session)->skips_unchanged;
  merge_label_t label = merge_label(task->planned, task->subject, task->started);
  label.group_size = group->count;
  report_success(session, &label);
  send_end_of_rows(session, nullptr, reporter->rows, session->grouping->study->plan.is_upsert);
  report_reset(reporter);
}

static void finish(session_t *session, task_t *task) {
  group_t *group = task->group;
  if (group->lacks_room && group->guarded_from > 0) {
    count_failure(session->grouping, group);
    roll_back(session, task);
    return;
  }
  if (group->lacks_room || group->description.failed) {
    task_fail_with(session, task, &task_no_memory);
    return;
  }
  session->grouping->is_unchecked = false;
  session->grouping->has_grouped = true;
  if (group->gives_rows)
    release_savepoint(session, task);
  for (size_t i = 0; i < group->count; i++)
    answer_row(session, task, &group->rows[i]);
  stream_skip(&session->from_client, buf_len(&group->messages));
  task_end(session);
}

static bool is_usable(const session_t *session, const task_t *task) {
  const plan_t *plan = &task->planned->plan;
  if (is_direct(session))
    return true;
  VECTOR_EACH (step, plan->steps)
    if (step->stands_alone ||
        !rows_hold_all_parameters(&batch_of(session)->merged, &task->submission->script.rules,
                                  sql_span(&step->sql)))
      return false;
  return plan->kind == PLAN_POSTGRES || plan->kind == PLAN_WAREHOUSE;
}

/* Without a savepoint, the rounds that have run cannot be taken back. */
static void give_up(session_t *session, task_t *task) {
  static const sql_error_t changed = {OBJECT_NOT_IN_PREREQUISITE_STATE,
                                      "the target was altered while a batch of MERGEs ran",
                                      "Run the batch again.", NO_OFFSET};
  const group_t *group = task->group;
  if (group->stage != GROUP_MERGING) {
    release_savepoint(session, task);
    task_end(session);
  } else if (group->guarded_from > 0) {
    roll_back(session, task);
  } else {
    task_fail_with(session, task, &changed);
  }
}

static void think(session_t *session, task_t *task) {
  script_t *script = &task->submission->script;
  if (task->group->stage > GROUP_MERGING || (task->planned && !task_has_questions(task)))
    return;
  if (script->statements.count == 0) {
    if (!script_parse(script, false) || !script->has_merge) {
      think_refuse(task, &script->attempt.error);
      return;
    }
    script->statements.items[0].hints.unchanged =
        batch_of(session)->skips_unchanged ? HINT_SKIP : HINT_WRITE;
  }
  think_plan(session, task, task->submission,
             (plan_request_t){.statement = submission_statement(task->submission),
                              .can_retry = batch_of(session)->has_savepoints,
                              .upsert_keys = batch_of(session)->upsert_keys,
                              .parameter_types = task->submission->fields.parameter_types});
}

static void act_on_plan(session_t *session, task_t *task) {
  group_t *group = task->group;
  if (task->refusal || (!task_has_questions(task) && !is_usable(session, task))) {
    group_decline(session, session->grouping->study->submission);
    give_up(session, task);
    return;
  }
  bool is_ranked = group->stage != GROUP_NEW || group->is_ranked;
  if (group->stage == GROUP_NEW)
    open_group(session, task);
  if (is_ranked && !group_count_rounds(group)) {
    session->grouping->singles = group->count;
    give_up(session, task);
    return;
  }
  if (task_has_questions(task))
    ask_questions(session, task, 0);
  else if (is_ranked)
    send_rounds(session, task);
  send_flush(session);
}

/* The client's next try runs one by one. */
static void fail_for_mask(session_t *session, task_t *task) {
  static const sql_error_t masked = {
      FEATURE_NOT_SUPPORTED, "a batch of MERGEs has written a row whose key a policy masks",
      "Nothing was changed. Run it as a user who sees the real keys, or with grouping = never.",
      NO_OFFSET};
  group_decline(session, session->grouping->study->submission);
  task_fail_with(session, task, &masked);
}

static void act(session_t *session, task_t *task) {
  const group_t *group = task->group;
  session->batch.state = BATCH_HAS_RUN; /* whatever Syncs the proxy has sent */
  if (group->stage == GROUP_FAILED) {
    if (group->finds_study_stale)
      group_drop_study(session->grouping);
    task_end(session);
  } else if (group->stage > GROUP_RANKING && !group->lacks_room && !keys_stay(group)) {
    fail_for_mask(session, task);
  } else if (group->stage == GROUP_MERGED) {
    finish(session, task);
  } else {
    act_on_plan(session, task);
  }
}

/* A direct group has no plan of its own, and goes by that of one execution. */
bool group_start(session_t *session, group_t *group) {
  static const task_kind_t group_task = {.think = think, .act = act};
  grouping_t *grouping = session->grouping;
  const prepared_t *first = group->rows[0].prepared;
  task_t *task =
      task_new(session, &group_task, is_direct(session) ? first->submission : grouping->grouped);
  if (!task) {
    grouping->singles = group->count;
    group_free(group);
    return false;
  }
  task->group = group;
  task->planned = planned_share(is_direct(session) ? first->planned : grouping->plan);
  task->subject = task->planned ? submission_statement(task->submission) : nullptr;
  task_resume(session);
  return session->task != nullptr;
}

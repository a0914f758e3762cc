#include "proxy/commands/convert.h"

#include <ctype.h>

#include <strings.h>

#include "parser/words.h"
#include "proxy/commands/planning.h"
#include "proxy/commands/steps.h"
#include "rewrite/dialect.h"

/* The type that the planner is told for a variable; it asks only whether there is one. */
#define SOME_TYPE_OID "\0\0\0\x17"

#define RUN_THAT_FIRST                                                                             \
  "The script changes a table that is on the backend already, or defines tables in a way that "    \
  "cannot be tried out, as by EXECUTE or \\gexec. Run that part first, and convert the rest."

typedef struct {
  const char *name;
  size_t definitions; /* see rehearsal_take_back */
} savepoint_t;

/* What running the scripts up to here has brought about. */
typedef struct {
  bool is_in_transaction, is_in_other_database;
  size_t conditions;           /* open \ifs */
  size_t definitions_at_begin; /* see rehearsal_take_back */
  VECTOR(savepoint_t) savepoints;
  bool has_lost_count; /* the latest statement was a MERGE, and its tag no longer counts its rows */
} progress_t;

struct conversion {
  converter_t *converter;
  const char *file_name;
  psql_reader_t reader;
  buf_t *out;
  size_t copied;        /* bytes of the script that `out` stands for */
  size_t counted, line; /* the line of that offset */
  bool is_for_reader;   /* it is one statement, and is not saved */
  span_t asides;        /* for such a reader: see plan_t */
  bool is_for_psql;
  bool is_only_read; /* it is included, and will be run as it is */
  bool has_failed;
  psql_item_t sent; /* the latest statement */
  progress_t *progress;
};

/* One statement, while it is converted. */
typedef struct {
  conversion_t *conversion;
  const psql_item_t *item;
  attempt_t attempt;
  psql_expansion_t expansion;
  planning_t planning;
  bool is_asking;
} task_t;

static span_t text_of(const conversion_t *conversion, const psql_item_t *item) {
  return span_slice(conversion->reader.text, item->start, item->code_end);
}

static size_t count_lines(span_t text) {
  size_t count = 0;
  for (size_t i = 0; i < text.len; i++)
    count += text.base[i] == '\n';
  return count;
}

static size_t line_at(conversion_t *conversion, size_t offset) {
  span_t text = conversion->reader.text;
  if (offset < conversion->counted)
    return conversion->line - count_lines(span_slice(text, offset, conversion->counted));
  conversion->line += count_lines(span_slice(text, conversion->counted, offset));
  conversion->counted = offset;
  return conversion->line;
}

static void report(conversion_t *conversion, size_t line, const sql_error_t *error) {
  command_error("%s:%zu: %s (SQLSTATE %s)", conversion->file_name, line, error->message,
                error->sqlstate);
  if (error->hint)
    command_error("%s", error->hint);
  conversion->has_failed = true;
}

static void report_at(conversion_t *conversion, size_t offset, const char *message,
                      const char *hint) {
  report(conversion, line_at(conversion, offset),
         &(sql_error_t){FEATURE_NOT_SUPPORTED, message, hint, NO_OFFSET});
}

#define refuse(task, hint, ...)                                                                    \
  attempt_raise(&(task)->attempt,                                                                  \
                (sql_error_t){FEATURE_NOT_SUPPORTED,                                               \
                              pool_printf(&(task)->attempt.pool, __VA_ARGS__), hint, NO_OFFSET})

static void copy_up_to(conversion_t *conversion, size_t offset) {
  buf_append(conversion->out, span_slice(conversion->reader.text, conversion->copied, offset));
  conversion->copied = offset;
}

static span_t fill_question(void *context, span_t question) {
  task_t *task = context;
  return psql_fill(&task->expansion, &task->attempt.pool, &task->conversion->reader.rules, question,
                   PSQL_AS_CONSTANTS);
}

/* A script that seems to have no transaction open may still be run inside one, as by psql -1. A
 * MERGE that is only shown to a reader may have its own BEGIN and COMMIT. */
static joint_t choose_joint(task_t *task) {
  const conversion_t *conversion = task->conversion;
  const converter_t *converter = conversion->converter;
  const plan_t *plan = &task->planning.plan;
  if (steps_need_autocommit(plan))
    return JOINED_BY_OWN_TRANSACTION;
  if (conversion->is_for_psql || task->expansion.placeholders.count > 0)
    return JOINED_BY_PSQL;
  bool has_do = dialect_capabilities(&converter->server, converter->options->dialect).full_plpgsql;
  bool must_join =
      plan->needs_transaction && !conversion->is_for_reader && task->expansion.own_parameters == 0;
  /* Also in a transaction: under ON_ERROR_ROLLBACK, psql would go on past a step that fails. */
  if (must_join && has_do) {
    if (steps_give_rows(plan) && !converter->is_in_transaction)
      return JOINED_BY_PSQL;
    if (steps_write_after_rows(plan))
      refuse(task, "Return plain columns; or leave the flag out, and run the script with psql.",
             "with --single-transaction, RETURNING cannot have a subquery or an uncommon function");
    return JOINED_BY_DO;
  }
  if (conversion->progress->is_in_transaction)
    return JOINED_BY_OPEN_TRANSACTION;
  return must_join ? JOINED_BY_PSQL : JOINED_BY_OWN_TRANSACTION;
}

static void put_steps(task_t *task) {
  const conversion_t *conversion = task->conversion;
  const plan_t *plan = &task->planning.plan;
  pool_t *pool = &task->attempt.pool;
  span_t sql = psql_fill(&task->expansion, pool, &conversion->reader.rules,
                         steps_join(pool, plan, choose_joint(task)), PSQL_AS_VARIABLES);
  if (task->expansion.placeholders.count > 0 && span_contains(sql, PSQL_PLACEHOLDER))
    refuse(task, "Write its value in the statement.", "a variable would have to stand in a string");
  if (plan->has_assumed)
    buf_printf(conversion->out,
               "-- With no facts about the target, this assumes %s and a plain table.\n",
               conversion->converter->connection ? "the backend's version" : "PostgreSQL 14");
  buf_append(conversion->out, sql);
}

/* Whether the MERGE rests on a relation that the script changes behind the server's back. Of its
 * source, only the columns that a star stands for could go wrong unnoticed. */
static doubt_t find_doubt(task_t *task, const tokens_t *tokens) {
  range_t all = {0, (uint32_t)tokens->list.count};
  bool reads_any_column = RANGE_HAS(tokens, all, "*", "duplicates", "like");
  doubt_t worst = NO_DOUBT;
  for (uint32_t at = 0; at < all.to; at++) {
    uint32_t name = at + token_is(tokens, at, "only");
    uint32_t end = token_name_end(tokens, name);
    bool is_target = token_is(tokens, at - 1, "into");
    if (end == name || !(reads_any_column || is_target))
      continue;
    doubt_t doubt = rehearsal_doubt(&task->conversion->converter->rehearsal,
                                    token_name(tokens, &task->attempt.pool, end - 1));
    doubt = doubt == DOUBT_UNFIT && !is_target ? DOUBT_CHANGED : doubt;
    worst = doubt > worst ? doubt : worst;
  }
  return worst;
}

/* Whether the plan's own test fails for the target as it is now, as it would for a view. */
static bool is_outdated_already(task_t *task) {
  const char *sql = pool_printf(&task->attempt.pool, "SELECT 1 WHERE %.*s",
                                SPAN_ARGS(sql_span(&task->planning.plan.outdated)));
  PGresult *result = PQexec(task->conversion->converter->connection, sql);
  bool is_outdated = PQntuples(result) > 0;
  PQclear(result);
  return is_outdated;
}

static span_t parameter_types(task_t *task) {
  const psql_expansion_t *expansion = &task->expansion;
  const span_t oid = SPAN(SOME_TYPE_OID);
  size_t count = expansion->own_parameters + expansion->placeholders.count;
  if (expansion->placeholders.count == 0 || count > UINT16_MAX)
    return (span_t){};
  char *types = pool_alloc(&task->attempt.pool, count * oid.len);
  for (size_t i = expansion->own_parameters; i < count; i++)
    memcpy(types + i * oid.len, oid.base, oid.len);
  return (span_t){types, count * oid.len};
}

static void plan(task_t *task, const statement_t *statement) {
  const conversion_t *conversion = task->conversion;
  converter_t *converter = conversion->converter;
  doubt_t doubt = NO_DOUBT;
  if (converter->connection && !conversion->progress->is_in_other_database) {
    rehearsal_begin_questions(&converter->rehearsal);
    task->is_asking = true;
    doubt = statement->tokens ? find_doubt(task, statement->tokens) : NO_DOUBT;
    task->planning.connection = doubt ? nullptr : converter->connection;
  }
  planning_run(&task->planning, (plan_request_t){.server = &converter->server,
                                                 .options = converter->options,
                                                 .statement = statement,
                                                 .purpose = PURPOSE_SHOW,
                                                 .parameter_types = parameter_types(task),
                                                 .wants_asides = conversion->is_for_reader &&
                                                                 statement->kind == STATEMENT_MERGE,
                                                 .can_retry = true,
                                                 .is_in_block = true});
  if (doubt && task->planning.plan.has_assumed &&
      (doubt == DOUBT_UNFIT || is_outdated_already(task)))
    refuse(task, RUN_THAT_FIRST, "what the script makes of this MERGE's target cannot be known");
}

/* The next item's name, if it is a command that does more with a result than print it. */
static span_t next_user_of_result(psql_reader_t reader) {
  psql_item_t next = psql_next(&reader);
  bool has_argument = false;
  for (size_t i = 0; i < next.arguments.len; i++)
    has_argument |= !isspace((unsigned char)next.arguments.base[i]);
  return SPAN_IN(next.command, "gset", "gexec", "gdesc", "crosstabview") ||
                 (SPAN_IN(next.command, "g", "gx") && has_argument)
             ? next.command
             : (span_t){};
}

static void check_plan(task_t *task, const statement_t *statement) {
  const plan_t *plan = &task->planning.plan;
  if (statement->routine && statement->routine->language == LANGUAGE_ATOMIC &&
      task->expansion.placeholders.count > 0)
    refuse(task, "Write their values in the routine.",
           "a BEGIN ATOMIC routine with a MERGE cannot have psql's variables");
  if (task->conversion->reader.copies > 0)
    refuse(task, "Put it after the data, which starts on the next line.",
           "a MERGE cannot be converted on the line of a COPY FROM STDIN");
  if (plan->steps.count > 1 && statement->outline->wrapper == WRAPPER_PREPARE)
    refuse(task, "Write the MERGE in the place of each EXECUTE.",
           "this MERGE takes several statements here, so it cannot be prepared");
  /* It would go by the last of the plan's statements, or by all of them. */
  span_t command = next_user_of_result(task->conversion->reader);
  if (plan->kind != PLAN_POSTGRES && plan->steps.count > 1 && command.len > 0)
    refuse(task, "End it with a semicolon, and read what you need from the table.",
           "this MERGE takes several statements here, so \\%.*s cannot take its result",
           SPAN_ARGS(command));
  if (steps_need_autocommit(plan) &&
      (task->conversion->progress->is_in_transaction || task->item->is_joined))
    refuse(task, "Redshift writes to an external table only outside a transaction.",
           "this MERGE cannot run inside a transaction block");
}

static void convert_merge(task_t *task) {
  conversion_t *conversion = task->conversion;
  const psql_item_t *item = task->item;
  if (item->is_interrupted)
    refuse(task, "Put the command before the statement, or after it.",
           "a backslash command stands inside this MERGE");
  if (task->expansion.unknown.len > 0 &&
      skim_has_merge(&conversion->reader.rules, task->expansion.text))
    refuse(task, "Give it with --set NAME=VALUE.", "the value of the variable \"%.*s\" is needed",
           SPAN_ARGS(task->expansion.unknown));
  task->planning = (planning_t){&task->attempt, .adapt = fill_question, .context = task};
  const statement_t *statement =
      planning_parse(&task->planning, task->expansion.text, conversion->reader.rules);
  if (statement->kind != STATEMENT_MERGE && statement->kind != STATEMENT_ROUTINE)
    return;
  plan(task, statement);
  const sql_error_t *warning = &task->planning.plan.warning;
  if (warning->message)
    refuse(task, warning->hint, "%s", warning->message);
  conversion->asides = pool_copy(&conversion->converter->attempt.pool, task->planning.plan.asides);
  copy_up_to(conversion, item->code_start);
  if (task->planning.plan.kind == PLAN_AS_IS) {
    if (statement->kind == STATEMENT_MERGE)
      buf_printf(conversion->out, "-- The server gets this MERGE as it is.\n");
    return;
  }
  if (conversion->is_only_read)
    refuse(task, "Convert a folder that holds both, and include it by \\ir.",
           "another script includes this MERGE, and would run it unconverted");
  check_plan(task, statement);
  put_steps(task);
  conversion->copied = item->code_end;
  conversion->progress->has_lost_count =
      task->planning.plan.steps.count > 1 ||
      task->planning.plan.steps.items[0].reply == REPLY_COUNT_ROW;
}

/* Text pasted from a web page has these. To a server they are letters, so that two keywords would
 * be read as one name. */
static void check_spaces(task_t *task) {
  const lexical_rules_t *rules = &task->conversion->reader.rules;
  span_t text = task->expansion.text;
  for (lexeme_t code = skim_next_code(rules, text, 0); code.kind != LEXEME_END;
       code = skim_next_code(rules, text, code.end))
    if (code.kind == LEXEME_WORD &&
        span_contains(span_slice(text, code.start, code.end), "\xC2\xA0"))
      attempt_raise(&task->attempt,
                    (sql_error_t){SYNTAX_ERROR, "a no-break space (U+00A0) is not a space in SQL",
                                  "Replace it with a plain space, or quote the name that holds it.",
                                  code.start});
}

static void follow_setting(conversion_t *conversion, span_t name, span_t value) {
  lexical_rules_t *rules = &conversion->reader.rules;
  if (span_starts_with(value, "'") && value.len > 1)
    value = span_slice(value, 1, value.len - 1);
  if (span_is_nocase(name, "standard_conforming_strings"))
    rules->backslash_escapes = WORD_IN(value, "off", "false");
  else if (WORD_IN(name, "client_encoding", "names"))
    rules->encoding = encoding_named(value);
}

/* `name` may be the word SAVEPOINT, with the name after it. */
static void follow_savepoint(conversion_t *conversion, span_t verb, const span_t *name) {
  progress_t *progress = conversion->progress;
  rehearsal_t *rehearsal = &conversion->converter->rehearsal;
  pool_t *pool = &conversion->converter->attempt.pool;
  name += span_is_nocase(name[0], "savepoint") && name[1].len > 0;
  const char *wanted = pool_copy(pool, *name).base;
  if (span_is_nocase(verb, "savepoint")) {
    VECTOR_PUSH(pool, progress->savepoints, (savepoint_t){wanted, rehearsal->definitions.count});
    return;
  }
  size_t *count = &progress->savepoints.count;
  while (*count > 0 && strcasecmp(progress->savepoints.items[*count - 1].name, wanted) != 0)
    --*count;
  if (*count > 0 && span_is_nocase(verb, "release"))
    --*count;
  else if (*count > 0)
    rehearsal_take_back(rehearsal, progress->savepoints.items[*count - 1].definitions);
}

/* Keeps track of what the statement does to the session. */
static void follow_statement(conversion_t *conversion, span_t text) {
  rehearsal_t *rehearsal = &conversion->converter->rehearsal;
  span_t words[5];
  words_read(&conversion->reader.rules, text, words, COUNT_OF(words));
  const span_t *rest = words + 1 + WORD_IN(words[1], "work", "transaction", "session", "local");
  bool is_partial = WORD_IN(rest[0], "to", "prepared");
  if (WORD_IN(words[0], "rollback", "abort") && !is_partial &&
      conversion->progress->is_in_transaction && conversion->progress->conditions == 0)
    rehearsal_take_back(rehearsal, conversion->progress->definitions_at_begin);
  if (!conversion->progress->is_in_transaction || (command_may_end_block(words[0]) && !is_partial))
    conversion->progress->definitions_at_begin = rehearsal->definitions.count;

  if (command_may_end_block(words[0]) && !is_partial)
    conversion->progress->savepoints.count = 0;
  else if (WORD_IN(words[0], "savepoint", "release"))
    follow_savepoint(conversion, words[0], words + 1);
  else if (span_is_nocase(words[0], "rollback") && span_is_nocase(rest[0], "to") &&
           conversion->progress->conditions == 0)
    follow_savepoint(conversion, words[0], rest + 1);

  if (WORD_IN(words[0], "begin", "start"))
    conversion->progress->is_in_transaction = true;
  else if (command_may_end_block(words[0]) && !is_partial)
    conversion->progress->is_in_transaction = span_is_nocase(rest[1], "chain");
  else if (span_is_nocase(words[0], "prepare") && span_is_nocase(words[1], "transaction"))
    conversion->progress->is_in_transaction = false;
  else if (span_is_nocase(words[0], "set"))
    follow_setting(conversion, rest[0], WORD_IN(rest[1], "=", "to") ? rest[2] : rest[1]);
  if (!conversion->progress->is_in_other_database)
    rehearsal_note(rehearsal, text, conversion->reader.rules);
}

static void convert_statement(void *context) {
  task_t *task = context;
  conversion_t *conversion = task->conversion;
  const lexical_rules_t *rules = &conversion->reader.rules;
  task->expansion = psql_expand(&conversion->converter->variables, &task->attempt.pool, rules,
                                text_of(conversion, task->item));
  span_t text = task->expansion.text;
  if (skim_has_merge_letters(rules, text)) {
    check_spaces(task);
    if (routine_or_merge_is_in(rules, text))
      convert_merge(task);
  }
  if (task->expansion.placeholders.count > 0)
    text = fill_question(task, text);
  follow_statement(conversion, text);
}

static void report_task(task_t *task) {
  conversion_t *conversion = task->conversion;
  sql_error_t error = task->attempt.error;
  size_t line = line_at(conversion, task->item->code_start);
  if (error.offset <= task->expansion.text.len)
    line = line_at(conversion, task->item->start) +
           count_lines(span_slice(task->expansion.text, 0, error.offset));
  if (task->planning.plan.needs_server)
    error.hint = !conversion->converter->connection ? "Give --backend CONNINFO, to ask for them."
                 : conversion->progress->is_in_other_database
                     ? "The script has connected to another database than the backend's."
                     : RUN_THAT_FIRST;
  report(conversion, line, &error);
  if (task->expansion.assumed.len > 0 && span_starts_with(span_of(error.sqlstate), "42"))
    command_error("The variable \"%.*s\" was taken for a constant. If it is none, give its value "
                  "with --set NAME=VALUE.",
                  SPAN_ARGS(task->expansion.assumed));
}

/* A comment at the end would swallow the semicolon, so it moves up. */
static void move_last_comment(conversion_t *conversion, const psql_item_t *item) {
  span_t rest = span_after(conversion->reader.text, item->code_end);
  lexeme_t first = skim_next(&conversion->reader.rules, rest, 0);
  rest = span_after(rest, first.kind == LEXEME_SPACE ? first.end : 0);
  copy_up_to(conversion, item->code_start);
  buf_append(conversion->out, rest);
  if (rest.len > 0)
    buf_append_byte(conversion->out, '\n');
}

static void take_statement(conversion_t *conversion, const psql_item_t *item) {
  bool needs_semicolon = item->is_unterminated && !item->is_interrupted;
  if (needs_semicolon)
    move_last_comment(conversion, item);
  conversion->sent = *item;
  conversion->progress->has_lost_count = false;
  task_t task = {.conversion = conversion, .item = item};
  if (!attempt_run(&task.attempt, convert_statement, &task))
    report_task(&task);
  if (task.is_asking)
    rehearsal_end_questions(&conversion->converter->rehearsal);
  planning_free(&task.planning);
  pool_free(&task.attempt.pool);
  if (needs_semicolon) {
    copy_up_to(conversion, item->code_end);
    buf_printf(conversion->out, ";\n");
    conversion->copied = conversion->reader.text.len;
  }
}

static void follow_connect(conversion_t *conversion, span_t database) {
  converter_t *converter = conversion->converter;
  if (span_starts_with(database, "\"") && database.len > 1)
    database = span_slice(database, 1, database.len - 1);
  conversion->progress->is_in_transaction = false;
  if (database.len > 0 && !span_is(database, "-"))
    conversion->progress->is_in_other_database =
        converter->connection && !span_is(database, PQdb(converter->connection));
  rehearsal_end_script(&converter->rehearsal);
}

static include_t include_of(converter_t *converter, const char *path, const psql_item_t *item) {
  span_t name;
  bool is_known = psql_read_arguments(&converter->variables, item->arguments, &name);
  return (include_t){path, is_known ? pool_copy(&converter->attempt.pool, name).base : nullptr,
                     WORD_IN(item->command, "ir", "include_relative")};
}

static void follow_include(conversion_t *conversion, const psql_item_t *item) {
  converter_t *converter = conversion->converter;
  include_t include = include_of(converter, conversion->file_name, item);
  const char *problem = include.name ? converter->follow(converter->context, include, conversion)
                                     : "the name of the included file is not known";
  if (!problem)
    return;
  report_at(conversion, item->code_start, problem,
            include.name ? nullptr : "Give its variables with --set NAME=VALUE.");
  converter->variables.assigned = (map_t){};
}

static void take_command(conversion_t *conversion, const psql_item_t *item) {
  const lexical_rules_t *rules = &conversion->reader.rules;
  span_t sent = text_of(conversion, &conversion->sent);
  span_t argument;
  words_read(rules, item->arguments, &argument, 1);
  psql_variables_follow(&conversion->converter->variables, item,
                        conversion->progress->conditions == 0, sent);
  if (span_is(item->command, "if"))
    conversion->progress->conditions++;
  else if (span_is(item->command, "endif"))
    conversion->progress->conditions -= conversion->progress->conditions > 0;
  else if (span_is(item->command, "encoding") && argument.len > 0)
    follow_setting(conversion, SPAN("client_encoding"), argument);
  else if (WORD_IN(item->command, "c", "connect"))
    follow_connect(conversion, argument);
  else if (span_is_nocase(item->command, "copy") && skim_has_merge(rules, item->arguments))
    report_at(conversion, item->code_start, "a MERGE inside \\copy cannot be converted",
              "Write COPY (MERGE ...) TO STDOUT \\g FILE.");
  else if (span_is(item->command, "gexec") && words_quote_merge(rules, sent))
    report_at(conversion, conversion->sent.code_start,
              "a MERGE that \\gexec builds cannot be converted", "Run it through the proxy.");
  else if (span_is(item->command, "gexec") && !conversion->progress->is_in_other_database)
    rehearsal_note_generator(&conversion->converter->rehearsal, sent, *rules);
  else if (psql_includes_file(item))
    follow_include(conversion, item);
}

static void check_row_count(conversion_t *conversion, const psql_item_t *item) {
  span_t text = span_slice(conversion->reader.text, item->code_start, item->code_end);
  if (conversion->progress->has_lost_count &&
      (span_contains(text, ":ROW_COUNT") || span_contains(text, ":'ROW_COUNT'")))
    report_at(conversion, item->code_start, "ROW_COUNT would not count the converted MERGE's rows",
              "Read the count with GET DIAGNOSTICS in a DO block, or run it through the proxy.");
}

static psql_reader_t open_script(const converter_t *converter, span_t text) {
  return (psql_reader_t){.text = text, .rules = dialect_lexical_rules(&converter->server)};
}

static bool needs_psql(psql_reader_t reader) {
  for (psql_item_t item; (item = psql_next(&reader)).kind != PSQL_END;)
    if (item.kind == PSQL_COMMAND || item.is_joined)
      return true;
  return false;
}

static bool has_several_items(psql_reader_t reader) {
  psql_next(&reader);
  return psql_next(&reader).kind != PSQL_END;
}

void convert_list_includes(converter_t *converter, const char *path, span_t text,
                           void (*found)(void *context, include_t include)) {
  psql_reader_t reader = open_script(converter, text);
  converter->variables.assigned = (map_t){};
  for (psql_item_t item; (item = psql_next(&reader)).kind != PSQL_END;) {
    if (item.kind != PSQL_COMMAND)
      continue;
    psql_variables_follow(&converter->variables, &item, true, (span_t){});
    if (psql_includes_file(&item))
      found(converter->context, include_of(converter, path, &item));
  }
}

static void take_items(conversion_t *conversion) {
  for (psql_item_t item; (item = psql_next(&conversion->reader)).kind != PSQL_END;) {
    check_row_count(conversion, &item);
    if (item.kind == PSQL_COMMAND)
      take_command(conversion, &item);
    else
      take_statement(conversion, &item);
  }
  copy_up_to(conversion, conversion->reader.text.len);
  if (conversion->asides.len > 0)
    buf_printf(conversion->out, "\n-- The proxy also sends these.\n--\n%.*s\n",
               SPAN_ARGS(conversion->asides));
}

bool convert_script(converter_t *converter, script_file_t file, buf_t *out) {
  conversion_t *outer = file.outer;
  progress_t progress = {converter->is_in_transaction,
                         .definitions_at_begin = converter->rehearsal.definitions.count};
  psql_reader_t reader = open_script(converter, file.text);
  conversion_t conversion = {
      .converter = converter,
      .file_name = file.path,
      .reader = {.text = file.text, .rules = outer ? outer->reader.rules : reader.rules},
      .out = out,
      .line = 1,
      .is_for_reader = converter->is_for_reader && !has_several_items(reader),
      .is_for_psql = converter->is_for_psql || needs_psql(reader),
      .is_only_read = file.is_only_read,
      .progress = outer ? outer->progress : &progress,
  };
  if (!outer)
    converter->variables.assigned = (map_t){};
  take_items(&conversion);
  if (outer)
    outer->reader.rules = conversion.reader.rules;
  else
    rehearsal_end_script(&converter->rehearsal);
  if (out->failed)
    command_error("%s: out of memory", file.path);
  return !conversion.has_failed && !out->failed;
}

/* mergeproxy rewrite: prints the SQL that the proxy would send. It runs none of it. */
#include <errno.h>
#include <stdlib.h>

#include "conf/text_file.h"
#include "proxy/commands/commands.h"
#include "rewrite/plan.h"

enum { ASSUMED_POSTGRES = 140000, ASSUMED_REDSHIFT = 80000, ASSUMED_GREENPLUM = 90400 };

typedef struct {
  const char *file_name;
  PGconn *connection; /* NULL without a backend */
  profile_t server;
  const rewrite_options_t *options;
  script_t script;
  answers_t answers;
} rewriting_t;

static profile_t assume_server(dialect_t dialect) {
  if (dialect == DIALECT_REDSHIFT)
    return (profile_t){.kind = SERVER_REDSHIFT, .version = ASSUMED_REDSHIFT};
  if (dialect == DIALECT_GREENPLUM)
    return (profile_t){
        .kind = SERVER_GREENPLUM, .version = ASSUMED_GREENPLUM, .has_standard_strings = true};
  return (profile_t){.version = ASSUMED_POSTGRES, .has_standard_strings = true};
}

static void report(const rewriting_t *rewriting, const sql_error_t *error, size_t fallback) {
  span_t text = rewriting->script.text;
  size_t offset = error->offset <= text.len ? error->offset : fallback;
  size_t line = 1;
  for (size_t i = 0; i < offset; i++)
    line += text.base[i] == '\n';
  command_error("%s:%zu: %s (SQLSTATE %s)", rewriting->file_name, line, error->message,
                error->sqlstate);
  if (error->hint)
    command_error("%s", error->hint);
}

static PGresult *run_question(PGconn *connection, const question_t *question) {
  char *sql = strndup(question->sql.text.items, question->sql.text.count);
  bool describes = question->kind == ASK_COLUMNS;
  PGresult *result = !sql        ? NULL
                     : describes ? PQprepare(connection, "", sql, 0, NULL)
                                 : PQexec(connection, sql);
  free(sql);
  if (!describes || PQresultStatus(result) != PGRES_COMMAND_OK)
    return result;
  PQclear(result);
  return PQdescribePrepared(connection, "");
}

static bool ask(rewriting_t *rewriting, const question_t *question, size_t offset) {
  PGresult *result = run_question(rewriting->connection, question);
  answer_t *answer = answer_new(question);
  bool is_answered =
      PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK;
  for (int field = 0; answer && question->kind == ASK_COLUMNS && field < PQnfields(result); field++)
    answer_add_cell(answer, span_of(PQfname(result, field)));
  for (int row = 0; answer && row < PQntuples(result); row++)
    for (int field = 0; field < PQnfields(result); field++)
      answer_add_cell(answer, span_of(PQgetvalue(result, row, field)));

  const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  if (sqlstate)
    report(rewriting,
           &(sql_error_t){sqlstate, PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY), NULL,
                          NO_OFFSET},
           offset);
  else if (!is_answered)
    command_error("%s", PQerrorMessage(rewriting->connection));
  else if (!answer || !(is_answered = answers_add(&rewriting->answers, answer)))
    command_error("out of memory");
  PQclear(result);
  answer_release(answer);
  return is_answered && answer;
}

static void print_plan(const plan_t *plan) {
  if (plan->kind == PLAN_AS_IS)
    puts("-- The server gets this MERGE as it is.");
  else if (plan->has_assumed)
    puts("-- With no --backend to ask, this assumes PostgreSQL 14 and a plain table.");
  VECTOR_EACH (step, plan->steps) {
    if (step->summary)
      printf("-- %s\n", step->summary);
    printf("%.*s;\n", SPAN_ARGS(sql_span(&step->sql)));
  }
}

static bool print_merge(rewriting_t *rewriting, const statement_t *statement) {
  plan_request_t request = {.server = &rewriting->server,
                            .options = rewriting->options,
                            .statement = statement,
                            .answers = rewriting->connection ? &rewriting->answers : NULL,
                            .purpose = PURPOSE_SHOW,
                            .is_in_block = true};
  size_t offset = token_offset(statement->tokens, 0);
  plan_t plan = {0};
  bool is_going_well = true;
  do {
    plan_free(&plan);
    is_going_well = plan_make(&plan, &request);
    VECTOR_EACH (question, plan.questions)
      is_going_well = is_going_well && ask(rewriting, question, offset);
  } while (is_going_well && plan.questions.count > 0);

  if (is_going_well)
    print_plan(&plan);
  else if (plan.needs_server)
    command_error("%s: this plan needs facts about the tables, and there is no backend to ask: "
                  "give --backend CONNINFO",
                  rewriting->file_name);
  else if (plan.attempt.error.sqlstate)
    report(rewriting, &plan.attempt.error, offset);
  plan_free(&plan);
  return is_going_well;
}

/* A comment at the end would swallow the semicolon. */
static void print_as_it_is(const script_t *script, const statement_t *statement) {
  span_t text = span_slice(script->text, 0, statement->end);
  size_t start = statement->start;
  while (strchr(" \t\r\n", text.base[start]))
    start++;
  size_t end = start;
  for (lexeme_t code; (code = skim_next_code(&script->rules, text, end)).kind != LEXEME_END;)
    end = code.end;
  printf("%.*s;\n", SPAN_ARGS(span_slice(text, start, end)));
}

/* Text pasted from a web page has these. To a server they are letters, so that two keywords would
 * be read as one name. */
static bool has_no_break_space(const rewriting_t *rewriting) {
  const script_t *script = &rewriting->script;
  for (lexeme_t code = skim_next_code(&script->rules, script->text, 0); code.kind != LEXEME_END;
       code = skim_next_code(&script->rules, script->text, code.end)) {
    if (code.kind != LEXEME_WORD ||
        !span_contains(span_slice(script->text, code.start, code.end), "\xC2\xA0"))
      continue;
    report(rewriting,
           &(sql_error_t){SYNTAX_ERROR, "a no-break space (U+00A0) is not a space in SQL",
                          "Replace it with a plain space, or quote the name that holds it.",
                          NO_OFFSET},
           code.start);
    return true;
  }
  return false;
}

static bool print_script(rewriting_t *rewriting) {
  script_t *script = &rewriting->script;
  script->rules = profile_lexical_rules(&rewriting->server);
  if (has_no_break_space(rewriting))
    return false;
  if (!script_parse(script, false)) {
    report(rewriting, &script->attempt.error, 0);
    return false;
  }
  VECTOR_EACH (statement, script->statements) {
    if (statement != script->statements.items)
      putchar('\n');
    if (statement->kind != STATEMENT_MERGE)
      print_as_it_is(script, statement);
    else if (!print_merge(rewriting, statement))
      return false;
  }
  return true;
}

static bool read_input(const char *path, const char *name, buf_t *text) {
  FILE *file = path ? fopen(path, "rb") : stdin;
  const char *problem = file ? text_file_read(file, MAX_SCRIPT_BYTES, text) : strerror(errno);
  if (problem)
    command_error("%s: %s", name, problem);
  if (file && path)
    (void)fclose(file);
  return !problem;
}

static bool meet_server(rewriting_t *rewriting, const settings_t *settings) {
  rewriting->server = assume_server(settings->rewrite.dialect);
  if (!settings->backend.conninfo)
    return true;
  rewriting->connection = command_connect(settings);
  if (!rewriting->connection)
    return false;
  /* The file is taken for UTF-8, whatever the database's own encoding. */
  if (command_learn_server(rewriting->connection).encoding != ENCODING_UTF8)
    PQsetClientEncoding(rewriting->connection, "UTF8");
  rewriting->server = command_learn_server(rewriting->connection);
  return true;
}

static int run(const invocation_t *invocation) {
  const char *path = invocation->operand_count > 0 && strcmp(invocation->operands[0], "-") != 0
                         ? invocation->operands[0]
                         : NULL;
  rewriting_t rewriting = {.file_name = path ? path : "standard input",
                           .options = &invocation->settings->rewrite};
  buf_t text = {0};
  bool is_done =
      read_input(path, rewriting.file_name, &text) && meet_server(&rewriting, invocation->settings);
  rewriting.script.text = buf_span(&text);
  is_done = is_done && print_script(&rewriting);

  script_free(&rewriting.script);
  answers_trim(&rewriting.answers, 0);
  PQfinish(rewriting.connection);
  buf_free(&text);
  return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const command_t rewrite_command = {
    .name = "rewrite",
    .operands = "[FILE]",
    .max_operands = 1,
    .help =
        "Print the SQL that the proxy would send for the statements in FILE, or on standard input. "
        "Nothing is run; facts about tables are read from the backend.",
    .backend_is_optional = true,
    .run = run,
};

#include "parser/script.h"

#include <pg_query.h>
#include <stdlib.h>

#include "parser/hint.h"
#include "parser/tree.h"
#include "parser/words.h"

/* Enough to tell ROLLBACK WORK AND CHAIN and EXPLAIN ANALYZE VERBOSE EXECUTE name. */
enum { HEAD_WORDS = 5 };
/* libpg_query's parser takes some thirty times the size of its input, and can be quadratic. */
enum { MAX_CHECKED_BYTES = 8 * 1024 };

/* What one pass over a statement tells. */
typedef struct {
  span_t head[HEAD_WORDS]; /* its first lexemes, but for what stands in parentheses */
  size_t head_count;
  size_t end, next;
  bool has_merge;
} glance_t;

typedef struct {
  script_t *script;
  bool finds_versions;
} request_t;

bool command_may_alter(span_t word) {
  return word.len > 0 &&
         !WORD_IN(word, "select", "insert", "update", "delete", "merge", "begin", "commit", "end",
                  "start", "with", "values", "table", "(", "copy", "fetch", "move", "close", "show",
                  "savepoint", "release", "rollback", "abort", "explain", "lock", "truncate",
                  "analyze", "prepare", "execute", "deallocate", "declare", "notify", "listen");
}

bool text_may_set_names(span_t text) {
  return skim_has_letters(text, SPAN("config")) &&
         (span_contains(text, "('search_path'") || span_contains(text, "('role'"));
}

bool command_may_end_block(span_t word) {
  return WORD_IN(word, "commit", "end", "rollback", "abort");
}

/* A semicolon ends no statement inside parentheses, as in a rule, nor inside BEGIN ATOMIC. */
static glance_t glance_at(const script_t *script, size_t start) {
  glance_t glance = {};
  size_t parentheses = 0;
  size_t blocks = 0;
  span_t before = {};
  span_t earlier = {};
  for (lexeme_t lexeme = {.end = start};;) {
    lexeme = skim_next_code(&script->rules, script->text, lexeme.end);
    span_t word = span_slice(script->text, lexeme.start, lexeme.end);
    if (lexeme.kind == LEXEME_END || (span_is(word, ";") && parentheses + blocks == 0)) {
      glance.has_merge |= earlier.len == 0 && span_is_nocase(before, "merge");
      glance.end = lexeme.start;
      glance.next = lexeme.end;
      return glance;
    }
    bool is_parenthesis = span_is(word, "(") || span_is(word, ")");
    if (glance.head_count < HEAD_WORDS && parentheses == 0 && !(is_parenthesis && before.len))
      glance.head[glance.head_count++] = word;

    glance.has_merge |= blocks == 0 && skim_starts_conflict(&script->rules, earlier, before, word);
    if (is_parenthesis)
      parentheses = span_is(word, "(") ? parentheses + 1 : parentheses - (parentheses > 0);
    else if (skim_starts_merge(earlier, before, word))
      glance.has_merge |= blocks == 0;
    else if (blocks > 0 && WORD_IN(word, "case", "end") && !WORD_IN(before, ".", "as"))
      blocks = span_is_nocase(word, "case") ? blocks + 1 : blocks - 1;
    else if (span_is_nocase(word, "atomic") && span_is_nocase(before, "begin"))
      blocks += span_is_nocase(glance.head[0], "create");
    earlier = before;
    before = word;
  }
}

static statement_kind_t classify_ending(const span_t *head) {
  const span_t *rest = head + 1 + WORD_IN(head[1], "work", "transaction");
  if (span_is_nocase(rest[0], "to") || span_is_nocase(rest[1], "chain"))
    return STATEMENT_IN_BLOCK;
  if (span_is_nocase(rest[0], "prepared"))
    return STATEMENT_OTHER;
  return WORD_IN(head[0], "commit", "end") ? STATEMENT_COMMIT : STATEMENT_ROLLBACK;
}

static statement_kind_t classify(const span_t *head) {
  if (WORD_IN(head[0], "begin", "start"))
    return STATEMENT_BEGIN;
  if (command_may_end_block(head[0]))
    return classify_ending(head);
  if (WORD_IN(head[0], "savepoint", "release"))
    return STATEMENT_IN_BLOCK;
  if (span_is_nocase(head[0], "prepare"))
    return span_is_nocase(head[2], "as") ? STATEMENT_PREPARE : STATEMENT_COMMIT;
  if (span_is_nocase(head[0], "execute"))
    return STATEMENT_EXECUTE;
  return span_is_nocase(head[0], "deallocate") ? STATEMENT_DEALLOCATE : STATEMENT_OTHER;
}

static void read_prepared_name(script_t *script, statement_t *statement, span_t word) {
  lexeme_t lexeme = skim_next(&script->rules, word, 0);
  if (lexeme.unterminated || (lexeme.kind != LEXEME_WORD && lexeme.kind != LEXEME_QUOTED_NAME)) {
    statement->kind = STATEMENT_OTHER;
    return;
  }
  token_t token = {.end = (uint32_t)word.len, .kind = TOKEN_NAME};
  tokens_t alone = {word, script->rules, {&token, 1, 1}};
  statement->prepared = token_name(&alone, &script->attempt.pool, 0);
  statement->after_name = (size_t)(word.base - script->text.base) + word.len;
}

static void read_head(script_t *script, statement_t *statement, const span_t *head) {
  statement->may_alter =
      command_may_alter(head[0]) ||
      text_may_set_names(span_slice(script->text, statement->start, statement->end));
  statement->is_explained = span_is_nocase(head[0], "explain");
  if (statement->is_explained) {
    size_t at = 1;
    while (at < HEAD_WORDS - 2 && WORD_IN(head[at], "analyze", "analyse", "verbose"))
      at++;
    if (span_is_nocase(head[at], "execute")) {
      statement->kind = STATEMENT_EXECUTE;
      read_prepared_name(script, statement, head[at + 1]);
    }
    return;
  }
  statement->kind = classify(head);
  if (statement->kind < STATEMENT_PREPARE)
    return;
  bool has_noise = statement->kind == STATEMENT_DEALLOCATE && span_is_nocase(head[1], "prepare") &&
                   head[2].len > 0;
  read_prepared_name(script, statement, head[1 + has_noise]);
}

/* CREATE TABLE ... AS EXECUTE name */
static void read_filling_execute(script_t *script, statement_t *statement) {
  span_t text = span_slice(script->text, statement->start, statement->end);
  if (!skim_has_letters(text, SPAN("execute")))
    return;
  bool names_table = false;
  lexeme_t lexeme = {};
  span_t word = {};
  while (!span_is_nocase(word, "as")) {
    lexeme = skim_next_code(&script->rules, text, lexeme.end);
    word = span_slice(text, lexeme.start, lexeme.end);
    names_table |= span_is_nocase(word, "table");
    if (lexeme.kind == LEXEME_END)
      return;
  }
  span_t rest[2];
  words_read(&script->rules, span_after(text, lexeme.end), rest, COUNT_OF(rest));
  if (!names_table || !span_is_nocase(rest[0], "execute") || rest[1].len == 0)
    return;
  statement->kind = STATEMENT_EXECUTE;
  statement->fills_table = true;
  read_prepared_name(script, statement, rest[1]);
}

static void scan(script_t *script, statement_t *statement) {
  statement->tokens = POOL_NEW(&script->attempt.pool, tokens_t, 1);
  *statement->tokens = (tokens_t){.text = script->text, .rules = script->rules};
  tokens_scan(statement->tokens, &script->attempt, statement->start, statement->end);
}

static void read_merge(script_t *script, statement_t *statement, size_t next) {
  scan(script, statement);
  statement->outline = outline_parse(statement->tokens, &script->attempt);
  if (!statement->outline)
    return;
  statement->kind = STATEMENT_MERGE;
  script->has_merge = true;
  /* Comments after the last semicolon have no other statement to speak of. */
  bool is_last = skim_next_code(&script->rules, script->text, next).kind == LEXEME_END;
  statement->hints =
      hints_read(script, statement->start, is_last ? script->text.len : statement->end);
}

static bool may_ask_version(const script_t *script, const statement_t *statement, span_t first) {
  span_t text = span_slice(script->text, statement->start, statement->end);
  return text.len <= MAX_CHECKED_BYTES && WORD_IN(first, "select", "show") &&
         skim_has_letters(text, SPAN("version"));
}

static void read_version_query(script_t *script, statement_t *statement) {
  scan(script, statement);
  const tokens_t *tokens = statement->tokens;
  uint32_t fault;
  statement->kind = STATEMENT_VERSION;
  if (!token_is(tokens, 0, "show"))
    statement->tree =
        tree_parse(tokens, &script->attempt, (range_t){0, (uint32_t)tokens->list.count},
                   TREE_STATEMENT, &fault);
  else if (tokens->list.count == 2)
    statement->shown = token_name(tokens, &script->attempt.pool, 1);
}

static void split(void *context) {
  const request_t *request = context;
  script_t *script = request->script;
  for (size_t start = 0; start < script->text.len;) {
    glance_t glance = glance_at(script, start);
    statement_t statement = {.start = start, .end = glance.end};
    start = glance.next;
    if (glance.head_count == 0)
      continue;
    read_head(script, &statement, glance.head);
    if (span_is_nocase(glance.head[0], "create"))
      read_filling_execute(script, &statement);
    if (WORD_IN(glance.head[0], "do", "create"))
      statement.routine = routine_read(&script->attempt, &script->rules, script->text,
                                       statement.start, statement.end);
    if (statement.routine) {
      statement.kind = STATEMENT_ROUTINE;
      script->has_merge = true;
    } else if (glance.has_merge) {
      read_merge(script, &statement, glance.next);
    } else if (request->finds_versions && may_ask_version(script, &statement, glance.head[0])) {
      read_version_query(script, &statement);
    }
    VECTOR_PUSH(&script->attempt.pool, script->statements, statement);
  }
}

bool script_parse(script_t *script, bool finds_versions) {
  request_t request = {script, finds_versions};
  return attempt_run(&script->attempt, split, &request);
}

void script_free(script_t *script) {
  pool_free(&script->attempt.pool);
}

static bool grammar_rejects(span_t text) {
  char *copy = strndup(text.base, text.len);
  if (!copy)
    return false;
  /* This entry point walks no tree, so a deep one cannot overflow the stack. */
  PgQuerySplitResult result = pg_query_split_with_parser(copy);
  bool rejects = result.error != nullptr;
  pg_query_free_split_result(result);
  free(copy);
  return rejects;
}

const statement_t *script_find_suspect(const script_t *script) {
  VECTOR_EACH (statement, script->statements) {
    span_t text = span_slice(script->text, statement->start, statement->end);
    if (statement->kind != STATEMENT_MERGE && text.len <= MAX_CHECKED_BYTES &&
        grammar_rejects(text))
      return statement;
  }
  return nullptr;
}

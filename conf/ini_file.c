#include "conf/ini_file.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdlib.h>
#include <uthash.h>

#include "conf/names.h"
#include "conf/text_file.h"
#include "conf/value.h"

enum { MAX_FILE_SIZE = 16 << 20, MAX_LINE_SIZE = 8192 };

#define UNMASKED_KEY "unmasked"
#define LEFT_DOUBLE_QUOTE "\xe2\x80\x9c"

/* A key that the file has set: a setting's name, or for a table "key NUL schema NUL name". */
typedef struct {
  UT_hash_handle hh;
  int line;
  const char *value;
} seen_t;

typedef struct {
  draft_t *draft;
  const char *path;
  span_t rest;
  int line;
  bool failed;
  table_line_t table; /* the section at hand; its name is NULL outside a [table] */
  seen_t *seen;
} reader_t;

/* Takes one SQL identifier off `text`: folded to lower case, or as it stands in double quotes. */
static bool take_identifier(span_t *text, buf_t *name) {
  bool is_quoted = span_starts_with(*text, "\"");
  bool is_closed = !is_quoted;
  size_t i = is_quoted;
  for (; i < text->len; i++) {
    char c = text->base[i];
    if (!is_quoted && !isalnum((unsigned char)c) && !strchr("_$#", c) && (unsigned char)c < 0x80)
      break;
    if (c == '"' && !span_starts_with(span_after(*text, ++i), "\"")) {
      is_closed = true;
      break;
    }
    buf_append_byte(name, (char)(is_quoted ? c : ascii_lower(c)));
  }
  *text = value_trim(span_after(*text, i));
  return is_closed && buf_len(name) > 0;
}

static bool read_name_part(draft_t *draft, span_t *text, const char **part) {
  buf_t name = {};
  *text = value_trim(*text);
  /* SQL would take a word processor's quotes for letters, and the name would match nothing. */
  bool is_curly = span_starts_with(*text, LEFT_DOUBLE_QUOTE);
  *part = !is_curly && take_identifier(text, &name) ? draft_keep(draft, buf_span(&name)) : nullptr;
  buf_free(&name);
  return *part;
}

/* `text` starts at the closing bracket. A setting after it would be lost without a word. */
static bool check_section_end(reader_t *reader, span_t text) {
  text = value_trim(span_after(text, 1));
  return text.len == 0 || strchr(";#", text.base[0]) ||
         draft_fail(reader->draft, "only a comment may follow a [section] on its line");
}

static bool read_table_name(reader_t *reader, span_t text) {
  table_line_t *table = &reader->table;
  bool is_valid = read_name_part(reader->draft, &text, &table->name);
  if (is_valid && span_starts_with(text, ".")) {
    table->schema = table->name;
    text = span_after(text, 1);
    is_valid = read_name_part(reader->draft, &text, &table->name);
  }
  /* "sales.orders" in one pair of quotes is a habit from other formats, and would match nothing. */
  if (is_valid && !table->schema && strchr(table->name, '.'))
    return draft_fail(reader->draft, "quote the schema and the table apart, as in SQL: "
                                     "[table \"Sales\".\"Orders\"]");
  if (is_valid && span_starts_with(text, "]"))
    return check_section_end(reader, text);
  return draft_fail(reader->draft, "a table's section is [table NAME] or [table SCHEMA.NAME], "
                                   "with names written as in SQL and any quotes straight");
}

/* inih cuts a section's name at 49 bytes without a word, and a table's name may be longer. */
static bool read_section(reader_t *reader, span_t line) {
  span_t text = value_trim(span_after(line, 1));
  size_t len = 0;
  while (len < text.len && !strchr("] \t.:", text.base[len]))
    len++;
  span_t word = span_slice(text, 0, len);
  span_t rest = value_trim(span_after(text, len));

  reader->table = (table_line_t){};
  if (name_matches(word, "table"))
    return read_table_name(reader, rest);
  if (name_matches(word, "mergeproxy") && span_starts_with(rest, "]"))
    return check_section_end(reader, rest);
  return draft_fail(reader->draft,
                    "unknown section %.*s; the sections are [mergeproxy] and [table NAME]",
                    SPAN_ARGS(line));
}

static void set_place(reader_t *reader, int line) {
  buf_free(&reader->draft->place);
  buf_printf(&reader->draft->place, "%s:%d", reader->path, line);
}

static span_t take_line(span_t *text) {
  size_t len = 0;
  while (len < text->len && text->base[len] != '\n' && text->base[len] != '\r')
    len++;
  span_t line = span_slice(*text, 0, len);
  *text = span_after(*text, len);
  if (text->len > 0)
    *text = span_after(*text, span_starts_with(*text, "\r\n") ? 2 : 1);
  return line;
}

/* Feeds inih, and so knows each line's number. Trimming keeps inih from taking an indented setting
 * for more of the value above it. */
static char *next_line(char *out, int size, void *context) {
  reader_t *reader = context;
  if (reader->failed || reader->rest.len == 0)
    return nullptr;
  /* Files that were joined end to end each bring their mark. */
  if (span_starts_with(reader->rest, BYTE_ORDER_MARK))
    reader->rest = span_after(reader->rest, strlen(BYTE_ORDER_MARK));
  span_t line = value_trim(take_line(&reader->rest));
  set_place(reader, ++reader->line);

  if (line.len >= (size_t)size - 2) {
    reader->failed = !draft_fail(reader->draft, "the line is longer than %d bytes", size - 3);
  } else if (span_starts_with(line, "[")) {
    reader->failed = !read_section(reader, line);
    line.len = 0;
  }
  snprintf(out, (size_t)size, "%.*s\n", SPAN_ARGS(line));
  return reader->failed ? nullptr : out;
}

/* A key that is set twice, to different values, is a mistake whichever of them were to win. */
static bool check_first(reader_t *reader, const char *name, span_t key, const char *value) {
  seen_t *seen;
  HASH_FIND(hh, reader->seen, key.base, key.len, seen);
  if (seen)
    return strcmp(seen->value, value) == 0 ||
           draft_fail(reader->draft, "%s was set to something else on line %d", name, seen->line);

  const char *kept_key = draft_keep(reader->draft, key);
  const char *kept_value = kept_key ? draft_keep(reader->draft, span_of(value)) : nullptr;
  if (!kept_value)
    return false;
  seen = calloc(1, sizeof(*seen));
  if (!seen)
    return draft_fail(reader->draft, "out of memory");
  seen->line = reader->line;
  seen->value = kept_value;
  HASH_ADD_KEYPTR(hh, reader->seen, kept_key, key.len, seen);
  return true;
}

static bool add_table_line(reader_t *reader, const char *name, const char *value) {
  const table_line_t *table = &reader->table;
  buf_t *lines = &reader->draft->table_lines;
  buf_append(lines, (span_t){(const char *)table, sizeof(*table)});

  buf_t key = {};
  buf_printf(&key, "%s%c%s%c%s", name, '\0', table->schema ? table->schema : "", '\0', table->name);
  bool succeeded = key.failed || lines->failed ? draft_fail(reader->draft, "out of memory")
                                               : check_first(reader, name, buf_span(&key), value);
  buf_free(&key);
  return succeeded;
}

static bool set_for_table(reader_t *reader, const setting_t *setting, const char *value) {
  if (setting->offset != offsetof(settings_t, rewrite.unchanged))
    return draft_fail(reader->draft,
                      "%s cannot be set for one table, only unchanged and " UNMASKED_KEY
                      " can; put it under [mergeproxy]",
                      setting->name);
  reader->table.key = TABLE_KEY_UNCHANGED;
  return value_read_choice(reader->draft, setting->name, setting->choices, span_of(value),
                           &reader->table.value) &&
         add_table_line(reader, setting->name, value);
}

/* It is a statement of fact about one table, so there is no general setting of this name. */
static bool set_unmasked(reader_t *reader, const char *value) {
  bool is_on;
  if (!reader->table.name)
    return draft_fail(reader->draft, UNMASKED_KEY " belongs in a section [table NAME]");
  if (!value_read_on_off(reader->draft, UNMASKED_KEY, span_of(value), &is_on))
    return false;
  reader->table.key = TABLE_KEY_UNMASKED;
  reader->table.value = is_on;
  return add_table_line(reader, UNMASKED_KEY, is_on ? "on" : "off");
}

static bool fail_for_name(reader_t *reader, span_t name) {
  nearest_t nearest = {.typed = name};
  nearest_offer(&nearest, UNMASKED_KEY);
  draft_fail(reader->draft, "unknown setting \"%.*s\"", SPAN_ARGS(name));
  return draft_suggest(reader->draft, nearest.name ? nearest.name : setting_nearest(name));
}

static bool set(reader_t *reader, span_t name, const char *value) {
  if (name_matches(name, UNMASKED_KEY))
    return set_unmasked(reader, value);
  const setting_t *setting = setting_find(name);
  if (!setting)
    return fail_for_name(reader, name);
  if (reader->table.name)
    return set_for_table(reader, setting, value);
  if (setting->offset == offsetof(settings_t, config))
    return draft_fail(reader->draft, "config cannot be set in the file itself");
  return check_first(reader, setting->name, span_of(setting->name), value) &&
         value_apply(reader->draft, setting, span_of(value));
}

static int on_pair(void *context, [[maybe_unused]] const char *section, const char *name,
                   const char *value) {
  reader_t *reader = context;
  reader->failed = !set(reader, span_of(name), value);
  return true;
}

static bool parse(reader_t *reader) {
  static char comment_starts[] = ";#";
  ini_max_line = MAX_LINE_SIZE;
  ini_initial_alloc = MAX_LINE_SIZE;
  ini_inline_comment_prefixes = comment_starts;
  ini_stop_on_first_error = true;
  int bad_line = ini_parse_stream(next_line, reader, on_pair, reader);

  seen_t *seen = reader->seen;
  HASH_CLEAR(hh, reader->seen);
  for (seen_t *next; seen; seen = next) {
    next = seen->hh.next;
    free(seen);
  }
  if (bad_line != 0 && !reader->failed)
    return draft_fail(reader->draft, "expected \"name = value\", a [section] or a # comment");
  return !reader->failed;
}

static void replace_no_break_spaces(buf_t *text) {
  char *kept = (char *)buf_span(text).base;
  size_t end = 0;
  for (span_t rest = buf_span(text); rest.len > 0; end++) {
    bool is_space = span_starts_with(rest, NO_BREAK_SPACE);
    kept[end] = (char)(is_space ? ' ' : rest.base[0]);
    rest = span_after(rest, is_space ? strlen(NO_BREAK_SPACE) : 1);
  }
  buf_truncate(text, end);
}

bool ini_file_read(draft_t *draft, const char *path) {
  buf_t text = {};
  FILE *file = fopen(path, "re");
  const char *problem = file ? text_file_read(file, MAX_FILE_SIZE, &text) : strerror(errno);
  if (file)
    fclose(file);
  replace_no_break_spaces(&text);

  reader_t reader = {.draft = draft, .path = path, .rest = buf_span(&text)};
  bool succeeded =
      problem ? draft_fail(draft, "cannot read \"%s\": %s", path, problem) : parse(&reader);
  buf_free(&text);
  return succeeded;
}

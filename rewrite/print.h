/* Writes SQL to planner->out from templates and from the client's own text. SQL is never printed
 * from a tree, so the client's literals, comments and dialect reach the server as they were. */
#ifndef REWRITE_PRINT_H
#define REWRITE_PRINT_H

#include "rewrite/planner.h"

/* In a template:
 *
 *   %s  a C string            %R  a range of the client's tokens, with its edits
 *   %S  a span                %V  the same in the MERGE's own scope: no mention is renamed
 *   %d  an int                %T  the target, as an item of FROM
 *   %I  a span, as a name     %t  the name that the target goes by
 *   %L  a span, as a string   %u  the name that the source's rows go by
 *
 *   @x  the generated name x
 *   #x  the same, for an entry of WITH: told apart among the MERGEs of one statement
 *   ~f  the built-in f, safe from the client's search_path
 *
 * Lines between "(\n" and "\n)" are indented. */
void put(planner_t *planner, const char *template, ...);

/* As put, but returns the text. It keeps no origins. */
span_t format(planner_t *planner, const char *template, ...);

/* Puts nothing the first time, and `separator` from then on. */
void put_separator(planner_t *planner, bool *is_first, const char *separator);

/* Puts "WITH ... " with the entries that the MERGE can see, if there are any. */
void put_with(planner_t *planner);

/* A test that is true, or fails with the signal if the condition put between the two is true. */
void put_signal_start(planner_t *planner);
void put_signal_end(planner_t *planner, signal_t signal);

/* A change to the client's text, made wherever a range that holds all of it is printed. */
typedef struct edit edit_t;
struct edit {
  range_t range;
  /* Prints in place of the range. %R of that same range then gives it without this edit. */
  void (*print)(planner_t *planner, const edit_t *edit);
  span_t text;       /* without `print`: what stands for the range */
  uint32_t pivot;    /* for `print` */
  bool is_rename;    /* left out by %V */
  bool is_of_target; /* and where the target is in scope */
  bool is_printing;
  edit_t *next;
};

void edit_add(planner_t *planner, edit_t edit);

#endif

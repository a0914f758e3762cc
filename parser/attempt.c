#include "parser/attempt.h"

bool attempt_run(attempt_t *attempt, void (*work)(void *context), void *context) {
  jmp_buf escape;
  jmp_buf *outer = attempt->pool.escape;
  attempt->pool.escape = &escape;
  attempt->error = (sql_error_t){0};

  if (setjmp(escape) == 0)
    work(context);
  else if (!attempt->error.sqlstate)
    attempt->error = (sql_error_t){OUT_OF_MEMORY, "out of memory while rewriting MERGE",
                                   "Split the statement into smaller ones.", NO_OFFSET};
  attempt->pool.escape = outer;
  return !attempt->error.sqlstate;
}

_Noreturn void attempt_raise(attempt_t *attempt, sql_error_t error) {
  attempt->error = error;
  longjmp(*attempt->pool.escape, 1);
}

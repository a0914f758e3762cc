/* The command line: `mergeproxy [COMMAND] [FLAG]... [OPERAND]...`. Settings may also stand before
 * the command, flags may follow operands, and "--" ends the flags. */
#ifndef PROXY_COMMANDS_ARGUMENTS_H
#define PROXY_COMMANDS_ARGUMENTS_H

#include "proxy/commands/commands.h"

typedef struct {
  const command_t *command;
  invocation_t invocation; /* all but its settings */
  setting_flag_t *settings;
  size_t setting_count;
  char **operands;
  bool wants_help, wants_version;
} arguments_t;

/* `words` is argv without the program's name, and must outlive `arguments`. Returns false, having
 * printed why, if they are wrong. Call arguments_free either way. */
bool arguments_parse(arguments_t *arguments, int count, char **words);
void arguments_free(arguments_t *arguments);

#endif

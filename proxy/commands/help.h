/* --help, and the parts of it that the man page and the sample file share. */
#ifndef PROXY_COMMANDS_HELP_H
#define PROXY_COMMANDS_HELP_H

#include "conf/table.h"
#include "proxy/commands/commands.h"

/* For serve_command this covers every command. */
void help_render(buf_t *out, const command_t *command);

/* "mergeproxy rewrite [FLAG]... [FILE]" */
void help_append_usage(buf_t *out, const command_t *command);
/* "--scratch-schema SCHEMA", "--log-format text|json" */
void help_append_own_flag(buf_t *out, const command_flag_t *flag);
void help_append_setting_flag(buf_t *out, const setting_t *setting);
/* The setting's help, with its default and whether it needs a restart. */
void help_append_description(buf_t *out, const setting_t *setting);
/* Lines of at most 80 columns, each beginning with `margin`. */
void help_append_wrapped(buf_t *out, const char *margin, span_t text);

#endif

/* Comments that speak to the proxy: "mergeproxy: unchanged=skip" and "mergeproxy: explain". */
#ifndef PARSER_HINT_H
#define PARSER_HINT_H

#include "parser/script.h"

/* Reads the hints in bytes [start, end) of the script. Fails on a mistyped one. */
hints_t hints_read(script_t *script, size_t start, size_t end);

#endif

/* Reads a text file as editors save it. */
#ifndef CONF_TEXT_FILE_H
#define CONF_TEXT_FILE_H

#include <stdio.h>

#include "base/buf.h"

/* In UTF-8. */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Appends the rest of `file` to the empty `text`. A UTF-8 byte order mark is dropped, and UTF-16
 * with one becomes UTF-8; all else, line ends included, stays as it is. Returns NULL, or why the
 * file is no text or has more than `limit` bytes. */
const char *text_file_read(FILE *file, size_t limit, buf_t *text);

#endif

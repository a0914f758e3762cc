#include "conf/text_file.h"

#include <errno.h>
#include <iconv.h>

enum { CHUNK_SIZE = 16384 };

/* Windows PowerShell's `>` and Notepad's "Unicode" write UTF-16. iconv reads the mark itself. */
static const char *convert_utf16(buf_t *text) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (converter == (iconv_t)-1)
    return "it is in UTF-16, which this system cannot convert; save it as UTF-8";

  buf_t converted = {};
  char *in = (char *)buf_span(text).base;
  size_t in_left = buf_len(text);
  bool is_valid = true;
  while (in_left > 0 && is_valid) {
    char chunk[CHUNK_SIZE];
    char *out = chunk;
    size_t out_left = sizeof(chunk);
    is_valid = iconv(converter, &in, &in_left, &out, &out_left) != (size_t)-1 || errno == E2BIG;
    buf_append(&converted, (span_t){chunk, sizeof(chunk) - out_left});
  }
  iconv_close(converter);
  buf_free(text);
  *text = converted;
  return is_valid ? nullptr : "it is not valid UTF-16; save it as UTF-8";
}

static const char *decode(buf_t *text) {
  span_t bytes = buf_span(text);
  if (span_starts_with(bytes, "\xff\xfe") || span_starts_with(bytes, "\xfe\xff"))
    return convert_utf16(text);
  if (span_starts_with(bytes, BYTE_ORDER_MARK))
    buf_consume(text, strlen(BYTE_ORDER_MARK));
  return nullptr;
}

const char *text_file_read(FILE *file, size_t limit, buf_t *text) {
  char chunk[CHUNK_SIZE];
  size_t count;
  while (!text->failed && (count = fread(chunk, 1, sizeof(chunk), file)) > 0) {
    if (count > limit - buf_len(text))
      return "it is too large";
    buf_append(text, (span_t){chunk, count});
  }
  if (ferror(file))
    return strerror(errno);

  const char *problem = text->failed ? nullptr : decode(text);
  if (problem)
    return problem;
  if (text->failed)
    return "out of memory";
  if (buf_len(text) > 0 && memchr(buf_span(text).base, '\0', buf_len(text)))
    return "it holds a NUL byte; save it as UTF-8 text";
  return nullptr;
}

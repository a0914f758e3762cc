/* The parameters of one execution of a group, as its Bind has them. */
#ifndef PROXY_SESSION_GROUP_VALUES_H
#define PROXY_SESSION_GROUP_VALUES_H

#include "proxy/session/group_internal.h"

enum { BYTEA_OID = 17, INT8_OID = 20, INT2_OID = 21, INT4_OID = 23, TEXT_OID = 25 };
enum { BPCHAR_OID = 1042, VARCHAR_OID = 1043, UUID_OID = 2950 };
/* A statement with more is not grouped. */
enum { MOST_PARAMETERS = MAX_COLUMNS / 2 };

typedef struct {
  uint32_t type;
  uint16_t format;
  bool is_null;
  span_t bytes;
} value_t;

/* Reads the values of a row that group_gather has found, from the first. */
typedef struct {
  const group_row_t *row;
  span_t rest;
  size_t index; /* of the next */
} value_reader_t;

static inline value_reader_t values_of(const group_row_t *row) {
  return (value_reader_t){row, row->values, 0};
}

value_t value_take(value_reader_t *reader);

static inline bool type_is_integer(uint32_t type) {
  return type == INT2_OID || type == INT4_OID || type == INT8_OID;
}

/* Returns false unless it is an integer, written in the plainest way. */
bool value_as_integer(value_t value, int64_t *number);

#endif

/* The arguments that make libpq reach the backend as the relay does: at the same address, under the
 * same TLS rules, whatever PG* variables say. */
#ifndef CONF_LIBPQ_PARAMS_H
#define CONF_LIBPQ_PARAMS_H

#include "conf/settings.h"

enum { LIBPQ_MAX_PARAMS = 16 };

/* For PQconnectdbParams and PQpingParams. It points into itself, so it must not be copied. */
typedef struct {
  const char *keywords[LIBPQ_MAX_PARAMS + 1];
  const char *values[LIBPQ_MAX_PARAMS + 1];
  size_t count;
  char port[12], timeout[12];
} libpq_params_t;

/* Start from a zeroed libpq_params_t. Of two values for a keyword, libpq takes the later. */
void libpq_params_add(libpq_params_t *params, const char *keyword, const char *value);
void libpq_params_add_backend(libpq_params_t *params, const backend_t *backend, int timeout_ms);

#endif

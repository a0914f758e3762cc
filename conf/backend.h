/* The `backend` setting: a libpq connection string, reduced to what a relay needs. */
#ifndef CONF_BACKEND_H
#define CONF_BACKEND_H

#include "conf/draft.h"

/* Empty text unsets it. Returns false with the error written, which never quotes a password. */
bool backend_read(draft_t *draft, span_t text, backend_t *backend);

/* libpq's word for a mode. */
const char *sslmode_name(sslmode_t mode);

#endif

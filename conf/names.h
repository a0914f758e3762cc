/* Matching what a user typed against the names that exist. Letter case never matters, and a dash
 * or a space stands for an underscore. */
#ifndef CONF_NAMES_H
#define CONF_NAMES_H

#include "base/span.h"

bool name_matches(span_t typed, const char *name);

/* Set `typed`, offer every candidate, then read `name`: NULL if none was close. */
typedef struct {
  span_t typed;
  const char *name;
  size_t distance;
} nearest_t;

void nearest_offer(nearest_t *nearest, const char *candidate);

#endif

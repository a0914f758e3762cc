/* The INI file: settings at the top or under [mergeproxy], and [table NAME] sections. */
#ifndef CONF_INI_FILE_H
#define CONF_INI_FILE_H

#include "conf/draft.h"

/* Applies the file to the draft. Returns false with the error written. */
bool ini_file_read(draft_t *draft, const char *path);

#endif

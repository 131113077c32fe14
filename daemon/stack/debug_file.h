/*
 * Finds separate debug information on disk: in the file system of the process, and then in ours.
 * Each function returns a descriptor that the caller closes, or -1.
 */
#pragma once

#include "stack/module.h"

/* By build id, or by .gnu_debuglink. */
int debug_file_open(const struct module *module);
/* The file that dwz made of what several debug files share. */
int debug_file_open_shared(const struct module *module, const char *path,
			   const struct build_id *id);

/* Tells a watched library, a libfabric provider or a dynamic loader by its name. */
#pragma once

#include "api/api.h"

/* By soname or file name, also with the hash that Python wheels add. -1 for any other. */
int library_by_name(const char *name);
bool is_provider_name(const char *name);
bool is_loader_name(const char *name);
/* The last part of a path from /proc/PID/maps, without " (deleted)". The caller frees it. */
char *mapped_file_name(const char *path);

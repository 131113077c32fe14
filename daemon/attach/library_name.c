#include "attach/library_name.h"

#include <fnmatch.h>
#include <string.h>

int library_by_name(const char *name)
{
	static const char *const patterns[LIBRARY_COUNT] = {
		[LIBRARY_CUDA] = "libcuda?(-+([0-9a-f])).so*",
		[LIBRARY_GDRAPI] = "libgdrapi?(-+([0-9a-f])).so*",
		[LIBRARY_FABRIC] = "libfabric?(-+([0-9a-f])).so*",
		[LIBRARY_CXI] = "libcxi?(-+([0-9a-f])).so*",
	};

	for (int library = 0; name && library < LIBRARY_COUNT; library++)
		if (fnmatch(patterns[library], name, FNM_EXTMATCH) == 0)
			return library;
	return -1;
}

bool is_provider_name(const char *name)
{
	return name && fnmatch("lib*-fi.so*", name, 0) == 0;
}

bool is_loader_name(const char *name)
{
	return name && fnmatch("ld-linux*.so*", name, 0) == 0;
}

char *mapped_file_name(const char *path)
{
	static const char deleted[] = " (deleted)";
	const char *slash = strrchr(path, '/');
	char *name = must_strdup(slash ? slash + 1 : path);
	size_t length = strlen(name);

	if (length > strlen(deleted) && strcmp(name + length - strlen(deleted), deleted) == 0)
		name[length - strlen(deleted)] = '\0';
	return name;
}

/*
 * Built against an old glibc: says who it runs as, loads libgdrapi late, and unpins a buffer twice.
 * The first calls are seen only if the gate in that glibc's loader works.
 */
#include "gdrapi.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <unistd.h>

#define CALL(library, name) ((__typeof__(&(name)))dlsym((library), #name))

int main(void)
{
	gid_t groups[8];
	int count = getgroups(8, groups);
	void *library = dlopen("libgdrapi.so.2", RTLD_NOW);
	gdr_mh_t handle;
	gdr_t gdr;

	printf("glibc %s, user %u, groups", gnu_get_libc_version(), getuid());
	for (int i = 0; i < count; i++)
		printf(" %u", groups[i]);
	puts("");
	fflush(stdout);
	if (!library)
		return 1;
	gdr = CALL(library, gdr_open)();
	if (CALL(library, gdr_pin_buffer)(gdr, 0x7f0000000000, 65536, 0, 0, &handle))
		return 1;
	CALL(library, gdr_unpin_buffer)(gdr, handle);
	CALL(library, gdr_unpin_buffer)(gdr, handle);
	return 0;
}

/* A plugin that brings libgdrapi with it, and calls it before dlopen() has returned. */
#include <gdrapi.h>

__attribute__((constructor)) static void start(void)
{
	gdr_open();
}

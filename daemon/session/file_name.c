#include "session/file_name.h"

#include "attach/identity.h"
#include "record/buffer.h"

#include <ctype.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNKNOWN "none"

/* The value comes from the traced process, and must not choose the folder that root writes to. */
static void put_component(struct buffer *out, const char *value)
{
	for (size_t i = 0; value[i]; i++) {
		bool plain = isalnum((unsigned char)value[i]) || value[i] == '-' ||
			     (value[i] == '.' && i > 0);

		buffer_append(out, plain ? &value[i] : "_", 1);
	}
}

static bool put_field(struct buffer *out, char letter, int32_t pid)
{
	struct identity identity = UNKNOWN_IDENTITY;
	char host[HOST_NAME_MAX + 1] = UNKNOWN;

	identity_read(&identity, pid);
	switch (letter) {
	case 'h':
		gethostname(host, sizeof(host) - 1);
		put_component(out, host);
		return true;
	case 'p':
		buffer_printf(out, "%d", pid);
		return true;
	case 'r':
		if (identity.rank >= 0)
			buffer_printf(out, "%d", identity.rank);
		else
			buffer_puts(out, UNKNOWN);
		return true;
	case 'j':
		put_component(out, identity.job[0] ? identity.job : UNKNOWN);
		return true;
	case '%':
		buffer_puts(out, "%");
		return true;
	default:
		return false;
	}
}

char *file_name_expand(const char *pattern, int32_t pid)
{
	struct buffer name = { 0 };

	for (const char *at = pattern; *at; at++) {
		if (*at != '%') {
			buffer_append(&name, at, 1);
		} else if (!put_field(&name, *++at, pid ? pid : getpid())) {
			say("the file name %s has %%%.1s; use %%h (host), %%p (PID), %%r (rank), "
			    "%%j (job), or %%%% for a percent sign",
			    pattern, at);
			buffer_free(&name);
			return NULL;
		}
	}
	return buffer_text(&name);
}

bool file_name_same(const char *one, const char *other)
{
	struct stat first, second;

	return one && other && stat(one, &first) == 0 && stat(other, &second) == 0 &&
	       S_ISREG(first.st_mode) && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

#include "session/file_name.h"

#include "record/buffer.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNKNOWN "none"

/* The innermost launcher first: torchrun under srun has one Slurm task for many ranks. */
static const char *const rank_variables[] = {
	"RANK",        "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
	"PALS_RANKID", "SLURM_PROCID",         NULL,
};
static const char *const job_variables[] = {
	"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID", "TORCHELASTIC_RUN_ID", NULL,
};

/* The value comes from the traced process, and must not choose the folder that root writes to. */
static void put_component(struct buffer *out, const char *value)
{
	for (size_t i = 0; value[i] && i < NAME_MAX; i++) {
		bool plain = isalnum((unsigned char)value[i]) || value[i] == '-' ||
			     (value[i] == '.' && i > 0);

		buffer_append(out, plain ? &value[i] : "_", 1);
	}
}

static bool put_variable(struct buffer *out, FILE *environment, const char *name)
{
	size_t length = strlen(name), capacity = 0;
	char *entry = NULL;
	bool found = false;

	rewind(environment);
	while (!found && getdelim(&entry, &capacity, '\0', environment) > 0)
		found = strncmp(entry, name, length) == 0 && entry[length] == '=' &&
			entry[length + 1];
	if (found)
		put_component(out, entry + length + 1);
	free(entry);
	return found;
}

static void put_first_variable(struct buffer *out, int32_t pid, const char *const *names)
{
	char *path = must_format("/proc/%d/environ", pid);
	FILE *environment = fopen(path, "re");

	while (environment && *names && !put_variable(out, environment, *names))
		names++;
	if (!environment || !*names)
		buffer_puts(out, UNKNOWN);
	if (environment)
		fclose(environment);
	free(path);
}

static bool put_field(struct buffer *out, char letter, int32_t pid)
{
	char host[HOST_NAME_MAX + 1] = UNKNOWN;

	switch (letter) {
	case 'h':
		gethostname(host, sizeof(host) - 1);
		put_component(out, host);
		return true;
	case 'p':
		buffer_printf(out, "%d", pid);
		return true;
	case 'r':
	case 'j':
		put_first_variable(out, pid, letter == 'r' ? rank_variables : job_variables);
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

/*
 * Stands in for the functions with which a static glibc would load the host's plug-ins, which are
 * made for another glibc and can crash it. The linker's --wrap sends their calls here.
 */
#include "base/base.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <iconv.h>
#include <limits.h>
#include <pwd.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

struct passwd *__wrap_getpwuid(uid_t uid);
int __wrap_initgroups(const char *user, gid_t group);
iconv_t __wrap_iconv_open(const char *to, const char *from);
void *__wrap_dlopen(const char *path, int flags);

/* The host's own getent knows its LDAP or SSSD users. Finish with finish_query(). */
static FILE *start_query(const char *database, const char *key, pid_t *pid)
{
	const char *argv[] = { "/usr/bin/getent", "--", database, key, NULL };
	char *environment[] = { NULL };
	posix_spawn_file_actions_t actions;
	int ends[2], error;

	if (pipe2(ends, O_CLOEXEC))
		return NULL;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	error = posix_spawn(pid, argv[0], &actions, NULL, (char *const *)argv, environment);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (!error)
		return fdopen(ends[0], "r");
	close(ends[0]);
	errno = error;
	return NULL;
}

static void finish_query(FILE *answer, pid_t pid)
{
	fclose(answer);
	TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}

struct passwd *__wrap_getpwuid(uid_t uid)
{
	struct passwd *user;
	char key[16], line[4096];
	size_t size;
	FILE *answer;
	pid_t pid;

	snprintf(key, sizeof(key), "%u", uid);
	answer = start_query("passwd", key, &pid);
	if (!answer)
		return NULL;
	size = fread(line, 1, sizeof(line), answer);
	finish_query(answer, pid);
	/* fgetpwent() seeks, which a pipe cannot do. */
	answer = size ? fmemopen(line, size, "r") : NULL;
	if (!answer)
		return NULL;
	user = fgetpwent(answer);
	fclose(answer);
	return user;
}

/* The answer is the user's name, and then the numbers of the groups. */
int __wrap_initgroups(const char *user, gid_t group)
{
	pid_t pid;
	FILE *answer = start_query("initgroups", user, &pid);
	size_t count = 0;
	char word[256];
	gid_t *groups;
	int result;

	if (!answer)
		return -1;
	groups = must_calloc(NGROUPS_MAX, sizeof(*groups));
	groups[count++] = group;
	for (size_t i = 0; user[i] && fgetc(answer) != EOF; i++)
		continue;
	while (count < NGROUPS_MAX && fscanf(answer, "%255s", word) == 1) {
		char *end;

		groups[count] = strtoul(word, &end, 10);
		count += !*end && groups[count] != group;
	}
	finish_query(answer, pid);
	result = setgroups(count, groups);
	free(groups);
	return result;
}

iconv_t __wrap_iconv_open(const char *to, const char *from)
{
	(void)to;
	(void)from;
	errno = EINVAL;
	return (iconv_t)-1;
}

/* libdw would load its client for debuginfod. */
void *__wrap_dlopen(const char *path, int flags)
{
	(void)path;
	(void)flags;
	return NULL;
}

#include "record/output.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

void output_use_fd(struct output *output, int fd, const char *name, const char *contents)
{
	*output = (struct output){ .fd = fd, .contents = contents };
	if (name)
		output->name = must_strdup(name);
	else if (fd == STDOUT_FILENO || fd == STDERR_FILENO)
		output->name = must_format("standard %s", fd == STDOUT_FILENO ? "output" : "error");
	else
		output->name = must_format("descriptor %d", fd);
}

/* Under sudo a new file is the invoking user's, as a redirection's would be. An old one stays. */
static int create(const char *path)
{
	const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;
	const char *user = getenv("SUDO_UID"), *group = getenv("SUDO_GID");
	int fd = open(path, flags | O_EXCL, 0666);

	if (fd < 0)
		return open(path, flags | O_TRUNC, 0666);
	if (geteuid() == 0 && user && group &&
	    fchown(fd, strtoul(user, NULL, 10), strtoul(group, NULL, 10)) < 0)
		say("%s stays root's, since its owner cannot be changed: %s", path,
		    strerror(errno));
	return fd;
}

int output_open(struct output *output, const char *path, const char *contents)
{
	int fd, error;

	if (strcmp(path, "-") == 0) {
		output_use_fd(output, STDOUT_FILENO, NULL, contents);
		return 0;
	}
	fd = create(path);
	if (fd < 0) {
		error = errno;
		say("cannot write %s to %s: %s; name a file in a folder that you can write to",
		    contents, path, strerror(error));
		return -error;
	}
	output_use_fd(output, fd, path, contents);
	output->owns_fd = true;
	return 0;
}

static void fail(struct output *output, int error)
{
	output->error = -error;
	say("cannot write to %s: %s; the rest of %s is dropped", output->name, strerror(error),
	    output->contents);
}

int output_flush(struct output *output)
{
	for (size_t done = 0; done < output->text.length && !output->error;) {
		ssize_t count =
			write(output->fd, output->text.data + done, output->text.length - done);

		if (count >= 0)
			done += count;
		/* A launched command shares the descriptor, and may have made it non-blocking. */
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ .fd = output->fd, .events = POLLOUT }, 1, -1);
		else if (errno != EINTR)
			fail(output, errno);
	}
	output->text.length = 0;
	return output->error;
}

int output_close(struct output *output)
{
	output_flush(output);
	/* A network file system may report a full disk only now. */
	if (output->owns_fd && close(output->fd) < 0 && !output->error)
		fail(output, errno);
	buffer_free(&output->text);
	free(output->name);
	return output->error;
}

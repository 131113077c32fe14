#include "serve/nats/link.h"

#include "base/clock.h"
#include "base/signals.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define MAX_SERVERS     16
#define FIRST_RETRY_MS  50
#define LAST_RETRY_MS   2000
#define CLOSE_WAIT_NS   (3 * NS_PER_SECOND)
#define REQUEST_WAIT_MS 2000
#define PING_MS         10000

struct uplink {
	struct link_job job;
	natsOptions *options;
	pthread_t thread;
	int wake_fd;
	atomic_bool closing;
	atomic_int references; /* the owner and the thread */
	int retry_ms;
	bool complained;
	char complaint[256];
};

/*
 * The library is the whole process's, so the last user stops it. Its detached threads free their
 * TLS state even after that, and would crash if OpenSSL's exit handler had run first.
 */
static void count_library_users(int change)
{
	static atomic_int users;

	OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
	if (atomic_fetch_add(&users, change) + change == 0)
		nats_CloseAndWait(REQUEST_WAIT_MS);
}

static void link_drop(struct uplink *link)
{
	if (atomic_fetch_sub(&link->references, 1) > 1)
		return;
	link->job.release(link->job.context);
	natsOptions_Destroy(link->options);
	close(link->wake_fd);
	free(link);
}

bool uplink_closing(struct uplink *link)
{
	return link->closing;
}

void uplink_wake(struct uplink *link)
{
	eventfd_write(link->wake_fd, 1);
}

void uplink_sleep(struct uplink *link, int milliseconds)
{
	struct pollfd wake = { .fd = link->wake_fd, .events = POLLIN };
	eventfd_t count;

	if (!link->closing && poll(&wake, 1, milliseconds) > 0)
		eventfd_read(link->wake_fd, &count);
}

void uplink_working(struct uplink *link)
{
	if (link->complained)
		say("the NATS server is in use again");
	link->complained = false;
	link->retry_ms = FIRST_RETRY_MS;
}

/* The library's text, without the place in its source that it begins with. */
static const char *error_text(natsStatus status)
{
	natsStatus last;
	const char *text = nats_GetLastError(&last), *after_place;

	if (status == NATS_NO_RESPONDERS)
		return "it has no " LINK_STREAM " stream; enable JetStream, and start a collector";
	if (last != status || !text || !*text)
		return natsStatus_GetText(status);
	after_place = strstr(text, "): ");
	return after_place ? after_place + strlen("): ") : text;
}

static void complain(struct uplink *link, natsConnection *connection, natsStatus status)
{
	const char *text = NULL;

	/* A subject that is refused looks like a timeout to the caller. */
	if (!connection || natsConnection_GetLastError(connection, &text) != NATS_NOT_PERMITTED)
		text = error_text(status);
	if (link->complained && strncmp(link->complaint, text, sizeof(link->complaint) - 1) == 0)
		return;
	snprintf(link->complaint, sizeof(link->complaint), "%s", text);
	link->complained = true;
	say("cannot use the NATS server: %s; %s", link->complaint, link->job.meanwhile);
}

static void run_connection(struct uplink *link)
{
	natsConnection *connection = NULL;
	natsStatus status = natsConnection_Connect(&connection, link->options);
	jsOptions options;
	jsCtx *js = NULL;

	jsOptions_Init(&options);
	options.Wait = REQUEST_WAIT_MS;
	if (status == NATS_OK)
		status = natsConnection_JetStream(&js, connection, &options);
	if (status == NATS_OK)
		status = link->job.run(link->job.context, link, connection, js);
	if (status != NATS_OK && !link->closing)
		complain(link, connection, status);
	jsCtx_Destroy(js);
	natsConnection_Destroy(connection);
}

/* The pause varies, so that a cluster's nodes do not all come back at once. */
static void pause_before_retry(struct uplink *link)
{
	uint64_t now = monotonic_ns();
	uint64_t until =
		now + (link->retry_ms / 2 + now / NS_PER_US % (link->retry_ms / 2)) * NS_PER_MS;

	for (; now < until && !link->closing; now = monotonic_ns())
		uplink_sleep(link, (int)((until - now) / NS_PER_MS) + 1);
	link->retry_ms = link->retry_ms < LAST_RETRY_MS / 2 ? link->retry_ms * 2 : LAST_RETRY_MS;
}

static void *keep_connected(void *argument)
{
	struct uplink *link = argument;

	while (!link->closing) {
		run_connection(link);
		pause_before_retry(link);
	}
	link_drop(link);
	nats_ReleaseThreadMemory();
	return NULL;
}

/* The library would print these itself. complain() tells of those that matter, once. */
static void ignore_error(natsConnection *connection, natsSubscription *subscription,
			 natsStatus status, void *unused)
{
	(void)connection;
	(void)subscription;
	(void)status;
	(void)unused;
}

static natsStatus set_servers(natsOptions *options, const char *list)
{
	char *copy = must_strdup(list), *rest = copy, *url;
	const char *urls[MAX_SERVERS];
	natsStatus status = NATS_OK;
	int count = 0;

	while (count < MAX_SERVERS && (url = strtok_r(rest, ", \t", &rest))) {
		urls[count++] = url;
		if (strncasecmp(url, "tls://", strlen("tls://")) == 0)
			status = natsOptions_SetSecure(options, true);
	}
	if (status == NATS_OK)
		status = natsOptions_SetServers(options, urls, count);
	free(copy);
	return status;
}

static natsStatus set_password(natsOptions *options, const struct link_settings *settings)
{
	FILE *file = fopen(settings->password_file, "re");
	char line[1024] = "";
	natsStatus status;

	if (!file)
		return NATS_SYS_ERROR;
	if (!fgets(line, sizeof(line), file))
		*line = '\0';
	fclose(file);
	line[strcspn(line, "\r\n")] = '\0';
	status = settings->user ? natsOptions_SetUserInfo(options, settings->user, line)
				: natsOptions_SetToken(options, line);
	explicit_bzero(line, sizeof(line));
	return status;
}

static natsStatus make_options(natsOptions **made, const struct link_settings *settings)
{
	natsStatus status = natsOptions_Create(made);
	natsOptions *options = *made;

	status = status ?: set_servers(options, settings->servers);
	status = status ?: natsOptions_SetName(options, "gpuhandled");
	/* The job must know of each break, to start again from what was acknowledged. */
	status = status ?: natsOptions_SetAllowReconnect(options, false);
	status = status ?: natsOptions_SetSendAsap(options, true);
	status = status ?: natsOptions_SetPingInterval(options, PING_MS);
	status = status ?: natsOptions_SetWriteDeadline(options, REQUEST_WAIT_MS);
	status = status ?: natsOptions_SetErrorHandler(options, ignore_error, NULL);
	if (!status && settings->credentials)
		status = natsOptions_SetUserCredentialsFromFiles(options, settings->credentials,
								 NULL);
	if (!status && settings->password_file)
		status = set_password(options, settings);
	if (!status && (settings->tls_ca || settings->tls_certificate))
		status = natsOptions_SetSecure(options, true);
	if (!status && settings->tls_ca)
		status = natsOptions_LoadCATrustedCertificates(options, settings->tls_ca);
	if (!status && settings->tls_certificate)
		status = natsOptions_LoadCertificatesChain(options, settings->tls_certificate,
							   settings->tls_key
								   ?: settings->tls_certificate);
	return status;
}

static int check_files(const struct link_settings *settings)
{
	const char *const files[][2] = {
		{ "credentials", settings->credentials },
		{ "password_file", settings->password_file },
		{ "tls_ca", settings->tls_ca },
		{ "tls_certificate", settings->tls_certificate },
		{ "tls_key", settings->tls_key },
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		if (files[i][1] && eaccess(files[i][1], R_OK) != 0) {
			int error = errno;

			say("cannot read %s: %s; correct `%s` in [cluster]", files[i][1],
			    strerror(error), files[i][0]);
			return -error;
		}
	}
	return 0;
}

static int start(struct uplink *link, const struct link_settings *settings)
{
	natsStatus status = make_options(&link->options, settings);
	int error;

	if (status == NATS_OK && link->job.inbox)
		status = natsOptions_SetCustomInboxPrefix(link->options, link->job.inbox);
	if (status != NATS_OK) {
		say("the NATS settings in [cluster] cannot be used: %s", error_text(status));
		return -EINVAL;
	}
	link->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	error = link->wake_fd < 0 ? errno
				  : pthread_create(&link->thread, NULL, keep_connected, link);
	if (error)
		say("cannot start a thread for the NATS server: %s", strerror(error));
	return -error;
}

int uplink_open(const struct link_settings *settings, const struct link_job *job,
		struct uplink **opened)
{
	int error = check_files(settings);
	sigset_t before;
	struct uplink *link;

	if (error)
		return error;
	link = must_calloc(1, sizeof(*link));
	link->job = *job;
	link->wake_fd = -1;
	link->references = 2;
	link->retry_ms = FIRST_RETRY_MS;
	/* The library starts threads too, and none of them may take the daemon's signals. */
	count_library_users(1);
	block_signals(&before);
	error = start(link, settings);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (error) {
		if (link->wake_fd >= 0)
			close(link->wake_fd);
		natsOptions_Destroy(link->options);
		free(link);
		count_library_users(-1);
		return error;
	}
	*opened = link;
	return 0;
}

void uplink_close(struct uplink *link)
{
	uint64_t until = utc_ns() + CLOSE_WAIT_NS;
	struct timespec deadline = { until / NS_PER_SECOND, until % NS_PER_SECOND };
	bool ended;

	link->closing = true;
	uplink_wake(link);
	/* The library sets no deadline for a TLS handshake. */
	ended = pthread_timedjoin_np(link->thread, NULL, &deadline) == 0;
	if (!ended)
		pthread_detach(link->thread);
	link_drop(link);
	if (ended)
		count_library_users(-1);
}

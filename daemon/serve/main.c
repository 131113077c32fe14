#include "serve/config.h"
#include "serve/privilege.h"
#include "serve/protocol.h"
#include "serve/service.h"

#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

static const char usage[] =
	"Usage: gpuhandled [--config FILE] [--check]\n"
	"Watch the GPU and NIC handles of this node's jobs, and serve users without root.\n"
	"\n"
	"  --config FILE  read FILE instead of " CONFIG_DEFAULT_PATH "\n"
	"  --check        only check the configuration\n"
	"  --help         print this\n"
	"  --version      print the version\n"
	"\n"
	"SIGHUP reloads the configuration. SIGTERM and SIGINT remove the probes and exit.\n";

/* Tells systemd, if it is listening, that jobs may start. */
static void notify_ready(void)
{
	static const char message[] = "READY=1";
	const char *path = getenv("NOTIFY_SOCKET");
	struct sockaddr_un address;
	int fd;

	if (!path || !protocol_socket_address(path, &address))
		return;
	if (path[0] == '@')
		address.sun_path[0] = '\0';
	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return;
	sendto(fd, message, strlen(message), MSG_NOSIGNAL, (void *)&address,
	       offsetof(struct sockaddr_un, sun_path) + strlen(path));
	close(fd);
}

static void raise_file_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

/* Before any thread is started, so that all of them block these signals. */
static int take_signals(void)
{
	sigset_t signals;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

static int serve(const char *config_path)
{
	int signals = take_signals();
	struct signalfd_siginfo received;
	struct service *service;

	raise_file_limit();
	privilege_drop_admin();
	if (signals < 0)
		say("cannot wait for signals: %m");
	if (signals < 0 || service_open(config_path, &service) < 0)
		return EXIT_TOOL_FAILURE;
	notify_ready();
	for (;;) {
		service_run(service, signals);
		if (read(signals, &received, sizeof(received)) < 0 || received.ssi_signo != SIGHUP)
			break;
		service_reload(service);
	}
	service_close(service);
	return 0;
}

static int check(const char *config_path)
{
	struct config config;

	if (config_load(config_path, &config) < 0)
		return EXIT_TOOL_FAILURE;
	config_free(&config);
	return 0;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "check", no_argument, NULL, 't' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	const char *config_path = NULL;
	bool only_check = false;
	int option;

	while ((option = getopt_long(argc, argv, ":h", options, NULL)) != -1) {
		switch (option) {
		case 'c':
			config_path = optarg;
			break;
		case 't':
			only_check = true;
			break;
		case 'h':
			fputs(usage, stdout);
			return 0;
		case 'V':
			puts("gpuhandled " VERSION);
			return 0;
		default:
			say("%s %s; see gpuhandled --help", argv[optind - 1],
			    option == ':' ? "needs a file" : "is not an option");
			return EXIT_TOOL_FAILURE;
		}
	}
	if (optind < argc) {
		say("unexpected argument %s; see gpuhandled --help", argv[optind]);
		return EXIT_TOOL_FAILURE;
	}
	return only_check ? check(config_path) : serve(config_path);
}

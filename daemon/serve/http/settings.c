#include "serve/http/settings.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_LIMIT      (1 << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS          " \t\r\n"

static bool parse_host(const char *text, size_t length, union socket_address *address)
{
	bool bracketed = length >= 2 && text[0] == '[' && text[length - 1] == ']';
	char host[INET6_ADDRSTRLEN] = "";

	if (length >= sizeof(host))
		return false;
	memcpy(host, text + bracketed, length - (bracketed ? 2 : 0));
	address->any.sa_family = bracketed ? AF_INET6 : AF_INET;
	if (bracketed)
		return inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1;
	address->v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	return !*host || strcmp(host, "localhost") == 0 ||
	       inet_pton(AF_INET, host, &address->v4.sin_addr) == 1;
}

bool address_parse(const char *text, union socket_address *address)
{
	const char *colon = strrchr(text, ':');
	const char *digits = colon ? colon + 1 : text;
	char *end;
	unsigned long port = strtoul(digits, &end, 10);

	memset(address, 0, sizeof(*address));
	if (!isdigit((unsigned char)*digits) || *end || !port || port > UINT16_MAX)
		return false;
	/* The port is at one place in both families. */
	address->v4.sin_port = htons(port);
	return parse_host(text, colon ? colon - text : 0, address);
}

bool address_is_loopback(const union socket_address *address)
{
	if (address->any.sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
	return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

char *token_parse(char *text)
{
	size_t length = 0;

	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	text += strspn(text, BLANKS);
	while (text[length] >= '!' && text[length] <= '~')
		length++;
	if (length < TOKEN_MIN || length > TOKEN_MAX ||
	    text[length + strspn(text + length, BLANKS)])
		return NULL;
	text[length] = '\0';
	return text;
}

bool token_presented(const char *token, const char *authorization)
{
	static const char scheme[] = "Bearer ";
	size_t length = strlen(token);
	const char *offered;
	volatile size_t difference;

	if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0)
		return false;
	offered = authorization + strlen(scheme);
	difference = strlen(offered) ^ length;
	for (size_t i = 0; offered[i]; i++)
		difference |= (unsigned char)(offered[i] ^ token[i % length]);
	return difference == 0;
}

/* Returns what is wrong, or NULL. */
static const char *read_text(int fd, bool secret, char **text)
{
	struct stat file;

	if (fd < 0 || fstat(fd, &file) != 0)
		return strerror(errno);
	if (!S_ISREG(file.st_mode) || file.st_size > FILE_LIMIT)
		return "it must be an ordinary file of at most 1 MiB";
	if (secret && (file.st_mode & (S_IROTH | S_IWOTH)))
		return "it is open to every user; run chmod o-rw on it";
	*text = must_calloc(file.st_size + 1, 1);
	return read(fd, *text, file.st_size) < 0 ? strerror(errno) : NULL;
}

static bool load_file(const char *key, const char *path, bool secret, char **text)
{
	const char *problem;
	int fd;

	if (!path)
		return true;
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	problem = read_text(fd, secret, text);
	if (problem)
		say("cannot use %s, the %s of [http]: %s", path, key, problem);
	if (fd >= 0)
		close(fd);
	return !problem;
}

static bool load_token(const char *path, char **text)
{
	const char *token;

	if (!load_file("token_file", path, true, text))
		return false;
	if (!*text)
		return true;
	token = token_parse(*text);
	if (!token) {
		say("%s must hold one token of %d to %d ASCII characters with no spaces; make one "
		    "with: head -c 24 /dev/urandom | base64",
		    path, TOKEN_MIN, TOKEN_MAX);
		return false;
	}
	memmove(*text, token, strlen(token) + 1);
	return true;
}

int http_settings_load(const struct http_options *options, struct http_settings *settings)
{
	memset(settings, 0, sizeof(*settings));
	if (!options->listen || !*options->listen)
		return 0;
	if (!address_parse(options->listen, &settings->address)) {
		say("listen = %s in [http] is no address; write 9464 for loopback, 10.0.0.5:9464 "
		    "or "
		    "[::]:9464",
		    options->listen);
		return -EINVAL;
	}
	if (!options->tls_certificate != !options->tls_key) {
		say("[http] needs both tls_certificate and tls_key, or neither");
		return -EINVAL;
	}
	if (load_token(options->token_file, &settings->token) &&
	    load_file("tls_certificate", options->tls_certificate, false, &settings->certificate) &&
	    load_file("tls_key", options->tls_key, true, &settings->key))
		return 0;
	http_settings_free(settings);
	return -EINVAL;
}

bool http_settings_equal(const struct http_settings *a, const struct http_settings *b)
{
	return memcmp(&a->address.v6, &b->address.v6, sizeof(a->address.v6)) == 0 &&
	       same_string(a->token, b->token) && same_string(a->certificate, b->certificate) &&
	       same_string(a->key, b->key);
}

void http_settings_free(struct http_settings *settings)
{
	free(settings->token);
	free(settings->certificate);
	free(settings->key);
	memset(settings, 0, sizeof(*settings));
}

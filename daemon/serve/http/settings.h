/* The [http] section, checked, with its files read. The settings own their strings. */
#pragma once

#include "serve/http/http.h"

#include <netinet/in.h>

#define TOKEN_MIN 16
#define TOKEN_MAX 512

union socket_address {
	struct sockaddr any; /* AF_UNSPEC for none */
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct http_settings {
	union socket_address address;
	char *token;
	char *certificate;
	char *key;
};

/* On failure it has told the user why, holds nothing, and returns a negative errno. */
int http_settings_load(const struct http_options *options, struct http_settings *settings);
bool http_settings_equal(const struct http_settings *a, const struct http_settings *b);
void http_settings_free(struct http_settings *settings);

/* See http_options.listen. Names other than "localhost" are refused: a look-up could block. */
bool address_parse(const char *text, union socket_address *address);
bool address_is_loopback(const union socket_address *address);
/* Cuts the token out of a file's text, in place. NULL if the text is not one good token. */
char *token_parse(char *text);
/* Whether an Authorization header has the token. Its time does not tell how much was right. */
bool token_presented(const char *token, const char *authorization);

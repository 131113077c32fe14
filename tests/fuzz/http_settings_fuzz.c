/* The listen address, the token file and the Authorization header. */
#include "serve/http/settings.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = memcpy(must_calloc(size + 1, 1), data, size);
	union socket_address address;
	const char *token;

	if (address_parse(text, &address) && !address.v4.sin_port)
		abort();
	token_presented("0123456789abcdef", text);
	token = token_parse(text);
	if (token) {
		char *header = must_format("Bearer %s", token);

		if (!token_presented(token, header) || token_presented(token + 1, header))
			abort();
		free(header);
	}
	free(text);
	return 0;
}

#include "serve/cluster/member.h"

#include "check/cluster/fact.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define AT(field) offsetof(struct cluster_settings, field)

static const struct {
	const char *key;
	size_t offset;
} texts[] = {
	{ "servers", AT(link.servers) }, { "credentials", AT(link.credentials) },
	{ "user", AT(link.user) },       { "password_file", AT(link.password_file) },
	{ "tls_ca", AT(link.tls_ca) },   { "tls_certificate", AT(link.tls_certificate) },
	{ "tls_key", AT(link.tls_key) }, { "directory", AT(directory) },
};

static const struct {
	const char *key;
	size_t offset;
	uint32_t most;
	const char *complaint;
} numbers[] = {
	{ "spool_mib", AT(spool_mib), 4096, "must be a whole number from 1 to 4096" },
	{ "stream_mib", AT(stream_mib), 16777216, "must be a whole number from 1 to 16777216" },
	{ "replicas", AT(replicas), 5, "must be a whole number from 1 to 5" },
	{ "max_skew_seconds", AT(max_skew_seconds), 86400,
	  "must be a whole number from 1 to 86400" },
};

static char **text_at(const struct cluster_settings *settings, size_t index)
{
	return (char **)((const char *)settings + texts[index].offset);
}

static uint32_t *number_at(const struct cluster_settings *settings, size_t index)
{
	return (uint32_t *)((const char *)settings + numbers[index].offset);
}

/* A number from 1 to `most` that `end` follows, or 0. */
static uint32_t count_in(const char *text, char end, uint32_t most)
{
	char *rest;
	unsigned long value = strtoul(text, &rest, 10);

	return isdigit((unsigned char)*text) && *rest == end && value <= most ? (uint32_t)value : 0;
}

static const char *set_share(struct cluster_settings *settings, const char *value)
{
	uint32_t share = count_in(value, '/', PARTITION_COUNT);
	uint32_t shares = share ? count_in(strchr(value, '/') + 1, '\0', PARTITION_COUNT) : 0;

	if (!shares || share > shares || shares & (shares - 1))
		return "must be like 3/4: the third of 1, 2, 4, 8, 16, 32 or 64 equal shares";
	settings->share = share - 1;
	settings->share_bits = __builtin_ctz(shares);
	return NULL;
}

const char *cluster_settings_set(struct cluster_settings *settings, const char *key,
				 const char *value)
{
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		if (strcasecmp(key, texts[i].key) == 0) {
			free(*text_at(settings, i));
			*text_at(settings, i) = *value ? must_strdup(value) : NULL;
			return NULL;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		if (strcasecmp(key, numbers[i].key) == 0) {
			*number_at(settings, i) = count_in(value, '\0', numbers[i].most);
			return *number_at(settings, i) ? NULL : numbers[i].complaint;
		}
	}
	if (strcasecmp(key, "share") == 0)
		return set_share(settings, value);
	if (strcasecmp(key, "mode") != 0)
		return "is not a setting of [cluster]";
	settings->collector = strcasecmp(value, "collector") == 0;
	return settings->collector || !strcasecmp(value, "node") ? NULL
								 : "must be node or collector";
}

bool cluster_settings_equal(const struct cluster_settings *a, const struct cluster_settings *b)
{
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (!same_string(*text_at(a, i), *text_at(b, i)))
			return false;
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (*number_at(a, i) != *number_at(b, i))
			return false;
	return a->collector == b->collector && a->share == b->share &&
	       a->share_bits == b->share_bits;
}

void cluster_settings_free(struct cluster_settings *settings)
{
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		free(*text_at(settings, i));
	memset(settings, 0, sizeof(*settings));
}

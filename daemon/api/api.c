/* Loads the tables, and finds a function by the name that a recording or a library has for it. */
#include "api/row.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#define MAX_NAME 96

/* One signature of a function. */
struct variant {
	struct api_function function;
	struct api_effects effects;
	const struct api_row *row;
	unsigned version;       /* the newest export that has it; 1 for no suffix */
	struct variant *newer;  /* of the same name */
	struct variant *narrow; /* the export with no suffix and 32-bit arguments, or NULL */
	char *name;
	char *text;
	UT_hash_handle hh;
};

struct api {
	struct variant *variants;
	size_t count;
	struct variant *oldest_by_name;
};

static const struct api_table *const tables[] = {
	&api_cuda_objects, &api_cuda_memory, &api_cuda_work, &api_gdrapi, &api_fabric, &api_cxi,
};

static const char *const library_names[LIBRARY_COUNT] = { "cuda", "gdrapi", "fabric", "cxi" };

/* The length of a name without its suffixes. The version is 0 if none is given. */
static size_t split_name(const char *name, unsigned *version)
{
	size_t length = strlen(name);

	if (length > 5 &&
	    (strcmp(name + length - 5, "_ptsz") == 0 || strcmp(name + length - 5, "_ptds") == 0))
		length -= 5;
	*version = 0;
	if (length > 3 && memcmp(name + length - 3, "_v", 2) == 0 &&
	    isdigit((unsigned char)name[length - 1])) {
		*version = name[length - 1] - '0';
		length -= 3;
	}
	return length;
}

static struct variant *oldest_variant(const struct api *api, const char *name, unsigned *version)
{
	size_t length = split_name(name, version);
	struct variant *variant;

	HASH_FIND(hh, api->oldest_by_name, name, length, variant);
	return variant;
}

static struct variant *add_variant(struct api *api, enum api_library library,
				   const struct api_row *row, bool first_version)
{
	struct variant *variant = &api->variants[api->count];

	variant->row = row;
	variant->text = must_strdup(row->args);
	variant->name = must_strdup(row->name);
	variant->name[split_name(row->name, &variant->version)] = '\0';
	if (!variant->version)
		variant->version = 1;
	variant->function.name = variant->name;
	variant->function.id = api->count++;
	variant->function.library = library;
	api_compile_row(row, first_version, variant->text, &variant->function, &variant->effects);
	return variant;
}

static void add_row(struct api *api, enum api_library library, const struct api_row *row)
{
	unsigned version;
	struct variant *older = oldest_variant(api, row->name, &version);
	struct variant *variant = add_variant(api, library, row, false);

	if (strchr(row->args, '~'))
		variant->narrow = add_variant(api, library, row, true);
	if (!older) {
		HASH_ADD_KEYPTR(hh, api->oldest_by_name, variant->name, strlen(variant->name),
				variant);
		return;
	}
	while (older->newer)
		older = older->newer;
	older->newer = variant;
}

struct api *api_load(void)
{
	struct api *api = must_calloc(1, sizeof(*api));
	size_t rows = 0;

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		rows += tables[i]->count;
	api->variants = must_calloc(2 * rows, sizeof(*api->variants));
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (size_t row = 0; row < tables[i]->count; row++)
			add_row(api, tables[i]->library, &tables[i]->rows[row]);
	return api;
}

void api_free(struct api *api)
{
	if (!api)
		return;
	HASH_CLEAR(hh, api->oldest_by_name);
	for (size_t i = 0; i < api->count; i++) {
		free(api->variants[i].name);
		free(api->variants[i].text);
	}
	free(api->variants);
	free(api);
}

size_t api_function_count(const struct api *api)
{
	return api->count;
}

const struct api_function *api_function_at(const struct api *api, size_t id)
{
	return id < api->count ? &api->variants[id].function : NULL;
}

const struct api_function *api_find(const struct api *api, const char *name)
{
	unsigned version;
	const struct variant *variant = oldest_variant(api, name, &version);

	if (!variant)
		return NULL;
	while (variant->newer && (!version || variant->version < version))
		variant = variant->newer;
	return &variant->function;
}

const struct api_function *api_find_export(const struct api *api, enum api_library library,
					   const char *symbol,
					   bool (*exports)(const void *file, const char *symbol),
					   const void *file)
{
	unsigned version;
	const struct variant *variant = oldest_variant(api, symbol, &version);
	char successor[MAX_NAME];

	/* A version newer than any row may have another signature, so it is left alone. */
	while (variant && variant->version < version)
		variant = variant->newer;
	if (!variant || variant->function.library != library ||
	    variant->function.slot.table_offset || variant->function.flags & FUNCTION_UNPROBED)
		return NULL;
	if (version > 1 || !(variant->narrow || variant->row->no_first_version))
		return &variant->function;
	snprintf(successor, sizeof(successor), "%s_v2", variant->name);
	if (!exports(file, successor))
		return &variant->function;
	return variant->narrow ? &variant->narrow->function : NULL;
}

int api_arg_index(const struct api_function *function, const char *name)
{
	for (int i = 0; i < function->arg_count; i++) {
		const struct api_arg *arg = &function->args[i];

		if (strcmp(arg->name, name) == 0 || (arg->alias && strcmp(arg->alias, name) == 0))
			return i;
	}
	return -1;
}

uint32_t api_meaningful(const struct api_function *function, const uint64_t *args, uint32_t known)
{
	if (!(function->flags & FUNCTION_CONDITIONAL))
		return known;
	for (int i = 0; i < function->arg_count; i++) {
		int8_t other = function->args[i].condition_arg;

		if (other < 0 || !(known & 1U << other))
			continue;
		if (!(function->args[i].condition_values &
		      1U << (args[other] < 31 ? args[other] : 31)))
			known &= ~(1U << i);
	}
	return known;
}

bool api_succeeded(const struct api_function *function, int64_t ret)
{
	switch (function->result) {
	case RESULT_STATUS32:
		return (int32_t)ret == 0;
	case RESULT_STATUS64:
		return ret == 0;
	case RESULT_COUNT32:
		return (int32_t)ret >= 0;
	case RESULT_POINTER:
		return ret != 0;
	default:
		return true;
	}
}

const char *api_library_name(enum api_library library)
{
	return library_names[library];
}

int api_library_named(const char *name)
{
	for (int library = 0; library < LIBRARY_COUNT; library++)
		if (strcmp(name, library_names[library]) == 0)
			return library;
	return -1;
}

/*
 * Prints the compiled API table as JSON Lines. With arguments, which are all of one libcuda's
 * exports, it prints the row that each gets instead.
 */
#include "api/effects.h"

#include <stdio.h>
#include <string.h>

static bool is_listed(const void *file, const char *symbol)
{
	for (char *const *name = file; *name; name++)
		if (strcmp(*name, symbol) == 0)
			return true;
	return false;
}

static void print_types(uint64_t types)
{
	const char *comma = "";

	printf("[");
	for (int type = 0; type < HANDLE_TYPE_COUNT; type++)
		if (types & ONLY(type)) {
			printf("%s\"%s\"", comma, handle_types[type].name);
			comma = ",";
		}
	printf("]");
}

static const char *verb_of(const struct api_function *function)
{
	static const char *const verbs[VERB_UNLOCK + 1] = {
		[VERB_CREATE] = "creates",           [VERB_FIND] = "looks up",
		[VERB_RETAIN] = "retains",           [VERB_RELEASE] = "releases",
		[VERB_EXPORT] = "exports",           [VERB_RETAIN_PRIMARY] = "retains",
		[VERB_RELEASE_PRIMARY] = "releases", [VERB_RESET_PRIMARY] = "resets",
		[VERB_END_CAPTURE] = "creates",
	};
	const char *verb = verbs[function->effects->verb];

	return verb ? verb : "";
}

static uint64_t subject_types(const struct api_effects *effects)
{
	if (effects->verb == VERB_RELEASE_PRIMARY || effects->verb == VERB_RESET_PRIMARY)
		return ONLY(CUDA_PRIMARY_CONTEXT);
	if (effects->verb == VERB_RELEASE || effects->verb == VERB_EXPORT)
		return effects->types;
	return ONLY(effects->type);
}

static void print_args(const struct api_function *function)
{
	for (int i = 0; i < function->arg_count; i++) {
		const struct api_arg *arg = &function->args[i];

		printf("%s{\"name\":\"%s\",\"parameter\":%d,\"width\":%d,\"output\":%d,\"block\":%"
		       "d,"
		       "\"by_value\":%d,\"offsets\":[",
		       i ? "," : "", arg->name, arg->parameter, arg->width,
		       !!(arg->flags & ARG_OUTPUT), !!(arg->flags & ARG_BLOCK),
		       !!(arg->flags & ARG_BY_VALUE));
		for (int deref = 0; deref < arg->derefs; deref++)
			printf("%s%d", deref ? "," : "", arg->offsets[deref]);
		printf("]}");
	}
}

static void print_function(const char *symbol, const struct api_function *function)
{
	const struct api_effects *effects = function->effects;

	printf("{\"symbol\":\"%s\",\"name\":\"%s\",\"library\":\"%s\",\"verb\":\"%s\","
	       "\"entry_only\":%d,\"unprobed\":%d,\"table\":%d,\"slot\":%d,\"sizes\":[%d,%d],"
	       "\"types\":",
	       symbol, function->name, api_library_name(function->library), verb_of(function),
	       !!(function->flags & FUNCTION_ENTRY_ONLY), !!(function->flags & FUNCTION_UNPROBED),
	       function->slot.table_offset, function->slot.index, function->slot.min_table_size,
	       function->slot.max_table_size);
	print_types(*verb_of(function) ? subject_types(effects) : 0);
	printf(",\"checks\":[");
	for (int i = 0; i < effects->use_count; i++)
		printf("%s\"%s\"", i ? "," : "", function->args[effects->uses[i].arg].name);
	printf("],\"args\":[");
	print_args(function);
	printf("]}\n");
}

int main(int argc, char **argv)
{
	struct api *api = api_load();

	for (size_t id = 0; argc == 1 && id < api_function_count(api); id++)
		print_function("", api_function_at(api, id));
	for (int i = 1; i < argc; i++) {
		const struct api_function *function =
			api_find_export(api, LIBRARY_CUDA, argv[i], is_listed, argv + 1);

		if (function)
			print_function(argv[i], function);
	}
	api_free(api);
	return 0;
}

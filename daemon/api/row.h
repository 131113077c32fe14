/*
 * How a function is written down in a library's table. Rows are static data.
 *
 * A row starts with the newest exported name that has its signature, and also serves the older
 * versions that have no row, and the _ptsz and _ptds forms. Then come the header's parameters:
 *
 *   name           an input                  *name         an output
 *   -name          not recorded              name|other    it has had two names
 *   name:4         32 bits wide              name~         32 bits before the _v2 export
 *   name#          a number, not an address  name@         an open file
 *   name[64]       points to 64 bytes        name[8*n]     points to 8 bytes for each of `n`
 *   name{64}       64 bytes by value         name?n=2|4    meaningful only for these `n`; or ?n>0
 *   name=p->8->0   no parameter of its own: read through `p`, at these offsets in turn
 */
#pragma once

#include "api/effects.h"

struct api_row_use {
	uint64_t types;
	const char *arg;
	uint8_t flags;
};

struct api_row {
	const char *name;
	const char *args;
	enum api_verb verb;
	enum handle_type type;
	uint64_t types;
	const char *roles[ROLE_COUNT];
	struct api_row_use uses[API_MAX_USES];
	unsigned rules;
	unsigned flags;
	enum api_result result;
	struct api_slot slot;
	bool no_first_version; /* the export without a suffix takes structs of another layout */
};

struct api_table {
	enum api_library library;
	const struct api_row *rows;
	size_t count;
};

extern const struct api_table api_cuda_objects, api_cuda_memory, api_cuda_work;
extern const struct api_table api_gdrapi, api_fabric, api_cxi;

#define ARGS(text)             .args = (text)
#define WITH(role, arg)        .roles[ROLE_##role] = (arg)
#define DOES(what)             .verb = VERB_##what
#define CREATES(what, arg)     DOES(CREATE), .type = (what), WITH(HANDLE, arg)
#define FINDS(what, arg)       DOES(FIND), .type = (what), WITH(HANDLE, arg)
#define RETAINS(what, arg)     DOES(RETAIN), .type = (what), WITH(HANDLE, arg)
#define RELEASES(what, arg)    RELEASES_ANY(ONLY(what), arg)
#define RELEASES_ANY(set, arg) DOES(RELEASE), .types = (set), WITH(HANDLE, arg)
#define REVEALS(set, arg)      DOES(REVEAL), .types = (set), WITH(HANDLE, arg)
#define HIDES(set)             DOES(HIDE), .types = (set)
#define EXPORTS(set)           DOES(EXPORT), .types = (set)
#define SIZE(arg)              WITH(SIZE, arg)
#define PINS(address, size)    WITH(ADDRESS, address), SIZE(size)
#define USES(...)              .uses = { __VA_ARGS__ }
#define RULES(set)             .rules = (set)
#define RETURNS(kind)          .result = RESULT_##kind
#define HOT                    .flags = FUNCTION_ENTRY_ONLY
#define UNPROBED               .flags = FUNCTION_UNPROBED

/* clang-format off */
#define A(type, arg)     { ONLY(type), (arg), 0 }
#define ANY(set, arg)    { (set), (arg), 0 }
#define MAYBE(type, arg) { ONLY(type), (arg), USE_OPTIONAL }
#define OWNER(type, arg) { ONLY(type), (arg), USE_OWNER }

#define CONTEXT(arg)     { ANY_CONTEXT, (arg), USE_OPTIONAL }
#define STREAM(arg)      MAYBE(CUDA_STREAM, arg)
#define EVENT(arg)       ANY(ANY_EVENT, arg)
#define FUNCTION(arg)    ANY(ANY_FUNCTION, arg)
#define POOL(arg)        ANY(ANY_POOL, arg)
#define MEMORY(arg)      { ANY_MEMORY, (arg), USE_OPTIONAL }
#define HOST(arg)        { ANY_HOST | ONLY(CUDA_MANAGED_MEMORY), (arg), USE_OPTIONAL }
/* clang-format on */

/* The values of fid.fclass, as bits. */
#define CLASS_FABRIC   (1U << 1)
#define CLASS_DOMAIN   (1U << 2)
#define CLASS_ENDPOINT (0x3fU << 3) /* plain and scalable ones, and the four kinds of context */
#define CLASS_PEP      (1U << 9)
#define CLASS_AV       (1U << 11)
#define CLASS_MR       (1U << 12)
#define CLASS_EQ       (1U << 13)
#define CLASS_CQ       (1U << 14)
#define CLASS_CNTR     (1U << 15)
#define CLASS_OTHER    (1U << 10 | 0xffffU << 16)

/* Fills `function` and `effects`, whose names point into `text`, which this cuts up. */
void api_compile_row(const struct api_row *row, bool first_version, char *text,
		     struct api_function *function, struct api_effects *effects);

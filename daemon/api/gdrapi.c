/* libgdrapi, after gdrapi.h of gdrcopy 2.6. A mapping has the value of its pin. */
#include "api/row.h"

/* clang-format off */
#define CONNECTION OWNER(GDR_CONNECTION, "g")
#define PIN        A(GDR_PIN, "handle")
#define PINS_DEVICE_MEMORY                                                                         \
	CREATES(GDR_PIN, "handle"), PINS("addr", "size"), USES(CONNECTION),                        \
	.types = ANY_DEVICE & ~ONLY(CUDA_MANAGED_MEMORY)
#define MAPS                                                                                       \
	CREATES(GDR_MAPPING, "handle"), WITH(ADDRESS, "va"), SIZE("size"), USES(CONNECTION, PIN)
#define COPIES                                                                                     \
	USES({ ONLY(GDR_PIN), "handle", USE_TRANSFER }), WITH(ADDRESS, "map_d_ptr"), HOT
/* clang-format on */

static const struct api_row rows[] = {
	{ "gdr_open", ARGS(""), CREATES(GDR_CONNECTION, NULL), RETURNS(POINTER) },
	{ "gdr_close", ARGS("g"), RELEASES(GDR_CONNECTION, "g") },
	{ "gdr_pin_buffer", ARGS("g, addr, size#, -p2p_token, -va_space, *handle"),
	  PINS_DEVICE_MEMORY },
	{ "gdr_pin_buffer_v2", ARGS("g, addr, size#, -flags, *handle"), PINS_DEVICE_MEMORY },
	{ "gdr_unpin_buffer", ARGS("g, handle"), RELEASES(GDR_PIN, "handle"), USES(CONNECTION),
	  RULES(RULE_ALWAYS_RELEASES) },
	{ "gdr_map", ARGS("g, handle, *va|ptr_va, size#"), MAPS },
	{ "gdr_map_v2", ARGS("g, handle, *va|ptr_va, size#, -flags"), MAPS },
	{ "gdr_unmap", ARGS("g, handle, va, size#"), RELEASES(GDR_MAPPING, "handle"),
	  WITH(ADDRESS, "va"), SIZE("size"), USES(CONNECTION, PIN) },
	{ "gdr_copy_to_mapping", ARGS("handle, map_d_ptr, -h_ptr, size#"), COPIES },
	{ "gdr_copy_from_mapping", ARGS("handle, -h_ptr, map_d_ptr, size#"), COPIES },
	{ "gdr_get_info_v2", ARGS("g, handle, -info"), USES(CONNECTION, PIN) },
	{ "gdr_get_callback_flag", ARGS("g, handle, *flag:4#"), USES(CONNECTION, PIN) },
	{ "gdr_get_attribute", ARGS("g, attr:4#, -v"), USES(CONNECTION) },
	{ "gdr_driver_get_version", ARGS("g, -major, -minor"), USES(CONNECTION) },
	{ "gdr_runtime_get_version", ARGS("-major, -minor"), RETURNS(VOID), UNPROBED },
};

const struct api_table api_gdrapi = { LIBRARY_GDRAPI, rows, ARRAY_SIZE(rows) };

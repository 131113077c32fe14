#include "attach/place/run.h"

bool value_distance(const struct value *a, const struct value *b, int64_t *distance)
{
	if (a->base == BASE_UNKNOWN || a->base != b->base || a->loads != b->loads ||
	    a->width != b->width || a->is_signed != b->is_signed)
		return false;
	for (size_t i = 0; i < a->loads; i++)
		if (a->offsets[i] != b->offsets[i])
			return false;
	*distance = (uint64_t)a->offsets[a->loads] - b->offsets[a->loads];
	return true;
}

bool value_equals(const struct value *a, const struct value *b)
{
	int64_t distance;

	return value_distance(a, b, &distance) && distance == 0;
}

struct location value_location(const struct value *value, const struct location *frame)
{
	static const enum location_kind kinds[] = { LOCATION_REGISTER, LOCATION_MEMORY,
						    LOCATION_INDIRECT };
	const struct location unknown = { .kind = LOCATION_UNKNOWN };
	struct location location = { .kind = kinds[value->loads],
				     .reg = value->base,
				     .width = value->width,
				     .is_signed = value->is_signed,
				     .offset = value->offsets[0] };

	if (value->base == BASE_CONSTANT && !value->loads)
		return (struct location){ .kind = LOCATION_CONSTANT,
					  .width = 8,
					  .offset = value->offsets[0] };
	if (value->base == BASE_FRAME && frame->kind == LOCATION_REGISTER) {
		location.reg = frame->reg;
		location.offset = (uint64_t)location.offset + frame->offset;
	}
	if (location.reg >= REG_GENERAL_COUNT || location.offset != (int32_t)location.offset)
		return unknown;
	for (size_t i = 1; i <= value->loads; i++)
		if (value->offsets[i] != (int32_t)value->offsets[i])
			return unknown;
	location.inner = value->loads == 2 ? value->offsets[1] : 0;
	location.addend = value->loads ? value->offsets[value->loads] : 0;
	return location;
}

#include "attach/site_table.h"

#include <bpf/bpf.h>
#include <errno.h>

void site_table_init(struct site_table *table, int map)
{
	table->map = map;
	for (uint16_t id = 1; id < MAX_SITES; id++)
		site_table_release(table, &id, 1);
}

void site_table_release(struct site_table *table, const uint16_t *ids, size_t count)
{
	for (size_t i = 0; i < count; i++)
		table->free[(table->first + table->count++) % MAX_SITES] = ids[i];
}

static bool share_probe(const struct placed_site *a, const struct placed_site *b)
{
	return a->offset == b->offset && a->at_return == b->at_return;
}

static void make_room(struct probe_set *set, size_t count)
{
	*set = (struct probe_set){ must_calloc(count, sizeof(*set->offsets)),
				   must_calloc(count, sizeof(*set->values)), 0 };
}

int site_table_store(struct site_table *table, const struct survey *survey, uint16_t *ids,
		     struct probe_set *probes, struct probe_set *return_probes)
{
	if (survey->count > table->count)
		return -ENOSPC;
	for (size_t i = 0; i < survey->count; i++)
		ids[i] = table->free[(table->first + i) % MAX_SITES];
	make_room(probes, survey->count);
	make_room(return_probes, survey->count);
	for (size_t i = 0; i < survey->count; i++) {
		const struct placed_site *placed = &survey->sites[i];
		struct probe_set *set = placed->at_return ? return_probes : probes;
		struct site site = placed->site;
		uint32_t key = ids[i];

		if (i + 1 < survey->count && share_probe(placed, placed + 1))
			site.next = ids[i + 1];
		/* Routines are numbered within a file. Its first site makes the number unique. */
		site.routine |= (uint32_t)ids[0] << 16;
		if (bpf_map_update_elem(table->map, &key, &site, BPF_ANY)) {
			probes->count = return_probes->count = 0;
			return -errno;
		}
		if (i == 0 || !share_probe(placed - 1, placed)) {
			set->offsets[set->count] = placed->offset;
			set->values[set->count++] = key;
		}
	}
	table->first = (table->first + survey->count) % MAX_SITES;
	table->count -= survey->count;
	return 0;
}

/* Hands out the entries of the probes' table of sites. */
#pragma once

#include "attach/links.h"
#include "attach/survey.h"

/* The free entries, oldest first, so that a call in flight does not find its site reused. */
struct site_table {
	int map;
	uint16_t free[MAX_SITES];
	size_t first;
	size_t count;
};

void site_table_init(struct site_table *table, int map);
/*
 * Stores a survey's sites, chained by address, and fills `ids`, which has room for them all. The
 * caller frees the sets' arrays. Fails with -ENOSPC when the table is too full.
 */
int site_table_store(struct site_table *table, const struct survey *survey, uint16_t *ids,
		     struct probe_set *probes, struct probe_set *return_probes);
void site_table_release(struct site_table *table, const uint16_t *ids, size_t count);

/*
 * One process's handles, live and dead, by value and by address range. The store holds a reference
 * to each. Where several match, the newest is the one that counts.
 */
#pragma once

#include "check/checker.h"
#include "check/handle.h"
#include "check/index.h"

#define RANGE_LEVELS 28

struct store {
	struct index objects;
	struct index ranges[RANGE_LEVELS]; /* by size, in steps of four times */
	uint32_t levels;                   /* a bit for each that is in use */
	uint8_t last_level;                /* where the last lookup ended */
	uint64_t range_types;              /* those that it has ever had */
	size_t count;
	struct handle *dead; /* oldest first */
	size_t dead_count;
	bool evicted; /* some dead handle was forgotten to make room */
	struct checker_totals totals;
};

/* A list of handles, each held. */
struct handle_list {
	struct handle **handles;
	size_t count;
};

/* Takes the caller's reference. */
void store_add(struct handle *handle);
/* Takes it out of its store, which may free it. A live one becomes forgotten. */
void store_remove(struct handle *handle);
/* Makes `handle` a child of `owner`, which may be NULL. */
void store_set_owner(struct handle *handle, struct handle *owner);
/* A handle whose end is settled leaves the totals, and is remembered for a while. */
void store_bury(struct handle *handle);
/* The inverse, for a handle that is still stored. */
void store_revive(struct handle *handle);
/* Moves it to another process's store. */
void store_move(struct handle *handle, struct process *to);
void store_clear(struct process *process);

/* The newest handle with this value, if the process's record of it can be trusted. */
struct handle *store_find(struct process *process, uint64_t value, uint64_t types);
/* The same for a range that holds `address`. */
struct handle *store_find_around(struct process *process, uint64_t address, uint64_t types);
/* The newest of those for which `accept` says so, trusted or not. Not for ranges. */
struct handle *store_select(struct process *process, uint64_t value, uint64_t types,
			    bool (*accept)(const struct handle *handle, const void *context),
			    const void *context);
/* Removes the ranges that a new one shows to be out of date. */
void store_clear_range(struct process *process, uint64_t start, uint64_t size, uint64_t types);

/* All of them, oldest first. */
struct handle_list store_list(struct process *process);
void handle_list_free(struct handle_list *list);

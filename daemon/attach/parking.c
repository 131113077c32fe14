#include "attach/parking.h"

#include "base/clock.h"
#include "base/signals.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>

#define PATIENCE_NS      (10 * NS_PER_MS)
#define LOOK_INTERVAL_NS NS_PER_MS
#define KEEPER_STACK     (256 * 1024)

struct parking {
	struct shared *shared;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	pthread_t watcher;
	bool has_watcher;
	bool stopping;
	uint64_t next_look; /* 0 between steps */
	size_t keepers;
	uint32_t tried[HOLD_SLOTS];
};

/* One thread for each parked one: its exit detaches, whatever has become of the tracee. */
struct keeper {
	struct parking *parking;
	uint32_t ticket;
	int32_t tid;
};

static __u64 *slot_of(const struct parking *parking, uint32_t ticket)
{
	return &parking->shared->holds[ticket % HOLD_SLOTS];
}

static bool change_slot(__u64 *slot, __u64 from, __u64 to)
{
	return __atomic_compare_exchange_n(slot, &from, to, false, __ATOMIC_SEQ_CST,
					   __ATOMIC_SEQ_CST);
}

static void wait_until(struct parking *parking, uint64_t time)
{
	struct timespec until = { time / NS_PER_SECOND, time % NS_PER_SECOND };

	pthread_cond_clockwait(&parking->changed, &parking->lock, CLOCK_MONOTONIC, &until);
}

/* The stop is pending before the gate opens. A thread that has a debugger goes on spinning. */
static bool park(const struct keeper *keeper, __u64 *slot)
{
	return keeper->parking->next_look &&
	       __atomic_load_n(slot, __ATOMIC_ACQUIRE) == keeper->ticket &&
	       !ptrace(PTRACE_SEIZE, keeper->tid, NULL, NULL) &&
	       !ptrace(PTRACE_INTERRUPT, keeper->tid, NULL, NULL) &&
	       change_slot(slot, keeper->ticket, keeper->ticket | HOLD_PARKED);
}

static void *keep(void *argument)
{
	struct keeper *keeper = argument;
	struct parking *parking = keeper->parking;
	__u64 *slot = slot_of(parking, keeper->ticket), parked = keeper->ticket | HOLD_PARKED;
	uint64_t deadline = monotonic_ns() + HOLD_LIMIT_NS;

	pthread_mutex_lock(&parking->lock);
	if (park(keeper, slot)) {
		while (*slot == parked && !parking->stopping && monotonic_ns() < deadline)
			wait_until(parking, deadline);
		change_slot(slot, parked, 0);
	}
	parking->keepers--;
	pthread_cond_broadcast(&parking->changed);
	pthread_mutex_unlock(&parking->lock);
	free(keeper);
	return NULL;
}

static void start_keeper(struct parking *parking, uint32_t ticket, int32_t tid)
{
	struct keeper *keeper = must_calloc(1, sizeof(*keeper));
	pthread_attr_t attributes;
	pthread_t thread;

	*keeper = (struct keeper){ parking, ticket, tid };
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, KEEPER_STACK);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	if (pthread_create(&thread, &attributes, keep, keeper))
		free(keeper);
	else
		parking->keepers++;
	pthread_attr_destroy(&attributes);
}

static void park_all(struct parking *parking)
{
	for (size_t i = 0; i < HOLD_SLOTS; i++) {
		__u64 holder = __atomic_load_n(&parking->shared->holders[i], __ATOMIC_ACQUIRE);
		uint32_t ticket = holder >> 32;

		if (!ticket || parking->shared->holds[i] != ticket || parking->tried[i] == ticket)
			continue;
		parking->tried[i] = ticket;
		start_keeper(parking, ticket, (int32_t)holder);
	}
}

static void *watch(void *argument)
{
	struct parking *parking = argument;

	pthread_mutex_lock(&parking->lock);
	while (!parking->stopping) {
		if (!parking->next_look) {
			pthread_cond_wait(&parking->changed, &parking->lock);
		} else if (monotonic_ns() < parking->next_look) {
			wait_until(parking, parking->next_look);
		} else {
			park_all(parking);
			parking->next_look = monotonic_ns() + LOOK_INTERVAL_NS;
		}
	}
	pthread_mutex_unlock(&parking->lock);
	return NULL;
}

void parking_begin(struct parking *parking)
{
	pthread_mutex_lock(&parking->lock);
	parking->next_look = monotonic_ns() + (parking->keepers ? LOOK_INTERVAL_NS : PATIENCE_NS);
	pthread_cond_broadcast(&parking->changed);
	pthread_mutex_unlock(&parking->lock);
}

void parking_end(struct parking *parking)
{
	pthread_mutex_lock(&parking->lock);
	parking->next_look = 0;
	/* A keeper that came too late has left its thread for the next step. */
	memset(parking->tried, 0, sizeof(parking->tried));
	pthread_mutex_unlock(&parking->lock);
}

bool parking_release(struct parking *parking, uint32_t ticket)
{
	__u64 *slot = slot_of(parking, ticket);
	bool released;

	if (change_slot(slot, ticket, HOLD_RELEASED))
		return true;
	pthread_mutex_lock(&parking->lock);
	released = change_slot(slot, ticket | HOLD_PARKED, HOLD_RELEASED);
	pthread_cond_broadcast(&parking->changed);
	pthread_mutex_unlock(&parking->lock);
	return released;
}

struct parking *parking_new(struct shared *shared)
{
	struct parking *parking = must_calloc(1, sizeof(*parking));
	sigset_t before;

	parking->shared = shared;
	pthread_mutex_init(&parking->lock, NULL);
	pthread_cond_init(&parking->changed, NULL);
	block_signals(&before);
	parking->has_watcher = !pthread_create(&parking->watcher, NULL, watch, parking);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return parking;
}

void parking_free(struct parking *parking)
{
	pthread_mutex_lock(&parking->lock);
	parking->stopping = true;
	pthread_cond_broadcast(&parking->changed);
	while (parking->keepers)
		pthread_cond_wait(&parking->changed, &parking->lock);
	pthread_mutex_unlock(&parking->lock);
	if (parking->has_watcher)
		pthread_join(parking->watcher, NULL);
	free(parking);
}

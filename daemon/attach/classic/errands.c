#include "attach/classic/errands.h"

#include "base/signals.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <utlist.h>

struct errand {
	void (*run)(void *argument);
	void *argument;
	struct errand *prev, *next;
};

struct errands {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct errand *queue; /* the first stays here while it runs */
	pthread_t thread;
	bool started;
	bool stopping;
};

static void *run_errands(void *context)
{
	struct errands *errands = context;

	pthread_mutex_lock(&errands->lock);
	while (errands->queue || !errands->stopping) {
		struct errand *errand = errands->queue;

		if (!errand) {
			pthread_cond_wait(&errands->changed, &errands->lock);
			continue;
		}
		pthread_mutex_unlock(&errands->lock);
		errand->run(errand->argument);
		pthread_mutex_lock(&errands->lock);
		DL_DELETE(errands->queue, errand);
		free(errand);
		pthread_cond_broadcast(&errands->changed);
	}
	pthread_mutex_unlock(&errands->lock);
	return NULL;
}

static void start(struct errands *errands)
{
	sigset_t before;

	block_signals(&before);
	errands->started = !pthread_create(&errands->thread, NULL, run_errands, errands);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void errands_add(struct errands *errands, void (*run)(void *argument), void *argument)
{
	if (!errands->started)
		start(errands);
	if (!errands->started) {
		run(argument);
		return;
	}
	struct errand *errand = must_calloc(1, sizeof(*errand));

	errand->run = run;
	errand->argument = argument;
	pthread_mutex_lock(&errands->lock);
	DL_APPEND(errands->queue, errand);
	pthread_cond_broadcast(&errands->changed);
	pthread_mutex_unlock(&errands->lock);
}

void errands_wait(struct errands *errands)
{
	pthread_mutex_lock(&errands->lock);
	while (errands->queue)
		pthread_cond_wait(&errands->changed, &errands->lock);
	pthread_mutex_unlock(&errands->lock);
}

struct errands *errands_new(void)
{
	struct errands *errands = must_calloc(1, sizeof(*errands));

	pthread_mutex_init(&errands->lock, NULL);
	pthread_cond_init(&errands->changed, NULL);
	return errands;
}

void errands_free(struct errands *errands)
{
	pthread_mutex_lock(&errands->lock);
	errands->stopping = true;
	pthread_cond_broadcast(&errands->changed);
	pthread_mutex_unlock(&errands->lock);
	if (errands->started)
		pthread_join(errands->thread, NULL);
	free(errands);
}

/* For code that starts threads, which must leave the program's signals to its main loop. */
#pragma once

#include <pthread.h>
#include <signal.h>

/* Faults stay deliverable, so that a sanitizer can report one. The caller restores `before`. */
static inline void block_signals(sigset_t *before)
{
	sigset_t others;

	sigfillset(&others);
	sigdelset(&others, SIGSEGV);
	sigdelset(&others, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &others, before);
}

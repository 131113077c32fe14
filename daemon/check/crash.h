/* The account of a crash, while it is being put together. */
#pragma once

#include "check/account.h"

struct crash_account {
	struct process *process;
	const struct event *event;
	const struct thread *thread; /* NULL if it never made a watched call */
	const struct mark *call;     /* that it was in, or NULL */
	const struct handle *handle; /* that the address belongs to, or NULL */
	bool of_old_process;
	struct text message, hint;
	struct history history, in_flight, recent, failed, earlier;
};

/* Adds what the fault address belongs to, or belonged to. */
void crash_tell_address(struct crash_account *account);

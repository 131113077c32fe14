/* Endpoint addresses, in the forms that libfabric's providers give them. */
#pragma once

#include "check/cluster/fact.h"

struct name {
	uint64_t id;    /* 0 if the bytes are too few */
	size_t size;    /* how many of the bytes it took */
	bool ephemeral; /* of a form that programs do not make up for themselves */
};

/*
 * The address at the start of `bytes`. `usual_size` is that of the process's own addresses, or 0.
 * An address that means something on one host only, such as loopback, gets an id of that host.
 */
struct name endpoint_name_read(struct block bytes, size_t usual_size, const char *host);

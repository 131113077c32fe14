/* A partition's number is spelt one bit to a token, so that one wildcard selects a share. */
#include "serve/nats/link.h"

#include "check/cluster/fact.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define FACTS "gpuhandle.facts"

void subject_of_share(char subject[SUBJECT_SIZE], unsigned share, unsigned bits)
{
	char *end = stpcpy(subject, FACTS);

	for (unsigned bit = bits; bit-- > 0;)
		end = stpcpy(end, share >> bit & 1 ? ".1" : ".0");
	if (bits < PARTITION_BITS)
		stpcpy(end, ".>");
}

int partition_of_subject(const char *subject)
{
	int partition = 0;

	if (strncmp(subject, FACTS, strlen(FACTS)) != 0)
		return -1;
	subject += strlen(FACTS);
	for (int bit = 0; bit < PARTITION_BITS; bit++, subject += 2) {
		if (subject[0] != '.' || (subject[1] != '0' && subject[1] != '1'))
			return -1;
		partition = partition << 1 | (subject[1] - '0');
	}
	return *subject ? -1 : partition;
}

void subject_of_wake(char subject[SUBJECT_SIZE], const char *host)
{
	snprintf(subject, SUBJECT_SIZE, "gpuhandle.wake.%016" PRIx64, digest_text(0, host));
}

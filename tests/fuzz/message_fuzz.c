/* Messages, parted by blank lines, through the parser, the collector and its correlator. */
#include "check/cluster/cluster.h"
#include "report/finding_json.h"
#include "serve/cluster/collector.h"

#include <stdlib.h>

static void found(void *context, const struct finding *finding, uint64_t id)
{
	(void)id;
	finding_to_json(context, finding);
}

static void missed(void *context, const struct event *loss, uint64_t id)
{
	(void)id;
	buffer_puts(context, loss->loss.reason);
}

static void wake(void *context, const char *host, unsigned partition)
{
	(void)partition;
	buffer_puts(context, host);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct api *api;
	struct buffer out = { 0 };
	struct collector *collector;
	uint64_t now = 1000;

	api = api ?: api_load();
	collector = collector_new(&(struct collector_options){ api, CLUSTER_DEFAULT_SKEW_NS, found,
							       missed, wake, &out });
	for (; size; now += 10) {
		const uint8_t *blank = memmem(data, size, "\n\n", 2);
		size_t length = blank ? (size_t)(blank - data) + 1 : size;
		struct delivery *delivery = must_calloc(1, sizeof(*delivery) + length + 1);

		/* Two hosts that take turns have their clocks measured. */
		*delivery = (struct delivery){ .stored = now,
					       .sent = now,
					       .last_sent = now - 20,
					       .last_acknowledged = now - 19,
					       .size = length };
		memcpy(delivery->bytes, data, length);
		collector_deliver(collector, delivery, now);
		free(delivery);
		data += length + !!blank;
		size -= length + !!blank;
	}
	collector_tick(collector, now, true);
	collector_free(collector);
	buffer_free(&out);
	return 0;
}

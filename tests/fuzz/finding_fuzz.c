/* Any bytes as a finding's JSON. One that is read can be copied, and is harmless on a terminal. */
#include "report/text.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct finding *finding = finding_parse((const char *)data, size), *copy;
	struct buffer text = { 0 };

	if (!finding)
		return 0;
	copy = finding_copy(finding);
	text_finding_head(&text, finding, false);
	text_finding_body(&text, finding, FINDING_NOT_STOPPED, false);
	if (!copy || strpbrk(buffer_text(&text), "\033\r\b"))
		abort();
	buffer_free(&text);
	finding_free(copy);
	finding_free(finding);
	return 0;
}

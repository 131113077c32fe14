#include "attach/place/x86.h"

#include <stdlib.h>

/* Compiled code repeats itself, and capstone takes most of the time that a plan does. */
#define MEMO_BITS      11
#define MEMO_MAX_BYTES 7

struct memo {
	uint64_t key; /* the bytes, then their number */
	struct insn insn;
};

struct x86_decoder {
	struct x86_capstone *capstone;
	struct memo memos[1 << MEMO_BITS];
};

struct x86_decoder *x86_decoder_new(void)
{
	struct x86_decoder *decoder = must_calloc(1, sizeof(*decoder));

	decoder->capstone = x86_capstone_new();
	return decoder;
}

void x86_decoder_free(struct x86_decoder *decoder)
{
	x86_capstone_free(decoder->capstone);
	free(decoder);
}

static struct memo *memo_for(struct x86_decoder *decoder, const uint8_t *bytes, size_t size,
			     uint64_t *key)
{
	*key = 0;
	for (size_t i = 0; i < size; i++)
		*key = (*key | bytes[i]) << 8;
	*key |= size;
	return &decoder->memos[*key * 0x9e3779b97f4a7c15 >> (64 - MEMO_BITS)];
}

static bool depends_on_address(const struct insn *insn)
{
	for (size_t i = 0; i < insn->op_count; i++)
		if (insn->ops[i].to.reg == REG_FILE || insn->ops[i].from.reg == REG_FILE)
			return true;
	return insn->flow != FLOW_NEXT;
}

bool x86_decode(struct x86_decoder *decoder, const uint8_t *bytes, size_t size, struct insn *insn)
{
	struct memo *memo;
	uint64_t key;

	if (x86_decode_by_bytes(bytes, size, insn))
		return true;
	/* No instruction is the beginning of another. */
	for (size_t length = 1; length <= MEMO_MAX_BYTES && length <= size; length++) {
		memo = memo_for(decoder, bytes, length, &key);
		if (memo->key == key) {
			memo->insn.address = insn->address;
			*insn = memo->insn;
			return true;
		}
	}
	if (!x86_capstone_decode(decoder->capstone, bytes, size, insn))
		return false;
	if (insn->size <= MEMO_MAX_BYTES && !depends_on_address(insn)) {
		memo = memo_for(decoder, bytes, insn->size, &key);
		*memo = (struct memo){ key, *insn };
	}
	return true;
}

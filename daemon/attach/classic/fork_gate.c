#include "attach/classic/fork_gate.h"

#include <capstone/capstone.h>

#define MAX_FUNCTION_SIZE 8192

static bool is_system_call(enum machine machine, const cs_insn *instruction)
{
	return instruction->id ==
	       (machine == MACHINE_X86_64 ? (unsigned)X86_INS_SYSCALL : (unsigned)ARM64_INS_SVC);
}

/* The kernel emulates every direct branch but the x86 ones that count in rcx. */
static bool is_emulated_branch(enum machine machine, csh decoder, const cs_insn *instruction)
{
	if (machine == MACHINE_X86_64 && (instruction->detail->x86.opcode[0] & 0xfc) == 0xe0)
		return false;
	return cs_insn_group(decoder, instruction, CS_GRP_BRANCH_RELATIVE);
}

/* Visits the first branch after each system call: one of those calls is the clone. */
static void scan(const struct code *code, csh decoder, uint64_t address, uint64_t end,
		 void (*visit)(void *context, uint64_t address), void *context)
{
	cs_insn *instruction = cs_malloc(decoder);
	bool after_system_call = false;

	while (instruction && address < end) {
		size_t size;
		const uint8_t *bytes = code->read(code->context, address, &size);

		if (!bytes || !cs_disasm_iter(decoder, &bytes, &size, &address, instruction))
			break;
		if (is_system_call(code->machine, instruction)) {
			after_system_call = true;
		} else if (cs_insn_group(decoder, instruction, CS_GRP_RET)) {
			after_system_call = false;
		} else if (after_system_call &&
			   is_emulated_branch(code->machine, decoder, instruction)) {
			visit(context, instruction->address);
			after_system_call = false;
		}
	}
	if (instruction)
		cs_free(instruction, 1);
}

void elf_file_each_fork_gate(struct elf_file *file, void (*visit)(void *context, uint64_t address),
			     void *context)
{
	/* Before glibc 2.34 there is no _Fork, and fork makes the system call itself. */
	uint64_t function = elf_file_symbol(file, "_Fork") ?: elf_file_symbol(file, "__libc_fork");
	const struct code *code = elf_file_code(file);
	bool x86 = code->machine == MACHINE_X86_64;
	uint64_t start, end;
	csh decoder;

	if (!function || !code->bounds(code->context, function, &start, &end) ||
	    end - function > MAX_FUNCTION_SIZE)
		return;
	if (cs_open(x86 ? CS_ARCH_X86 : CS_ARCH_ARM64, x86 ? CS_MODE_64 : CS_MODE_ARM, &decoder))
		return;
	cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
	scan(code, decoder, function, end, visit, context);
	cs_close(&decoder);
}

#include "machine.h"

#include "attach/elf/internal.h"
#include "attach/place/insn.h"

#include <stdlib.h>
#include <string.h>

#define PAGE       0x1000ULL
#define HEAP       0x40000000ULL
#define HEAP_BYTES 0x4000
#define IMPORTS    0x70000000ULL
#define MAX_INSNS  20000
#define MAX_CALLS  200
#define LINK       30

static int unicorn_register(const struct machine_state *machine, uint8_t number)
{
	static const int x86[] = { UC_X86_REG_RAX, UC_X86_REG_RDX, UC_X86_REG_RCX, UC_X86_REG_RBX,
				   UC_X86_REG_RSI, UC_X86_REG_RDI, UC_X86_REG_RBP, UC_X86_REG_RSP };
	static const int arm[] = { UC_ARM64_REG_X29, UC_ARM64_REG_X30, UC_ARM64_REG_SP };

	if (machine->is_arm)
		return number < 29 ? UC_ARM64_REG_X0 + number : arm[number - 29];
	return number < 8 ? x86[number] : UC_X86_REG_R8 + number - 8;
}

uint64_t machine_register(const struct machine_state *machine, uint8_t dwarf_number)
{
	uint64_t value = 0;

	uc_reg_read(machine->engine, unicorn_register(machine, dwarf_number), &value);
	return value;
}

static void set_register(struct machine_state *machine, uint8_t number, uint64_t value)
{
	uc_reg_write(machine->engine, unicorn_register(machine, number), &value);
}

unsigned machine_flags(const struct machine_state *machine)
{
	uint64_t flags = 0;

	uc_reg_read(machine->engine, machine->is_arm ? UC_ARM64_REG_NZCV : UC_X86_REG_EFLAGS,
		    &flags);
	if (machine->is_arm)
		return flags >> 28 & 0xf;
	return (flags & 1) | (flags >> 1 & 2) | (flags >> 4 & 0xc) | (flags >> 7 & 0x10);
}

bool machine_read(const struct machine_state *machine, uint64_t address, size_t width,
		  uint64_t *value)
{
	*value = 0;
	return uc_mem_read(machine->engine, address, value, width) == UC_ERR_OK;
}

static void write_word(struct machine_state *machine, uint64_t address, uint64_t value)
{
	uc_mem_write(machine->engine, address, &value, sizeof(value));
}

static uint64_t next_random(struct machine_state *machine)
{
	machine->random = machine->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return machine->random >> 33;
}

/* Mostly pointers, so that code gets far, and the numbers that it branches on. */
static uint64_t made_up(struct machine_state *machine, uint64_t pointer)
{
	switch (next_random(machine) % 10) {
	case 0:
	case 1:
		return 0;
	case 2:
	case 3:
		return next_random(machine) % 7;
	case 4:
		return -(next_random(machine) % 30);
	default:
		return pointer ? pointer : HEAP + next_random(machine) % (HEAP_BYTES / 32) * 16;
	}
}

static void fill(struct machine_state *machine, uint64_t address, size_t size)
{
	uint64_t words[HEAP_BYTES / sizeof(uint64_t)];

	for (size_t i = 0; i < size / sizeof(*words); i++)
		words[i] = made_up(machine, 0);
	uc_mem_write(machine->engine, address, words, size);
}

static void load_segment(struct machine_state *machine, const GElf_Phdr *segment)
{
	uint64_t start = segment->p_vaddr & -PAGE;
	uint64_t end = (segment->p_vaddr + segment->p_memsz + PAGE - 1) & -PAGE;
	const uint8_t *bytes;
	size_t size;

	uc_mem_map(machine->engine, LOAD_BIAS + start, end - start,
		   UC_PROT_READ | (segment->p_flags & PF_X ? UC_PROT_EXEC : UC_PROT_WRITE));
	/* The tens of megabytes of a driver's GPU code are of no use here. */
	if (segment->p_flags == PF_R && segment->p_filesz > (16U << 20))
		return;
	for (uint64_t done = 0; done < segment->p_filesz; done += size) {
		bytes = image_read(machine->file, segment->p_vaddr + done, &size);
		if (!bytes)
			return;
		uc_mem_write(machine->engine, LOAD_BIAS + segment->p_vaddr + done, bytes, size);
	}
}

/* A function of another file gets an address where nothing can run, and its variables are 0. */
static void relocate(struct machine_state *machine)
{
	struct pointers pointers = pointers_read(machine->file, true);

	machine->import_count = pointers.count;
	machine->imports = must_calloc(pointers.count, sizeof(*machine->imports));
	uc_mem_map(machine->engine, IMPORTS, (pointers.count * 8 + PAGE) & -PAGE, UC_PROT_READ);
	for (size_t i = 0; i < pointers.count; i++) {
		const struct pointer *pointer = &pointers.items[i];
		const Elf64_Sym *symbol = symbols_at(machine->file, pointer->symbol);

		machine->imports[i] = symbol ? symbols_name(machine->file, symbol) : "";
		write_word(machine, LOAD_BIAS + pointer->address,
			   pointer->target ? LOAD_BIAS + pointer->target : IMPORTS + i * 8);
	}
	free(pointers.items);
}

bool machine_load(struct machine_state *machine, struct elf_file *file)
{
	const int data = UC_PROT_READ | UC_PROT_WRITE;
	uint64_t thread_data = HEAP + HEAP_BYTES + PAGE;

	*machine = (struct machine_state){ .file = file,
					   .is_arm = file->code.machine == MACHINE_AARCH64 };
	if (uc_open(machine->is_arm ? UC_ARCH_ARM64 : UC_ARCH_X86,
		    machine->is_arm ? UC_MODE_ARM : UC_MODE_64, &machine->engine) != UC_ERR_OK)
		return false;
	for (size_t i = 0; i < file->segment_count; i++)
		if (file->segments[i].p_type == PT_LOAD)
			load_segment(machine, &file->segments[i]);
	relocate(machine);
	uc_mem_map(machine->engine, HEAP, HEAP_BYTES + 2 * PAGE, data);
	uc_mem_map(machine->engine, OBJECTS, PLAN_MAX_PARAMETERS * OBJECT_BYTES, data);
	uc_mem_map(machine->engine, STACK_START, STACK_BYTES, data);
	uc_reg_write(machine->engine, machine->is_arm ? UC_ARM64_REG_TPIDR_EL0 : UC_X86_REG_FS_BASE,
		     &thread_data);
	return true;
}

void machine_unload(struct machine_state *machine)
{
	uc_close(machine->engine);
	free(machine->imports);
}

static void scramble_registers(struct machine_state *machine, uint32_t kept)
{
	for (int reg = 0; reg < (machine->is_arm ? 32 : 16); reg++)
		if (!(kept >> reg & 1))
			set_register(machine, reg,
				     next_random(machine) << 32 | next_random(machine));
}

void machine_prepare(struct machine_state *machine, uint64_t seed)
{
	const struct abi *abi = abi_of(machine->file->code.machine);

	machine->random = seed;
	machine->frame = STACK_START + STACK_BYTES - PAGE - (machine->is_arm ? 0 : 8);
	fill(machine, HEAP, HEAP_BYTES);
	fill(machine, machine->frame - 0x200, 0x400);
	scramble_registers(machine, 0);
	for (size_t i = 0; i < abi->parameter_count; i++) {
		fill(machine, OBJECTS + i * OBJECT_BYTES, OBJECT_BYTES / 4);
		machine->parameters[i] = made_up(machine, OBJECTS + i * OBJECT_BYTES);
		set_register(machine, abi->parameters[i], machine->parameters[i]);
	}
	set_register(machine, abi->stack_pointer, machine->frame);
	if (machine->is_arm)
		set_register(machine, LINK, RETURN_TO);
	else
		write_word(machine, machine->frame, RETURN_TO);
}

/* Plays the callee at `address`, and gives where it returns to; 0 if it does not. */
static uint64_t play_callee(struct machine_state *machine, uint64_t address)
{
	const struct abi *abi = abi_of(machine->file->code.machine);
	size_t index = (address - IMPORTS) / 8;
	const char *name = index < machine->import_count ? machine->imports[index] : "";
	uint64_t stack = machine_register(machine, abi->stack_pointer), next;

	if (strstr(name, "abort") || strstr(name, "exit") || strstr(name, "_fail") ||
	    strstr(name, "longjmp"))
		return 0;
	if (image_segment(machine->file, address - LOAD_BIAS)) /* by a table that was not loaded */
		return 0;
	if (strcmp(name, "outside_fill") == 0)
		write_word(machine, machine_register(machine, abi->parameters[0]),
			   next_random(machine));
	if (machine->is_arm) {
		next = machine_register(machine, LINK);
	} else {
		machine_read(machine, stack, sizeof(next), &next);
		set_register(machine, abi->stack_pointer, stack + sizeof(next));
	}
	scramble_registers(machine, abi->preserved);
	set_register(machine, abi->result, next_random(machine) % 3 ? made_up(machine, 0) : 0);
	return next;
}

bool machine_call(struct machine_state *machine, uint64_t function)
{
	const struct abi *abi = abi_of(machine->file->code.machine);
	uint64_t next = LOAD_BIAS + function;

	for (int calls = 0; next && next != RETURN_TO && calls < MAX_CALLS; calls++) {
		uc_err error = uc_emu_start(machine->engine, next, UINT64_MAX, 0, MAX_INSNS);

		if (error != UC_ERR_FETCH_UNMAPPED && error != UC_ERR_FETCH_PROT)
			return false;
		uc_reg_read(machine->engine, machine->is_arm ? UC_ARM64_REG_PC : UC_X86_REG_RIP,
			    &next);
		if (next != RETURN_TO)
			next = play_callee(machine, next);
	}
	return next == RETURN_TO && machine_register(machine, abi->stack_pointer) ==
					    machine->frame + (machine->is_arm ? 0 : 8);
}

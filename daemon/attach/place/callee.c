#include "attach/place/planner.h"

#include <fnmatch.h>
#include <string.h>

#define MAX_STUB_INSNS 6

static const char *const never_return[] = {
	"abort",
	"exit",
	"_exit",
	"_Exit",
	"quick_exit",
	"pthread_exit",
	"err",
	"errx",
	"longjmp",
	"_longjmp",
	"siglongjmp",
	"__longjmp_chk",
	"__assert_fail",
	"__stack_chk_fail",
	"__chk_fail",
	"__cxa_throw",
	"__cxa_rethrow",
	"_Unwind_Resume",
	"_ZSt9terminatev",
};

/* What functions call last to clean up or to log. */
static const char *const harmless[] = {
	"free",
	"_ZdlPv",
	"_ZdlPvm",
	"close",
	"munmap",
	"pthread_mutex_lock",
	"pthread_mutex_unlock",
	"pthread_mutex_destroy",
	"pthread_spin_unlock",
	"pthread_rwlock_unlock",
	"pthread_cond_signal",
	"pthread_cond_broadcast",
	"sem_post",
	"usleep",
	"sched_yield",
	"__errno_location",
	"__tls_get_addr",
	"strerror",
	"printf",
	"fprintf",
	"vfprintf",
	"__printf_chk",
	"__fprintf_chk",
	"__vfprintf_chk",
	"puts",
	"fputs",
	"fwrite",
	"fflush",
	"write",
	"perror",
	"syslog",
	"fi_log",
	"fi_log_enabled",
};

static bool is_listed(const char *name, const char *const *list, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(name, list[i]) == 0)
			return true;
	return false;
}

static struct callee through_slot(const struct planner *planner, struct fact target)
{
	struct callee callee = { 0 };
	const char *name = NULL;

	if (target.kind == FACT_LOADED)
		name = planner->code->import(planner->code->context, target.offset,
					     &callee.address);
	if (!name)
		return (struct callee){ 0 };
	callee.is_imported = true;
	callee.never_returns = is_listed(name, never_return, ARRAY_SIZE(never_return)) ||
			       fnmatch("_ZSt*__throw_*", name, 0) == 0;
	callee.is_harmless = is_listed(name, harmless, ARRAY_SIZE(harmless));
	return callee;
}

/* A PLT stub changes nothing that a function could notice. */
static bool only_touches_scratch(const struct abi *abi, const struct insn *insn)
{
	const uint8_t first_scratch = 16, last_scratch = 17;

	for (size_t i = 0; i < insn->op_count; i++) {
		const struct operand *to = &insn->ops[i].to;

		if (abi->link == REG_NONE || to->kind != OPERAND_SUM || to->reg < first_scratch ||
		    to->reg > last_scratch)
			return false;
	}
	return !insn->clobbered;
}

struct callee callee_find(struct planner *planner, const struct insn *insn,
			  const struct facts *facts)
{
	struct callee callee = { 0 };
	uint64_t address = insn->target.offset;
	struct facts in_stub;
	struct insn next;

	if (insn->target.kind != OPERAND_CONSTANT)
		return through_slot(planner, facts_of(facts, &insn->target));
	facts_start(planner->abi, &in_stub);
	for (int i = 0; i < MAX_STUB_INSNS && planner_decode(planner, address, &next); i++) {
		if (next.flow == FLOW_JUMP)
			callee = through_slot(planner, facts_of(&in_stub, &next.target));
		if (next.flow != FLOW_NEXT || !only_touches_scratch(planner->abi, &next))
			break;
		facts_step(planner->abi, &in_stub, &next);
		address += next.size;
	}
	if (!callee.is_imported)
		callee.address = insn->target.offset;
	return callee;
}

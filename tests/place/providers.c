/*
 * usage: providers PROVIDER rdm|msg
 * Opens one object of each class on a real libfabric provider, and prints, for each watched call
 * that those objects have, what the probes that the tracer would place cannot see of it.
 */
#include "attach/survey.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OBJECT_COUNT 6

struct library {
	struct elf_file *file;
	uint64_t base;
	struct survey survey;
};

static void must(int error, const char *what)
{
	if (!error)
		return;
	fprintf(stderr, "cannot %s: %s\n", what, fi_strerror(-error));
	_exit(1);
}

static void open_objects(const char *provider, const char *type, struct fid **objects)
{
	static char buffer[4096];
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fi_av_attr av_attr = { 0 };
	struct fi_cq_attr cq_attr = { 0 };
	struct fid_fabric *fabric;
	struct fid_domain *domain;

	hints->fabric_attr->prov_name = strdup(provider);
	hints->ep_attr->type = strcmp(type, "msg") == 0 ? FI_EP_MSG : FI_EP_RDM;
	must(fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &info), "find the provider");
	must(fi_fabric(info->fabric_attr, &fabric, NULL), "open the fabric");
	must(fi_domain(fabric, info, &domain, NULL), "open the domain");
	objects[0] = &fabric->fid;
	objects[1] = &domain->fid;
	must(fi_endpoint(domain, info, (struct fid_ep **)&objects[2], NULL), "open an endpoint");
	must(fi_cq_open(domain, &cq_attr, (struct fid_cq **)&objects[3], NULL), "open a queue");
	must(fi_mr_reg(domain, buffer, sizeof(buffer), FI_SEND, 0, 1, 0,
		       (struct fid_mr **)&objects[4], NULL),
	     "register");
	if (info->ep_attr->type == FI_EP_RDM)
		must(fi_av_open(domain, &av_attr, (struct fid_av **)&objects[5], NULL),
		     "open an address vector");
}

/* 0 if the object has no such call. */
static uint64_t function_in(const struct fid *object, const struct api_slot *slot)
{
	const uint64_t *table;

	if (!object || !slot->table_offset ||
	    (slot->classes && !(slot->classes >> object->fclass & 1)))
		return 0;
	table = *(const uint64_t *const *)((const char *)object + slot->table_offset);
	return table && (slot->index + 1) * sizeof(*table) < table[0] ? table[slot->index + 1] : 0;
}

static const struct site *entry_of(const struct library *library,
				   const struct api_function *function, uint64_t address)
{
	uint64_t offset;

	if (!elf_file_offset(library->file, address - library->base, &offset))
		return NULL;
	for (size_t i = 0; i < library->survey.count; i++) {
		const struct placed_site *placed = &library->survey.sites[i];

		if (placed->site.kind == SITE_ENTRY &&
		    placed->site.entry.function == function->id &&
		    placed->offset + placed->site.entry.slot.function == offset)
			return &placed->site;
	}
	return NULL;
}

static void print_blind_exits(const struct survey *survey, const struct site *entry)
{
	bool result = false, outputs = false;

	for (size_t i = 0; i < survey->count; i++) {
		const struct site *site = &survey->sites[i].site;

		if (site->kind != SITE_EXIT || site->routine != entry->routine)
			continue;
		result |= site->exit.result.kind == OPERAND_UNKNOWN;
		outputs |= site->exit.stores_unknown && entry->entry.flags & ENTRY_HAS_OUTPUTS;
	}
	printf("%s%s", result ? " some-results" : "", outputs ? " some-outputs" : "");
}

static void print_gaps(const struct library *library, const struct api_function *function,
		       uint64_t address)
{
	const struct site *site = entry_of(library, function, address);

	printf("%s %#lx", function->name, address - library->base);
	if (!site) {
		puts(" unseen");
		return;
	}
	for (size_t i = 0; i < function->arg_count; i++)
		if (site->entry.fetches[i].parameter.kind == OPERAND_UNKNOWN)
			printf(" %s", function->args[i].name);
	if (site->entry.flags & ENTRY_HAS_EXIT)
		print_blind_exits(&library->survey, site);
	else if (!(function->flags & FUNCTION_ENTRY_ONLY))
		printf(" returns");
	puts("");
}

int main(int argc, char **argv)
{
	const struct tracer_options options = { .api = api_load() };
	struct survey_request request = { &options, .library = LIBRARY_FABRIC,
					  .code_size = INT32_MAX };
	struct fid *objects[OBJECT_COUNT] = { 0 };
	struct library library;
	Dl_info mapped;

	must(argc == 3 && dladdr(fi_strerror(FI_EOTHER), &mapped) ? 0 : -FI_EINVAL, "start");
	open_objects(argv[1], argv[2], objects);
	library.base = (uintptr_t)mapped.dli_fbase;
	library.file = request.file = elf_file_open(open(mapped.dli_fname, O_RDONLY));
	survey_library(&request, &library.survey);
	for (size_t id = 0; id < api_function_count(options.api); id++) {
		const struct api_function *function = api_function_at(options.api, id);

		for (size_t i = 0; i < OBJECT_COUNT; i++) {
			uint64_t address = function_in(objects[i], &function->slot);

			if (address)
				print_gaps(&library, function, address);
		}
	}
	fprintf(stderr, "%s%s", library.survey.without_entry ?: "",
		library.survey.without_exit ?: "");
	fflush(stdout);
	_exit(0); /* The providers leak. */
}

#include "attach/identity.h"

#include "attach/procfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define CGROUPS_LIMIT     65536
#define CONTAINER_ID_SIZE 64
#define SHORT_ID_SIZE     12

/* The innermost launcher first: torchrun runs inside mpirun or srun, and mpirun inside a job. */
static const char *const rank_variables[] = {
	"RANK",        "OMPI_COMM_WORLD_RANK", "PMIX_RANK",    "PMI_RANK",
	"PALS_RANKID", "FLUX_TASK_RANK",       "SLURM_PROCID", NULL,
};

static const char *const job_variables[] = {
	"GPUHANDLE_JOB", "SLURM_JOB_ID",   "SLURM_JOBID",         "PBS_JOBID", "LSB_JOBID",
	"FLUX_JOB_ID",   "PMIX_NAMESPACE", "TORCHELASTIC_RUN_ID", NULL,
};

static const char *const container_variables[] = { "APPTAINER_NAME", "SINGULARITY_NAME", NULL };

static const char *first_set(const char *variables, size_t size, const char *const *names)
{
	for (; *names; names++) {
		size_t length = strlen(*names);

		for (const char *at = variables; at < variables + size; at += strlen(at) + 1)
			if (strncmp(at, *names, length) == 0 && at[length] == '=' && at[length + 1])
				return at + length + 1;
	}
	return "";
}

static int32_t parse_rank(const char *text)
{
	char *end;
	long rank = strtol(text, &end, 10);

	return end != text && !*end && rank >= 0 && rank <= INT32_MAX ? (int32_t)rank : -1;
}

void identity_from_environment(struct identity *identity, const char *variables, size_t size)
{
	const char *job = first_set(variables, size, job_variables);

	identity->rank = parse_rank(first_set(variables, size, rank_variables));
	/* torchrun's name for a run that was given none. */
	snprintf(identity->job, sizeof(identity->job), "%s", strcmp(job, "none") == 0 ? "" : job);
	snprintf(identity->container, sizeof(identity->container), "%s",
		 first_set(variables, size, container_variables));
}

/* Docker, containerd, CRI-O and Podman all name a container's cgroup after its id. */
void identity_from_cgroups(struct identity *identity, const char *cgroups)
{
	for (const char *at = cgroups; *at; at++) {
		size_t digits = strspn(at, "0123456789abcdef");

		if (digits == CONTAINER_ID_SIZE)
			snprintf(identity->container, sizeof(identity->container), "%.*s",
				 SHORT_ID_SIZE, at);
		at += digits ? digits - 1 : 0;
	}
}

/* They pass to root while a process is not dumpable, and follow its effective user otherwise. */
static bool owns_its_files(int32_t task, uid_t uid)
{
	struct stat status;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/status", task);
	return stat(path, &status) == 0 && status.st_uid == uid;
}

void identity_read(struct identity *identity, int32_t task)
{
	size_t size = 0;
	char *variables = procfs_read(task, "environ", ENVIRONMENT_LIMIT, &size);
	char *cgroups = procfs_read(task, "cgroup", CGROUPS_LIMIT, NULL);
	int64_t uid = procfs_status_number(task, "Uid");

	if (variables && uid >= 0)
		identity_from_environment(identity, variables, size);
	if (cgroups)
		identity_from_cgroups(identity, cgroups);
	if (uid >= 0)
		identity->uid = uid;
	identity->privileged = uid > 0 && !owns_its_files(task, uid);
	free(variables);
	free(cgroups);
}

struct process_event identity_event(const struct identity *identity, bool complete)
{
	return (struct process_event){
		.complete = complete,
		.comm = identity->comm[0] ? identity->comm : NULL,
		.job = identity->job[0] ? identity->job : NULL,
		.container = identity->container[0] ? identity->container : NULL,
		.has_rank = identity->rank >= 0,
		.rank = identity->rank,
		.has_uid = identity->uid >= 0,
		.uid = identity->uid,
		.privileged = identity->privileged,
	};
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What rdmastor-nvme uses of the NVMe client; see lib/private.h. These calls
 * block, and fail as those of <rdmastor/io.h> do.
 */
#ifndef LIB_NVME_NVME_H
#define LIB_NVME_NVME_H

#include <endian.h>
#include <string.h>

#include <nvme/types.h>
#include <rdma/fi_ext_rdmastor.h>

#include "lib/private.h"

#define NVME_SCHEME "nvme://"
#define NVME_PORT "4420"
#define NVME_MAX_PATHS 8
#define NVME_MAX_QUEUES 32
#define NVME_DEFAULT_KEEP_ALIVE 5

struct nvme_host_name {
	char nqn[NVME_NQN_LENGTH];
	uint8_t id[16];
};

struct nvme_params {
	/* All lead to the one subsystem. */
	struct address paths[NVME_MAX_PATHS];
	size_t path_count;
	char nqn[NVME_NQN_LENGTH + 1];
	uint32_t nsid;
	struct nvme_host_name host;
	/* Seconds that we wait for an answer. */
	double timeout;
	/* Seconds that a controller waits for us; 0 is for ever. */
	uint32_t keep_alive;
	/* In all, and the most that each path is to have. */
	uint32_t depth, queues;
	enum fi_rdmastor_way way;
	const struct user_hooks *hooks;
};

/* Those that it lacks are zero. */
struct namespace_names {
	uint8_t uuid[16], nguid[16], eui64[8];
};

struct namespace_facts {
	uint32_t nsid, ana_group;
	uint64_t size;
	uint32_t block_size;
	bool has_metadata, is_read_only;
	struct namespace_names names;
};

struct controller_facts {
	uint16_t id;
	uint64_t capabilities;
	size_t max_transfer;
	struct nvme_id_ctrl identity;
};

/* @nqn and @id are as the user gave them, or NULL for nvme-cli's defaults. */
int rdmastor_nvme_name_host(struct nvme_host_name *host, const char *nqn,
			    const char *id);

/*
 * These two take the first path that answers. The caller frees the array, also
 * after a failure.
 */
int rdmastor_nvme_discover(const struct nvme_params *params,
			   struct nvmf_disc_log_entry **entries, size_t *count);
/* With no NSID in @params, it describes all namespaces. */
int rdmastor_nvme_describe(const struct nvme_params *params,
			   struct controller_facts *controller,
			   struct namespace_facts **namespaces, size_t *count);

int rdmastor_nvme_open(const struct nvme_params *params, int flags,
		       struct rdmastor **handle);
/* From here on a request fails rather than wait for a new controller. */
void rdmastor_nvme_stop_waiting(struct rdmastor *handle);
/* Until when a lost controller may carry out a write. It may be INFINITY. */
double rdmastor_nvme_quiet_at(struct rdmastor *handle);

/* url.c, for the library. */
int nvme_parse_url(struct nvme_params *params, const char *text);

#endif
